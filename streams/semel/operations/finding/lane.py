"""List a lane's events in order: the finished ones from the audit, and the open ones from the ledger."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from semel.core.event import Source
from semel.core.settings import Settings
from semel.ledger.formats import STUCK, Entry
from semel.log import Log
from semel.operations.audit import AuditRecord
from semel.operations.events import OpenEvent, list_events
from semel.operations.finding.originals import ERASED, Originals, source_of, time_of
from semel.operations.lookup import Lookup, Trail, is_hash_like
from semel.operations.selection import Key, Selector
from semel.pipeline.pipeline import Pipeline

#: The outcomes after which an event has no entry, each with the word for how it stands then.
_ENDS = {"completed": "completed", "skipped": "skipped", "adopted": "adopted", "discard": "discarded"}
#: These tell of a copy that was turned away. They say how a key stands only if no copy was let in.
_REFUSALS = ("invalid", "too_old", "conflict", "duplicate")
#: How many times the usual number of audit records are asked for, in turn, until they tell of enough events.
_WINDOWS = (1, 4, 32, 256)


@dataclass(slots=True)
class Life:
    """What one key's audit records come to."""

    #: The first record of the copy that ran last, or else of the one that says most.
    origin: AuditRecord | None = None
    #: The latest record that says how it stands.
    last: AuditRecord | None = None
    #: How it ended. None if the records leave it open.
    outcome: str | None = None
    duplicates: int = 0
    reruns: int = 0

    @classmethod
    def of(cls, records: Iterable[AuditRecord]) -> "Life":
        life = cls()
        for record in records:
            life.add(record)
        return life

    def add(self, record: AuditRecord) -> None:
        outcome = record["outcome"]
        self.duplicates += outcome == "duplicate"
        self.reruns += outcome == "reran"
        refused = self.last is None or self.outcome in (*_REFUSALS, "reran")
        if record.get("rerun") or outcome in _REFUSALS:
            if self.last is None or (refused and outcome in ("invalid", "too_old")):
                self.origin, self.last, self.outcome = record, record, "reran" if record.get("rerun") else outcome
        elif outcome == "forget":
            self.origin, self.last, self.outcome = self.origin or record, record, "forgotten"
        elif outcome not in ("passed_over", "dismissed", "redriven"):
            if self.origin is None or self.outcome:
                self.origin = record
            self.last, self.outcome = record, _ENDS.get(outcome)


@dataclass(slots=True)
class Member:
    """One event of a lane."""

    #: Its hash, if the audit has only that and the source cannot give the key.
    key: Key
    hashed: bool = False
    life: Life = field(default_factory=Life)
    event: OpenEvent | None = None  # a finished one has it too while it is rerun
    erased: bool = False

    @property
    def source(self) -> Source | None:
        return self.event.source if self.event else source_of(self.life.origin or {})

    @property
    def outcome(self) -> str | None:
        """How it ended. None while it is open, and "unknown" if the audit does not say."""
        if self.event and not self.event.rerun:
            return None
        return self.life.outcome or ("erased" if self.erased else None if self.event else "unknown")

    @property
    def ended(self) -> float | None:
        return time_of(self.life.last) if self.life.last and self.life.outcome == self.outcome else None

    @property
    def remarks(self) -> list[str]:
        """What there is to say of a finished event beside its outcome."""
        last = (self.life.last if self.ended else None) or {}
        said = [None if self.outcome == "completed" else last.get("reason"), last.get("by") and f"by {last['by']}"]
        if self.outcome == "unknown":
            said.append("it is not open, and the audit does not say how it ended")
        counts = {"duplicate": self.life.duplicates, "rerun": self.life.reruns}
        return [*filter(None, said), *(f"{n:,} {noun}{'s' * (n > 1)}" for noun, n in counts.items() if n)]


@dataclass(frozen=True)
class Lane:
    name: Key  # its hash, if it was asked for by that and nothing gives its value
    members: list[Member]  # in order
    #: Whether it has events before and after those.
    earlier: bool
    later: bool
    open: int  # how many of all its events are
    trail: Trail


def foremost(event: OpenEvent) -> tuple[bool, bool]:
    """Of one key's entries, the least by this is the one to show: a rerun has an entry of its own."""
    return event.status not in STUCK, event.rerun is not None


