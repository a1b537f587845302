"""Pipelines whose steps all ask a receiver how to end."""

import os
from functools import partial

import aiohttp

import semel

_COMMON = {"key": "id", "remember": "1d", "start": "earliest"}
_OPTIONS = {
    "blocking": {"order_by": "lane"},
    "going": {"order_by": "lane", "on_failure": "continue"},
    "pairs": {"key": ["lane", "id"]},
    "bulk": {},
}


def pipelines(new, app_name, names, url=""):
    """`new` is `App.pipeline` for a worker, and `Pipeline` for an operator."""
    sessions = []

    async def call(step, event):
        told = {"id": event.value["id"], "results": dict(event.results), "token": event.idempotency_key}
        if not sessions:
            sessions.append(aiohttp.ClientSession())
        async with sessions[0].post(f"{url}/{step}", json=told) as response:
            ending, _, text = (await response.text()).partition(":")
        if ending != "ok":
            raise {"reject": semel.Reject, "hold": semel.Hold, "lost": ConnectionError}[ending](text or ending)

    async def save(event):
        if not os.environ.get("DESK_MENDED"):
            raise semel.Reject("the table is locked")
        await call("save", event)

    made = {}
    for name in names:
        made[name] = pipeline = new(name, topic=f"{app_name}-in-{name}", **_COMMON | _OPTIONS[name])
        if name == "bulk":
            pipeline.idempotent("save")(save)
            continue
        if name != "pairs":
            pipeline.idempotent("guard")(partial(call, "guard"))
            pipeline.keyed("charge", window="1h", attempts=2, timeout="5s")(partial(call, "charge"))
            # Its claim has to last while a test tries decisions that come too early.
            pipeline.unsafe_to_repeat("mail", timeout="15s")(partial(call, "mail"))
        pipeline.idempotent("log", tags=["books"])(partial(call, "log"))
    return made


if name := os.environ.get("DESK_NAME"):
    app = semel.App(
        name, broker=os.environ["DESK_BROKER"], data_dir=os.environ["DESK_DIR"], partitions=2, session_timeout="3s"
    )
    pipelines(app.pipeline, name, os.environ["DESK_PIPELINES"].split(), os.environ["DESK_URL"])
