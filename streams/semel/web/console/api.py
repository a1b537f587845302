"""The console's HTTP API. Each handler hands over to the operation that the command line uses."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import cast

import orjson
from aiohttp import web

from semel.core.durations import seconds
from semel.core.errors import ConfigError, SemelError, within
from semel.core.json import loads
from semel.core.options import unknown
from semel.core.settings import Settings
from semel.ledger.formats import Entry
from semel.log import Connect, Log
from semel.log.following import Following
from semel.operations import switches
from semel.operations.decisions import Decision, decide
from semel.operations.replay.course import Plan
from semel.operations.replay.request import Request
from semel.operations.selection import Key, Selector, parse_key, written
from semel.pipeline.pipeline import Pipeline
from semel.web.console import bodies, views
from semel.web.console.pulse import Pulse
from semel.web.console.repair.api import RepairApi
from semel.web.console.replays import Rehearsed
from semel.web.console.shared import Shared
from semel.web.console.stories import StoriesApi

_FOLLOW_EVERY = 10.0
_CHANGED = "it has changed or finished since it was shown. Look at it again"


@dataclass(frozen=True)
class _AsShown(Selector):
    """An event that has failed anew since it was shown is not the one that the person judged."""

    revisions: frozenset[tuple[Key, str]] = frozenset()

    def fits(self, entry: Entry) -> bool:
        return (entry.key, entry.revision) in self.revisions


class Api:
    """`is_running` tells whether the app has a worker, and `wait` is how long a decision waits for its answer.

    `connect` gives long work a log on its own thread. Only a log in memory can do without it.
    """

    def __init__(
        self,
        log: Log,
        settings: Settings,
        pipelines: Mapping[str, Pipeline],
        is_running: Callable[[], Awaitable[bool]],
        wait: float = 5.0,
        connect: Connect | None = None,
    ) -> None:
        self._following = Following(log)
        self._log = log
        self._settings = settings
        self._pipelines = pipelines
        self._all = list(pipelines.values())
        self._wait = wait
        shown = cast(Log, self._following)
        self._running = Shared(is_running)
        self._overview = Shared(lambda: views.overview(shown, settings, self._all))
        self._attention = Shared(lambda: views.attention(shown, settings, self._all))
        self._pulse = Shared(Pulse(log, settings).read)
        self._replay: Rehearsed | None = None
        connect = connect or (lambda: nullcontext(log))
        self._repairs = RepairApi(log, connect, settings, self._all, self._pipeline)
        self._stories = StoriesApi(shown, connect, settings, self._all, self._pipeline)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/overview", self._get_overview),
            web.get("/api/pulse", self._get_pulse),
            web.get("/api/attention", self._get_attention),
            web.get("/api/replay", self._get_replay),
            web.post("/api/decide", self._decide),
            web.post("/api/pause", self._pause),
            web.post("/api/resume", self._resume),
            web.post("/api/dry-run", self._dry_run),
            web.post("/api/replay", self._start_replay),
            *self._repairs.routes(),
            *self._stories.routes(),
        ]

    async def start(self, _: web.Application) -> None:
        await self._stories.start()
        self._follower = asyncio.create_task(self._follow())

    async def close(self, _: web.Application) -> None:
        self._follower.cancel()
        await asyncio.wait([self._follower])
        await self._stories.close()
        await self._repairs.close()
        if self._replay:
            await self._replay.close()

    async def _follow(self) -> None:
        """Also while no page is open, so that the first search is as quick as any."""
        while True:
            for name in self._pipelines:
                with suppress(SemelError):  # a page that asks is told
                    await self._following.catch_up(self._settings.open_topic(name))
            await asyncio.sleep(_FOLLOW_EVERY)

    async def _get_overview(self, _: web.Request) -> web.Response:
        return _json(await self._overview.get() | {"running": await self._running.get(), "now": time.time()})

    async def _get_pulse(self, _: web.Request) -> web.Response:
        return _json(await self._pulse.get())

    async def _get_attention(self, _: web.Request) -> web.Response:
        return _json(await self._attention.get())

    async def _get_replay(self, _: web.Request) -> web.Response:
        return _json(self._replay and await self._replay.view())

    async def _decide(self, request: web.Request) -> web.Response:
        body = await bodies.read(request, bodies.Decide)
        with within("result"):
            result = None if body.result is None else loads(body.result.encode())
        decision = Decision(body.action, body.done, result, reason=body.reason, by=body.by, replace=body.replace)
        shown = [(parse_key(key), revision) for key, revision in body.events]
        selector = _AsShown([key for key, _ in shown], revisions=frozenset(shown))
        pipeline = self._pipeline(body.pipeline)
        outcomes = await decide(self._log, self._settings, pipeline, selector, decision, wait=self._wait)
        return self._changed(
            [{"key": written(o.key), "outcome": o.outcome, "why": o.why if o.status else _CHANGED} for o in outcomes]
        )

    async def _pause(self, request: web.Request) -> web.Response:
        body = await bodies.read(request, bodies.Throw)
        switch = (body.pipeline, body.tag)
        await switches.pause(self._log, self._settings, self._all, switch, reason=body.reason, by=body.by)
        return self._changed({})

    async def _resume(self, request: web.Request) -> web.Response:
        body = await bodies.read(request, bodies.Resume)
        switch = (body.pipeline, body.tag)
        age = None if body.discard_older is None else seconds(body.discard_older, "discard_older")
        lifted, standing = await switches.resume(
            self._log, self._settings, self._all, switch, discard_older=age, reason=body.reason, by=body.by
        )
        return self._changed({"lifted": len(lifted), "standing": len(standing)})

    async def _dry_run(self, request: web.Request) -> web.Response:
        body = await bodies.read(request, bodies.DryRun)
        pipeline = self._pipeline(body.pipeline)
        asked = Request.parse(pipeline, time.time(), body.since, body.to, body.where, body.rate, body.resume)
        plan = await Plan.make(self._log, self._settings, asked)
        if self._replay and self._replay.starting:
            raise ConfigError("a replay is about to start. Wait until it has, and then make this dry run.")
        latest = Rehearsed(self._log, plan, body.since)
        former, self._replay = self._replay, latest
        if former:  # one at a time, because each has a copy of the ledger
            await former.close()
        return _json(await latest.view())

    async def _start_replay(self, request: web.Request) -> web.Response:
        body, replay = await bodies.read(request, bodies.StartReplay), self._replay
        if replay is None or replay.id != body.id:
            raise ConfigError("that is not the latest dry run. Make another, and read its counts first.")
        await replay.start(body.reason, body.by)
        return self._changed({"started": replay.started})

    def _pipeline(self, name: str) -> Pipeline:
        if name not in self._pipelines:
            raise unknown("pipeline", name, self._pipelines)
        return self._pipelines[name]

    def _changed(self, answer: object) -> web.Response:
        self._overview.expire()
        self._attention.expire()
        self._stories.expire()
        return _json(answer)


def _json(answer: object) -> web.Response:
    return web.Response(body=orjson.dumps(answer), content_type="application/json")
