"""Find the audit records of a key or a lane."""

import asyncio
import heapq
import re
import sys
from bisect import bisect_left
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import Literal, NamedTuple

from semel.core.settings import Settings
from semel.log import Connect, Log, OutOfRange, Record, TopicPartition
from semel.operations.audit import AuditRecord, keyed_lanes, parse_record
from semel.operations.index.extent import Extent
from semel.operations.index.follower import following
from semel.operations.index.segment import BARE, KEY, LANE, digest
from semel.operations.index.shelves import Shelves
from semel.operations.selection import Key
from semel.pipeline.pipeline import Pipeline

#: A partition of the audit topic, and an offset.
Position = tuple[int, int]

#: Beside a follower, a search takes in up to so many offsets by itself.
_AT_ONCE = 40_000
_FETCH = 16 << 10
#: Reading on to a record that is this near is quicker than a new fetch.
_NEAR = 64
#: Scattered records take a fetch each, so several readers overlap their waits. Each gets at least a share.
_READERS, _SHARE = 8, 32
_TRIES = 3


@dataclass(frozen=True)
class Trail:
    records: list[AuditRecord]  # the latest ones, oldest first
    omitted: int  # how many earlier ones there are
    #: How far back the search went, in seconds since the epoch. None if the audit has no record.
    since: float | None = None
    #: How many of the audit's offsets an index has yet to take in, and so were not searched.
    behind: int = 0
    positions: list[Position] = field(default_factory=list)  # of the records
    later: int = 0  # how many come after the records, which only `around` leaves out
    #: Up to this time the pipeline has records without a lane. A lane's trail has those of the keys that it names.
    lanes_since: float | None = None


@asynccontextmanager
async def opened(
    log: Log, settings: Settings, pipelines: Iterable[Pipeline], *, follow: Connect | None = None
) -> AsyncIterator["Lookup"]:
    """`follow` gives a log to a thread that keeps up with the audit. Without it, each search first catches up."""
    shelves = Shelves(settings)
    lookup = Lookup(log, settings, keyed_lanes(pipelines), shelves, _AT_ONCE if follow else sys.maxsize)
    async with following(follow, settings.audit_topic, shelves, lookup.is_busy) if follow else nullcontext():
        yield lookup


def is_hash_like(name: Sequence[str]) -> bool:
    return len(name) == 1 and bool(re.fullmatch("[0-9a-f]{32}", name[0]))


class _Hit(NamedTuple):
    position: Position
    record: AuditRecord


@dataclass
class _Window:
    """Some of one partition's records, and how many lie on either side."""

    hits: list[_Hit]
    earlier: int
    later: int


