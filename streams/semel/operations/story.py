"""Tell one event's story."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from semel.core.settings import Settings
from semel.ledger.formats import Entry
from semel.log import Log
from semel.operations.audit import AuditRecord
from semel.operations.content import Content, content_of
from semel.operations.events import OpenEvent, open_entries
from semel.operations.finding.lane import History, Lane, Lanes, Member, foremost
from semel.operations.finding.originals import ERASED, Original
from semel.operations.lookup import Lookup, Trail, opened
from semel.operations.selection import Key, Selector
from semel.pipeline.pipeline import Pipeline

#: How many events of its lane are shown on each side of one.
NEIGHBOURS = 3


@dataclass
class Story:
    member: Member  # its key, and how it stands
    trail: Trail
    #: Only where the pipeline has `order_by`. It has this event and its neighbours.
    lane: Lane | None = None
    content: Content | None = None
    gone: str | None = None  # why there is no content
    doubt: str | None = None  # why the content may be another copy's
    results: dict[str, Any] = field(default_factory=dict)  # of an open event's steps

    @property
    def records(self) -> list[AuditRecord]:
        """From the audit topic, oldest first."""
        return self.trail.records

    @property
    def event(self) -> OpenEvent | None:
        return self.member.event

    @property
    def found(self) -> bool:
        return bool(self.records or self.event)


async def show(log: Log, settings: Settings, pipeline: Pipeline, key: Key) -> Story:
    async with opened(log, settings, [pipeline]) as lookup:
        [story] = await Teller(log, settings, pipeline, lookup).stories([key])
    return story


class Teller:
    """For one search of one pipeline."""

    def __init__(self, log: Log, settings: Settings, pipeline: Pipeline, lookup: Lookup) -> None:
        self._log = log
        self._settings = settings
        self._pipeline = pipeline
        self._lookup = lookup
        self.lanes = Lanes(log, settings, pipeline, lookup)

    async def stories(self, keys: Sequence[Key]) -> list[Story]:
        """One for each key, whether or not it is `found`."""
        told = [await self._from_audit(key) for key in keys]
        # Only an event's lane tells its partition, so the others are looked for in all of them, at one go.
        astray = [story.member.key for story, original in told if not original.lane]
        entries = await self._entries(Selector(keys=astray)) if astray else []
        for story, original in told:
            await self._from_ledger(story, original, entries)
        return [story for story, _ in told]

    async def trail(self, key: Key) -> tuple[Key, Trail]:
        """With the key as the audit has it."""
        hashed = await self.lanes.is_hash("key", key)
        trail = await self._lookup.trail(self._pipeline.name, "key", key, hashed=hashed)
        return key if hashed else self._settings.audited(key), trail

    async def _from_audit(self, key: Key) -> tuple[Story, Original]:
        audited, trail = await self.trail(key)
        hashed, history = audited != self._settings.audited(key), History.of(trail.records)
        real, original = () if hashed else key, Original(gone="the audit names no source record for it")
        lane = () if self._pipeline.order_by else real
        if history.origin:
            lane = lane or tuple(history.origin.get("lane") or ())
            original = await self.lanes.originals.of(history.origin, real, lane)
        member = Member(original.key or key, hashed and not original.key, history, erased=original.gone == ERASED)
        return Story(member, trail), original._replace(lane=original.lane or lane)

    async def _from_ledger(self, story: Story, original: Original, entries: list[tuple[OpenEvent, Entry]]) -> None:
        member, lane, events = story.member, original.lane, None
        audited = member.key if member.hashed else self._settings.audited(member.key)
        if lane:
            events = await self.lanes.open_in(lane)
            event = next((each for each in events if self._settings.audited(each.key) == audited), None)
            entries = await self._entries(Selector(keys=[event.key], lane=event.lane)) if event else []
        if own := [pair for pair in entries if self._settings.audited(pair[0].key) == audited]:
            member.event, entry = min(own, key=lambda pair: (not pair[1].stuck, foremost(pair[0])))
            member.key, member.hashed, lane = entry.key, False, entry.lane
            member.erased = (await self.lanes.originals.erased()).covers(entry.key, lane, entry.record)
            original = Original(gone=ERASED) if member.erased else Original(entry.record)
            story.results = {} if member.erased else entry.done
        elif story.records and not member.history.outcome and not member.erased:  # it has ended meanwhile
            _, story.trail = await self.trail(member.key)
            member.history = History.of(story.records)
        story.gone, story.doubt = original.gone, original.doubt
        if original.record is not None:
            story.content = await content_of(self._pipeline.format, original.record)
        if lane and self._pipeline.order_by and story.found:
            events = await self.lanes.open_in(lane) if events is None else events
            story.lane = await self.lanes.read(lane, events, 2 * NEIGHBOURS + 1, (audited, story.trail))

    async def _entries(self, selector: Selector) -> list[tuple[OpenEvent, Entry]]:
        return await open_entries(self._log, self._settings, self._pipeline, selector)
