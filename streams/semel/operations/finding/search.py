"""Search pipelines for a text, as a key or as a lane."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from semel.core.expressions import Expression
from semel.core.settings import Settings
from semel.log import Log
from semel.operations.finding.lane import Lane
from semel.operations.finding.spellings import lacks_parts, spellings
from semel.operations.lookup import Lookup, Trail
from semel.operations.selection import Key, parse_key, written
from semel.operations.story import Story, Teller
from semel.pipeline.pipeline import Pipeline

#: How many of a lane's events are listed at a time.
PAGE = 100


@dataclass
class Found:
    """What a search came to, and how far it reached. Stories and lanes come with their pipelines' names."""

    stories: list[tuple[str, Story]] = field(default_factory=list)
    lanes: list[tuple[str, Lane]] = field(default_factory=list)
    tried: list[Key] = field(default_factory=list)
    #: Sentences on why a pipeline could not have it.
    hints: list[str] = field(default_factory=list)
    #: The audit's start, the offsets that its index has yet to take in, and until when it has records with no lane.
    since: float | None = None
    behind: int = 0
    lanes_since: float | None = None

    def reached(self, trail: Trail) -> None:
        self.since = max(self.since or 0, trail.since or 0) or None
        self.behind = max(self.behind, trail.behind)


class Finder:
    """With `exact`, a text is as `written` writes it, and no other spelling is tried."""

    def __init__(self, log: Log, settings: Settings, lookup: Lookup, *, exact: bool = False) -> None:
        self._log = log
        self._settings = settings
        self._lookup = lookup
        self._exact = exact

    async def keys(self, pipelines: Sequence[Pipeline], text: str) -> Found:
        found = Found()
        names = [self._names(found, text, each, "key", each.key) for each in pipelines]
        told = await asyncio.gather(*map(Teller.stories, map(self._teller, pipelines), names))
        for pipeline, stories in zip(pipelines, told, strict=True):
            for story in stories:
                found.reached(story.trail)
                if story.found:
                    found.stories.append((pipeline.name, story))
        return found

    async def lanes(
        self, pipelines: Sequence[Pipeline], text: str, *, limit: int | None = PAGE, around: Key | None = None
    ) -> Found:
        """Without `order_by`, each key is a lane. `around` is the key of the event to have in the middle."""

        async def read(pipeline: Pipeline, names: list[Key]) -> list[Lane]:
            teller = self._teller(pipeline)
            middle = await teller.trail(around) if around else None
            return [await teller.lanes.read(name, await teller.lanes.open_in(name), limit, middle) for name in names]

        found = Found()
        names = [
            self._names(found, text, p, "order_by" if p.order_by else "key", p.order_by or p.key) for p in pipelines
        ]
        for pipeline, lanes in zip(pipelines, await asyncio.gather(*map(read, pipelines, names)), strict=True):
            for lane in lanes:
                found.reached(lane.trail)
                found.lanes_since = max(found.lanes_since or 0, lane.trail.lanes_since or 0) or None
                if lane.members:
                    found.lanes.append((pipeline.name, lane))
        return found

    def _teller(self, pipeline: Pipeline) -> Teller:
        return Teller(self._log, self._settings, pipeline, self._lookup)

    def _names(
        self, found: Found, text: str, pipeline: Pipeline, option: str, parts: Sequence[Expression]
    ) -> list[Key]:
        names = [parse_key(text)] if self._exact else spellings(text, parts)
        found.tried += [name for name in names if name not in found.tried]
        if len(parts) > 1 and lacks_parts(names, parts):
            form = written(tuple(part.text for part in parts))
            found.hints.append(f"The {option} of {pipeline.name} has {len(parts)} parts. Give them all, as in {form}.")
        return names