class Lanes:
    """For one search of one pipeline."""

    def __init__(self, log: Log, settings: Settings, pipeline: Pipeline, lookup: Lookup) -> None:
        self._log = log
        self._settings = settings
        self._pipeline = pipeline
        self._lookup = lookup
        self.originals = Originals(log, settings, pipeline)

    async def is_hash(self, of: Literal["key", "lane"], name: Key) -> bool:
        """Under `hash_keys`, a key or a lane may be given as the audit has it."""
        if not (self._settings.hash_keys and is_hash_like(name)):
            return False
        return bool((await self._lookup.trail(self._pipeline.name, of, name, most=1, hashed=True)).records)

    async def open_in(self, name: Key) -> list[OpenEvent]:
        settings = self._settings

        class ByHash(Selector):
            def fits(self, entry: Entry) -> bool:
                return settings.audited(entry.lane) == name and super().fits(entry)

        selector = ByHash() if await self.is_hash("lane", name) else Selector(lane=name)
        return await list_events(self._log, settings, self._pipeline, selector)

    async def read(
        self, name: Key, events: Sequence[OpenEvent], limit: int | None, around: tuple[Key, Trail] | None = None
    ) -> Lane:
        """Up to `limit` events: around one, given by its audited key and its trail, or the first open one, or the end.

        `events` are from `open_in`. They are read first, so that one which ends meanwhile is not missed.
        """
        still_open: dict[Key, OpenEvent] = {}
        for event in sorted(events, key=foremost, reverse=True) if any(e.rerun for e in events) else events:
            still_open[self._settings.audited(event.key)] = event
        anchor, position = (around[0], _position(around[1])) if around else (None, None)
        waits = (own := still_open.get(anchor or ())) is not None and not own.rerun
        if around and waits and (self._pipeline.blocks or Life.of(around[1].records).outcome):
            position = None  # no later event has ended, or the records are of an earlier life of its key
        hashed = await self.is_hash("lane", name)
        usual = (limit or 0) * (len(self._pipeline.stages) + 1)
        for most in [usual * each for each in _WINDOWS] if limit else [sys.maxsize]:
            trail = await self._lookup.trail(
                self._pipeline.name, "lane", name, most=most, hashed=hashed, around=position
            )
            members = _members(trail, still_open)
            keys = list(members)
            centre = keys.index(anchor) if anchor in members else _first_open(members.values())
            half = (limit or 0) // 2
            wanted = max(half, (limit or 0) - (len(keys) - centre)) if not trail.later else half
            if not ((trail.omitted and centre < wanted) or (trail.later and len(keys) - centre <= half)):
                break
        start = max(0, min(centre - half, len(keys) - limit)) if limit else 0
        shown = [members[key] for key in keys[start : start + (limit or len(keys))]]
        name = await self._complete(events[0].lane if events else name, shown)
        earlier, later = bool(start or trail.omitted), bool(trail.later or start + len(shown) < len(keys))
        return Lane(name, shown, earlier, later, len(still_open), trail)

    async def _complete(self, lane: Key, members: list[Member]) -> Key:
        """Ask the source for the real keys and lane, and for whether an event with no end was erased."""
        hashing = self._settings.hash_keys is not None
        asking = [each for each in members if not each.event and (hashing or not each.life.outcome)]
        for member in sorted(asking, key=lambda each: each.source or ()):
            assert member.life.origin is not None
            original = await self.originals.of(member.life.origin, () if hashing else member.key, lane)
            member.key, member.hashed = original.key or member.key, hashing and not original.key
            member.erased = original.gone == ERASED
            lane = original.lane or lane
        return lane


def _position(trail: Trail) -> tuple[int, int] | None:
    last = Life.of(trail.records).last
    return next((at for at, record in zip(trail.positions, trail.records, strict=True) if record is last), None)


def _first_open(members: Iterable[Member]) -> int:
    members = list(members)
    return next((index for index, each in enumerate(members) if each.event), len(members))


def _members(trail: Trail, still_open: dict[Key, OpenEvent]) -> dict[Key, Member]:
    """By their audited keys, in order."""
    members: dict[Key, Member] = {}  # in the order in which they came to stand as they do
    for record in trail.records:
        if key := tuple(record["key"]):
            member = members.get(key) or Member(key)
            member.life.add(record)
            if member.life.last is record:
                members.pop(key, None)
                members[key] = member
    if trail.later:  # the rest end beyond these records
        members = {key: each for key, each in members.items() if each.life.outcome or key in still_open}
    # One that waits behind another comes after it, whatever their records' times are.
    for key, event in sorted(still_open.items(), key=lambda pair: bool(pair[1].wait and pair[1].wait.behind)):
        if key in members or not trail.later:
            member = members.get(key) or Member(key)
            member.key, member.event = event.key, event
            if not event.rerun:
                members.pop(key, None)
            members[key] = member
    return {key: members[key] for key in _in_order(members)}


def _in_order(members: dict[Key, Member]) -> list[Key]:
    """Events complete in their lane's order, but may end otherwise out of turn. So one source partition's go by offset.

    Where one completed after a higher offset, its topic was made anew or it ran late, and it is listed where it ran.
    """
    keys = list(members)
    places: defaultdict[tuple[str, int], list[tuple[int, int, int]]] = defaultdict(list)
    latest: dict[tuple[str, int], tuple[int, int]] = {}  # how often the offsets have begun again, and the last one
    for index, member in enumerate(members.values()):
        if (source := member.source) is not None:
            epoch, last = latest.get(source[:2], (0, -1))
            if member.outcome == "completed":
                latest[source[:2]] = (epoch := epoch + (source.offset < last)), source.offset
            places[source[:2]].append((epoch, source.offset, index))
    ordered = keys.copy()
    for some in places.values():
        for (*_, slot), (*_, index) in zip(some, sorted(some), strict=True):
            ordered[slot] = keys[index]
    return ordered
