"""The routes of reruns, dead letters and the list of repairs."""

import asyncio
from collections.abc import Callable
from functools import partial

from aiohttp import web

from semel.core.settings import Settings
from semel.log import Connect, Log
from semel.operations.dead_letters.letter import Position
from semel.operations.repair.progress import RepairWatch, cancel
from semel.pipeline.pipeline import Pipeline
from semel.web.console.bodies import Body, read
from semel.web.console.repair import bodies, letters
from semel.web.console.repair.proposals import Proposals
from semel.web.console.repair.readings import Readings
from semel.web.console.repair.reruns import ProposedRerun
from semel.web.console.shared import Shared
from semel.web.console.views import Json


class RepairApi:
    """`named` finds a pipeline, or says that there is none."""

    def __init__(
        self,
        log: Log,
        connect: Connect,
        settings: Settings,
        pipelines: list[Pipeline],
        named: Callable[[str], Pipeline],
    ) -> None:
        self._log = log
        self._settings = settings
        self._pipelines = pipelines
        self._named = named
        self._watches = [RepairWatch(settings, pipeline) for pipeline in pipelines]
        self._repairs = Shared(self._read_repairs)
        self._ended: set[str] = set()
        self._letters = Readings(connect)
        self._proposals = {kind: Proposals(connect, self._repairs.expire) for kind in ("rerun", "redrive")}

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/api/repairs", self._get_repairs),
            web.post("/api/repairs/cancel", self._cancel),
            web.get("/api/letters", self._get_causes),
            web.get("/api/letters/one", self._get_letter),
            web.post("/api/letters/of-cause", self._letters_of_cause),  # a reason may be too long for a URL
            web.post("/api/letters/read-again", self._read_again),
            web.post("/api/rerun/preview", self._preview_rerun),
            web.post("/api/redrive/preview", self._preview_redrive),
            web.get("/api/{kind:rerun|redrive}", self._get_proposal),
            web.post("/api/{kind:rerun|redrive}/start", self._start),
            web.post("/api/{kind:rerun|redrive}/drop", self._drop),
        ]

    async def close(self) -> None:
        await asyncio.gather(self._letters.close(), *(each.close() for each in self._proposals.values()))

    async def _read_repairs(self) -> list[Json]:
        found = [status for watch in self._watches for status in await watch.read(self._log)]
        if (ended := {each.id for each in found if each.ended is not None}) - self._ended:
            self._letters.expire()
        self._ended = ended
        return [vars(each) | {"done": each.done} for each in sorted(found, key=lambda each: -each.at)]

    async def _get_repairs(self, _: web.Request) -> web.Response:
        return web.json_response(await self._repairs.get())

    async def _cancel(self, request: web.Request) -> web.Response:
        body = await read(request, bodies.Cancel)
        pipeline = self._named(body.pipeline)
        was = await cancel(self._log, self._settings, pipeline, body.id, reason=body.reason, by=body.by)
        self._repairs.expire()
        return web.json_response({"ended": was.ended is not None})

    async def _get_causes(self, _: web.Request) -> web.Response:
        work = partial(letters.causes, self._settings, self._pipelines)
        return web.json_response(await self._letters.get("causes", work))

    async def _letters_of_cause(self, request: web.Request) -> web.Response:
        body = await read(request, bodies.Letters)
        work = partial(letters.some, self._settings, self._named(body.pipeline), letters.filter_of(body.cause))
        return web.json_response(await self._letters.get(body.model_dump_json(), work))

    async def _get_letter(self, request: web.Request) -> web.Response:
        pipeline = self._named(request.query.get("pipeline", ""))
        position = Position.parse(request.query.get("position", ""))
        work = partial(letters.one, self._settings, pipeline, position)
        return web.json_response(await self._letters.get((pipeline.name, position), work))

    async def _read_again(self, request: web.Request) -> web.Response:
        await read(request, Body)
        self._letters.expire()
        return web.json_response({})

    async def _preview_rerun(self, request: web.Request) -> web.Response:
        body, proposals = await read(request, bodies.Rerun), self._proposals["rerun"]
        await proposals.preview(ProposedRerun(self._settings, self._named(body.pipeline), body))
        return web.json_response(proposals.view())

    async def _preview_redrive(self, request: web.Request) -> web.Response:
        body, proposals = await read(request, bodies.Redrive), self._proposals["redrive"]
        await proposals.preview(letters.ProposedRedrive(self._settings, self._named(body.pipeline), body))
        return web.json_response(proposals.view())

    async def _get_proposal(self, request: web.Request) -> web.Response:
        return web.json_response(self._proposals[request.match_info["kind"]].view())

    async def _start(self, request: web.Request) -> web.Response:
        await self._proposals[request.match_info["kind"]].start(await read(request, bodies.Start))
        return await self._get_proposal(request)

    async def _drop(self, request: web.Request) -> web.Response:
        await self._proposals[request.match_info["kind"]].drop((await read(request, bodies.Drop)).id)
        return await self._get_proposal(request)