class Lookup:
    def __init__(self, log: Log, settings: Settings, keyed: frozenset[str], shelves: Shelves, at_once: int) -> None:
        self._log = log
        self._settings = settings
        self._keyed = keyed
        self._shelves = shelves
        self._at_once = at_once
        self._searches = 0
        self._updating = asyncio.Lock()
        self._first_times: dict[tuple[str, int, int], float] = {}

    def is_busy(self) -> bool:
        return self._searches > 0

    async def trail(
        self,
        pipeline: str,
        of: Literal["key", "lane"],
        name: Key,
        *,
        most: int = 1000,
        hashed: bool = False,
        around: Position | None = None,
    ) -> Trail:
        """`name` is as the event has it, whether or not the audit hashes it; or if `hashed`, as the audit has it.

        With `around`, half of the records are up to the one at that position, and half after it.
        """
        names = [name if hashed else self._settings.audited(name)]
        if name not in names and not is_hash_like(name):
            names.append(name)  # as it was written before `hash_keys` was set
        of = "key" if pipeline in self._keyed else of
        self._searches += 1
        try:
            for _ in range(_TRIES - 1):
                with suppress(OutOfRange):  # retention has moved meanwhile
                    extent = await self._updated()
                    behind, trail = extent.behind, await self._search(extent, pipeline, of, names, most, around)
                    if trail.behind <= (behind if behind > self._at_once else 0):  # or a file was lost meanwhile
                        return trail
            return await self._search(await self._updated(), pipeline, of, names, most, around)
        finally:
            self._searches -= 1

    async def _updated(self) -> Extent:
        async with self._updating:
            extent = await Extent.survey(self._log, self._settings.audit_topic, self._shelves)
            await extent.take_in(self._at_once)
            return extent

    async def _search(
        self, extent: Extent, pipeline: str, of: str, names: list[Key], most: int, around: Position | None
    ) -> Trail:
        kinds = (KEY, BARE) if of == "key" else (LANE,)
        digests = [digest(kind, pipeline, name) for name in names for kind in kinds]
        laneless = extent.laneless(pipeline) if of == "lane" else {}
        up_to, beyond = (most - most // 2, most // 2) if around else (most, 0)
        written = [[*name] for name in names]
        keys: set[Key] = set()  # of the lane

        def fits(record: AuditRecord) -> bool:  # digests can collide
            if record.get("pipeline") != pipeline:
                return False
            return record.get(of) in written or ("lane" not in record and tuple(record["key"]) in keys)

        before, after, earlier, later = list[_Hit](), list[_Hit](), 0, 0
        middles = await self._middles(extent, digests, around) if around else dict.fromkeys(extent.spans, sys.maxsize)
        for partition, middle in middles.items():
            place, sides = TopicPartition(extent.topic, partition), (up_to, middle, beyond)
            window = await self._window(place, extent.find(partition, digests), sides, fits)
            if window.hits and not window.earlier and any(slot.partition == partition for slot in laneless):
                keys |= {tuple(hit.record["key"]) for hit in window.hits}
                bare = extent.find(partition, [digest(BARE, pipeline, key) for key in keys], laneless)
                if older := list(bare):
                    window = await self._window(place, heapq.merge(older, extent.find(partition, digests)), sides, fits)
            before = _merged(before, (hit for hit in window.hits if hit.position[1] <= middle))
            after = _merged(after, (hit for hit in window.hits if hit.position[1] > middle))
            earlier += window.earlier + max(0, len(before) - up_to)
            later += window.later + max(0, len(after) - beyond)
            before, after = before[max(0, len(before) - up_to) :], after[:beyond]
        hits = before + after
        return Trail(
            records=[self._as_audited_now(hit.record, of, names) for hit in hits],
            omitted=earlier,
            since=await self._since(extent),
            behind=extent.behind,
            positions=[hit.position for hit in hits],
            later=later,
            lanes_since=max(filter(None, map(_seconds, laneless.values())), default=None),
        )

    async def _middles(self, extent: Extent, digests: list[bytes], around: Position) -> dict[int, int]:
        """By partition, the last offset that is not after `around`. A repartition moves a lane to another one."""
        own, offset = around
        middles = {own: offset} if own in extent.spans else {}
        others = [
            TopicPartition(extent.topic, partition)
            for partition in extent.spans
            if partition != own and any(True for _ in extent.find(partition, digests))
        ]
        if middles and others:
            for anchor in await self._read(TopicPartition(extent.topic, own), [offset]):
                nexts = await self._log.offsets(others, int(1000 * (_seconds(anchor.record["at"]) or 0)))
                middles |= {place.partition: first - 1 for place, first in nexts.items()}
        return middles

    def _as_audited_now(self, record: AuditRecord, of: str, names: list[Key]) -> AuditRecord:
        """So that an event has one key in a trail, though `hash_keys` was set while it was open."""
        if len(names) == 1 or (record[of] == [*names[0]] if of in record else is_hash_like(record["key"])):
            return record
        plain = [field for field in ("key", "lane") if field in record]
        return record | {field: [*self._settings.audited(tuple(record[field]))] for field in plain}

    async def _window(
        self,
        place: TopicPartition,
        offsets: Iterable[int],
        sides: tuple[int, int, int],
        fits: Callable[[AuditRecord], bool],
    ) -> _Window:
        """`sides` are how many records are wanted up to an offset, that offset, and how many after it."""
        up_to, middle, beyond = sides
        before, after, earlier, later = deque[int](maxlen=up_to), list[int](), 0, 0
        for offset in offsets:
            if offset <= middle:
                before.append(offset)
                earlier += 1
            elif (later := later + 1) <= beyond:
                after.append(offset)
        wanted = [*before, *after]
        share = max(_SHARE, -(-len(wanted) // _READERS))
        read = await asyncio.gather(*(self._read(place, wanted[n : n + share]) for n in range(0, len(wanted), share)))
        hits = [hit for some in read for hit in some if fits(hit.record)]
        return _Window(hits, earlier - len(before), later - len(after))

    async def _read(self, place: TopicPartition, offsets: list[int]) -> list[_Hit]:
        cursor, records, hits = None, list[Record](), []
        for offset in offsets:
            if cursor is None or offset > max(cursor.position + _NEAR, cursor.at_hand - 1):
                cursor = self._log.cursor(place, offset, _FETCH)
            while cursor.position <= offset:
                records = await cursor.read(wait=False)
                if cursor.position >= cursor.end:
                    break
            index = bisect_left(records, offset, key=attrgetter("offset"))
            for each in records[index : index + 1]:
                if each.offset == offset and (record := parse_record(each.value)):
                    hits.append(_Hit((place.partition, offset), record))
        return hits

    async def _since(self, extent: Extent) -> float | None:
        """From when all partitions are indexed. Where all of each is, that is the time of the oldest record."""
        whole, partial, known, times = list[float](), list[float](), self._first_times, {}
        for partition, span in extent.spans.items():
            name = extent.id, partition, (reach := extent.reach(partition))
            first = known.get(name) or await self._first_time(TopicPartition(extent.topic, partition), reach, span.stop)
            if first is not None:
                times[name] = first
                (partial if reach > span.start or partition in extent.cut else whole).append(first)
        self._first_times = times
        return max(partial) if partial else min(whole, default=None)

    async def _first_time(self, place: TopicPartition, start: int, end: int) -> float | None:
        cursor = self._log.cursor(place, start, _FETCH)
        while cursor.position < end:
            for each in await cursor.read(wait=False):
                if (record := parse_record(each.value)) and (time := _seconds(record["at"])) is not None:
                    return time
        return None


def _merged(*partitions: Iterable[_Hit]) -> list[_Hit]:
    """Not sorted, so that a partition's order holds whatever its workers' clocks said."""
    return list(heapq.merge(*partitions, key=lambda hit: hit.record["at"]))


def _seconds(at: str) -> float | None:
    with suppress(ValueError):
        return datetime.fromisoformat(at).timestamp()
    return None
