"""An app that needs every kind of ACL: two pipelines on one topic, an output, and a plain agent."""

import json
import os
from pathlib import Path

import semel
from semel_processors import Emit


def make(name, **options):
    app = semel.App(name, **{"partitions": 1, "create_topics": False} | options)
    common = {"topic": f"{name}-in", "key": "id", "remember": "1d", "start": "earliest"}
    app.pipeline("routed", **common).step("copy", Emit(f"{name}-out"))
    direct = app.pipeline("direct", partitioned=True, **common)

    @direct.unsafe_to_repeat("judge")
    async def judge(event):
        if event.value.get("bad"):
            raise semel.Reject("it is bad")

    return app


if "SHOP" in os.environ:
    app = make(**json.loads(os.environ["SHOP"]))
    echoes = app.topic(f"{app.settings.name}-out", value_serializer="raw")

    @app.agent(app.topic(f"{app.settings.name}-plain", value_serializer="raw"))
    async def plain(values):
        async for value in values:
            await (await echoes.send(value=value))
            Path("echoed").touch()
