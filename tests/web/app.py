"""An app whose events say how their step behaves, and which a test can steer through files in its directory."""

import asyncio
import os
import time
from pathlib import Path

from aiohttp import web

import semel
from semel.log import TopicPartition
from semel.pipeline.source import Source


class Door(Source):
    def routes(self, feed):
        async def take(request):
            Path("reading").touch()
            body = await request.read()
            await feed.log.append({TopicPartition(feed.pipeline.topics[0], 0): [(None, body.strip(), ())]})
            return web.Response(status=202)

        return [web.post("/in", take)]


app = semel.App(
    os.environ["NAME"],
    broker=os.environ["BROKER"],
    partitions=1,
    session_timeout="2s",
    max_event_size=3 << 20,
    notify={"url": os.environ["NOTIFY"], "every": "1s"} if "NOTIFY" in os.environ else None,
)
events = app.pipeline("events", source=Door(), key="id", remember="1d", start="earliest")


@events.idempotent("act", timeout="1s")
async def act(event):
    match event.value.get("do"):
        case "reject":
            raise semel.Reject("no such customer")
        case "hold":
            raise semel.Hold("looks odd")
        case "wait" if not Path("back").exists():
            raise semel.Unavailable("it is down")
        case "block":
            Path("blocking").touch()
            while not Path("back").exists():
                time.sleep(0.05)


_open = events.stages[0].step.open


async def _open_when_let(context):
    while Path("not-yet").exists():
        await asyncio.sleep(0.05)
    await _open(context)


events.stages[0].step.open = _open_when_let
