"""Tell one event's story."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from semel.core.settings import Settings
from semel.ledger.formats import Entry
from semel.log import Log
from semel.operations.audit import AuditRecord
from semel.operations.content import Content, content_of
from semel.operations.events import OpenEvent
from semel.operations.finding.entries import entries_of
from semel.operations.finding.lane import Lane, Lanes, Life, Member, foremost
from semel.operations.finding.originals import ERASED, Original
from semel.operations.lookup import Lookup, Trail
from semel.operations.selection import Key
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
        # Not by the audit's lane: an event that only waits has no record, and its key may have been in another lane.
        entries = await self._entries([story.member.key for story, _ in told])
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
        hashed, life = audited != self._settings.audited(key), Life.of(trail.records)
        real, original = () if hashed else key, Original(gone="the audit names no source record for it")
        lane = () if self._pipeline.order_by else real
        if life.origin:
            lane = lane or tuple(life.origin.get("lane") or ())
            original = await self.lanes.originals.of(life.origin, real, lane)
        member = Member(original.key or key, hashed and not original.key, life, erased=original.gone == ERASED)
        return Story(member, trail), original._replace(lane=original.lane or lane)

    async def _from_ledger(self, story: Story, original: Original, entries: list[Entry]) -> None:
        member = story.member
        audited = member.key if member.hashed else self._settings.audited(member.key)
        entries = [each for each in entries if each.key == member.key]
        lane = entries[0].lane if entries else original.lane
        events = await self.lanes.open_in(lane) if lane else []
        own = [
            each for each in events if (self._settings.audited(each.key) if member.hashed else each.key) == member.key
        ]
        if (event := min(own, key=foremost, default=None)) and (entry := await self._entry_of(event, entries)):
            member.event = event
            member.key, member.hashed, lane = entry.key, False, entry.lane
            member.erased = (await self.lanes.originals.erased()).covers(entry.key, lane, entry.record)
            original = Original(gone=ERASED) if member.erased else Original(entry.record)
            story.results = {} if member.erased else entry.done
        elif (
            (story.records or entries or own) and not member.life.outcome and not member.erased
        ):  # it has ended meanwhile
            _, story.trail = await self.trail(member.key)
            member.life = Life.of(story.records)
        story.gone, story.doubt = original.gone, original.doubt
        if original.record is not None:
            story.content = await content_of(self._pipeline.format, original.record)
        if lane and self._pipeline.order_by and story.found:
            story.lane = await self.lanes.read(lane, events, 2 * NEIGHBOURS + 1, (audited, story.trail))

    async def _entry_of(self, event: OpenEvent, known: list[Entry]) -> Entry | None:
        """None if it has ended meanwhile."""
        for entry in known or await self._entries([event.key]):
            if (entry.lane, entry.rerun.repair if entry.rerun else None) == (event.lane, event.rerun):
                return entry
        return None

    async def _entries(self, keys: list[Key]) -> list[Entry]:
        return await entries_of(self._log, self._settings, self._pipeline, keys)
