"""The search page's part of the API."""

import json
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import lru_cache, partial
from typing import NamedTuple

import orjson
from aiohttp import web

from semel.core.errors import ConfigError
from semel.core.event import spoken_source
from semel.core.secrets import scrub
from semel.core.settings import Settings
from semel.log import Connect, Log
from semel.operations.content import Content
from semel.operations.finding.lane import Lane, Member
from semel.operations.finding.search import Finder
from semel.operations.lookup import Lookup, opened
from semel.operations.selection import parse_key, written
from semel.operations.story import Story, Teller
from semel.pipeline.pipeline import Pipeline
from semel.web.console.shared import Shared
from semel.web.console.views import LONGEST_VALUE, Json, open_event

#: How many different searches the open pages share.
_SHARED = 32


class _Query(NamedTuple):
    """`of` is "key" or "lane". The other fields are empty where they are not given."""

    of: str
    text: str
    exact: str
    pipeline: str
    around: str


class StoriesApi:
    _lookup: Lookup

    def __init__(
        self,
        log: Log,
        connect: Connect,
        settings: Settings,
        pipelines: list[Pipeline],
        named: Callable[[str], Pipeline],
    ) -> None:
        self._log = log
        self._connect = connect
        self._settings = settings
        self._all = pipelines
        self._named = named
        self._stack = AsyncExitStack()
        self._shared = lru_cache(_SHARED)(lambda query: Shared(partial(self._search, query)))

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/api/story", self._get_story), web.get("/api/search", self._get_search)]

    async def start(self) -> None:
        lookup = opened(self._log, self._settings, self._all, follow=self._connect)
        self._lookup = await self._stack.enter_async_context(lookup)

    async def close(self) -> None:
        await self._stack.aclose()

    def expire(self) -> None:
        """Something has changed, so no earlier answer will do."""
        self._shared.cache_clear()

    async def _get_story(self, request: web.Request) -> web.Response:
        pipeline, key = self._named(request.query.get("pipeline", "")), parse_key(request.query.get("key", ""))
        [story] = await Teller(self._log, self._settings, pipeline, self._lookup).stories([key])
        view = _story(pipeline.name, story)
        if view["event"]:
            view["event"] |= view["content"] or _content(Content(""), {})
        return web.json_response(body=orjson.dumps(view))

    async def _get_search(self, request: web.Request) -> web.Response:
        query = _Query(*(request.query.get(name, "") for name in _Query._fields))
        if query.of not in ("key", "lane"):
            raise ConfigError('of: it should be "key" or "lane".')
        return web.json_response(body=await self._shared(query).get())

    async def _search(self, query: _Query) -> bytes:
        pipelines = [self._named(query.pipeline)] if query.pipeline else self._all
        search = Finder(self._log, self._settings, self._lookup, exact=bool(query.exact))
        if query.of == "key":
            found = await search.keys(pipelines, query.text)
        else:  # a typed text is searched for as a key too, which tells more of a lane that is one key
            pipelines = [each for each in pipelines if each.order_by or query.exact]
            found = await search.lanes(pipelines, query.text, around=parse_key(query.around) if query.around else None)
        hits = {"stories": [_story(*each) for each in found.stories], "lanes": [_lane(*each) for each in found.lanes]}
        searched = {"pipelines": [each.name for each in pipelines], "tried": list(map(written, found.tried))}
        return orjson.dumps(vars(found) | hits | searched)


def _story(pipeline: str, story: Story) -> Json:
    return _member(story.member) | {
        "pipeline": pipeline,
        "records": story.records,
        "omitted": story.trail.omitted,
        "content": story.content and _content(story.content, story.results),
        "gone": story.gone,
        "doubt": story.doubt,
        "lane": story.lane and _lane(pipeline, story.lane),
    }


def _content(content: Content, results: Json) -> Json:
    return vars(content) | {
        "value": content.value[:LONGEST_VALUE],
        "cut": len(content.value) > LONGEST_VALUE,
        "kafka_key": content.kafka_key and content.kafka_key[:LONGEST_VALUE],
        "results": scrub(json.dumps(results, ensure_ascii=False)) if results else None,
    }


def _lane(pipeline: str, lane: Lane) -> Json:
    facts = {"pipeline": pipeline, "name": written(lane.name), "open": lane.open}
    return facts | {"members": list(map(_member, lane.members)), "earlier": lane.earlier, "later": lane.later}


def _member(member: Member) -> Json:
    facts = {name: getattr(member, name) for name in ("hashed", "erased", "outcome", "ended", "remarks")}
    return facts | {
        "key": written(member.key),
        "source": member.source and spoken_source(member.source),
        "event": member.event and open_event(member.event),
    }
