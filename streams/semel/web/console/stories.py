"""The search page's part of the API."""

import json
from collections.abc import Callable

import orjson
from aiohttp import web

from semel.core.secrets import scrub
from semel.core.settings import Settings
from semel.log import Log
from semel.operations.selection import Key, parse_key, written
from semel.operations.story import show
from semel.pipeline.pipeline import Pipeline
from semel.web.console.repair.background import Connect
from semel.web.console.views import LONGEST_VALUE, Json, open_event


class StoriesApi:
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
        self._named = named

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/api/story", self._get_story)]

    async def start(self) -> None:
        pass

    async def close(self) -> None:
        pass

    async def _get_story(self, request: web.Request) -> web.Response:
        pipeline, key = self._named(request.query.get("pipeline", "")), parse_key(request.query.get("key", ""))
        return web.json_response(body=orjson.dumps(await story(self._log, self._settings, pipeline, key)))


async def story(log: Log, settings: Settings, pipeline: Pipeline, key: Key) -> Json:
    told = await show(log, settings, pipeline, key)
    view = {"pipeline": pipeline.name, "key": written(key), "records": told.records, "omitted": told.omitted}
    if told.event is None or told.content is None:
        return view | {"event": None}
    value, kafka_key = told.content.value, told.content.kafka_key
    facts = open_event(told.event)
    results = scrub(json.dumps(told.results, ensure_ascii=False)) if told.results else None
    content = {"value": value[:LONGEST_VALUE], "cut": len(value) > LONGEST_VALUE, "results": results}
    return view | {
        "event": facts | vars(told.content) | content | {"kafka_key": kafka_key and kafka_key[:LONGEST_VALUE]}
    }
