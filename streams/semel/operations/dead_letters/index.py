"""An app's dead letters, each with how it stands now, sorted by source position on a temporary RocksDB.

The topic has a copy of a letter for each time that it was written. Only the ledger knows what came after.
"""

import asyncio
import struct
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import reduce
from itertools import groupby
from typing import NamedTuple

import msgspec

from semel.core.settings import Settings
from semel.engine import open_letter
from semel.ledger.store import Change, Store
from semel.log import EARLIEST, LATEST, Log, OutOfRange, Record, TopicPartition
from semel.operations.copies import OnProgress, pairs_under, temporary_stores, unwatched
from semel.operations.dead_letters.letter import Filter, Letter, Original, Position, audited
from semel.operations.dead_letters.standing import Standing
from semel.operations.ledgers import places_of, read_all
from semel.pipeline.pipeline import Pipeline

# The kinds of key. A copy's is its letter's name and its number, and its content's is that number.
_COPY, _CONTENT = b"l", b"c"
_PLACE = struct.Struct(">IQI")  # partition, offset, and one more than the item
_AT_ONCE = 1000


class Found(NamedTuple):
    letter: Letter
    copy: int  # the number of its latest
    sent: int | None  # its source record's timestamp


class _Copy(NamedTuple):
    outcome: str
    step: str | None
    reason: str
    key: tuple[str, ...]
    at: float
    sent: int | None

    def letter(self, pipeline: str, position: Position) -> Letter:
        return Letter(pipeline, position, self.outcome, self.step, self.reason, self.key, self.at, self.at)


_pack = msgspec.msgpack.Encoder().encode
_unpack_copy = msgspec.msgpack.Decoder(_Copy).decode
_unpack_original = msgspec.msgpack.Decoder(Original).decode


class Index:
    def __init__(self, store: Store, standings: dict[str, Standing], wanted: Filter, *, contents: bool) -> None:
        self.store = store
        self._wanted = wanted
        self._timeless = replace(wanted, since=None, until=None)
        self._contents = contents
        self._copies = 0
        #: By pipeline.
        self.standings = standings
        #: How many of the topic's records are not dead letters.
        self.foreign = 0
        #: How many are those of other pipelines.
        self.others = 0

    async def add(self, records: list[Record]) -> None:
        changes: list[Change] = []
        for record in records:
            if (opened := open_letter(record)) is None or (line := audited(opened.audit)) is None:
                self.foreign += 1
                continue
            if (standing := self.standings.get(line.pipeline)) is None:
                self.others += 1
                continue
            position = Position(line.source.topic, line.source.partition, line.source.offset, opened.item)
            original = Original(opened.timestamp, record.key, record.value, opened.headers, opened.omitted)
            if not self._wanted.has(position) or await standing.erases(position, original.record(position), line.key):
                continue
            self._copies += 1
            copy = _Copy(
                line.outcome, line.step, line.error or line.reason, line.key, line.at.timestamp(), opened.timestamp
            )
            changes.append((_name(line.pipeline, position) + self._copies.to_bytes(8), _pack(copy)))
            if self._contents and self._timeless.fits(copy.letter(line.pipeline, position)):
                changes.append((_CONTENT + self._copies.to_bytes(8), _pack(original)))
        self.store.write(changes)

    async def letters(self, *, settled: bool = False) -> AsyncIterator[Found]:
        """Those that fit and wait, by pipeline and position. With `settled`, the others too."""
        for count, (name, copies) in enumerate(groupby(pairs_under(self.store, _COPY), lambda pair: pair[0][:-8])):
            letter, copy, sent = found = _latest(name, copies)
            if self._wanted.fits(letter):
                if self.standings[letter.pipeline].waits(letter, sent):
                    yield found
                elif settled:
                    yield Found(letter._replace(state="settled"), copy, sent)
            if count % _AT_ONCE == 0:
                await asyncio.sleep(0)  # the console's pages share this loop

    async def count(self) -> int:
        count = 0
        async for _ in self.letters():
            count += 1
        return count

    def original(self, found: Found) -> Original:
        """Only for an index that was read with `contents`."""
        [data] = self.store.get_many([_CONTENT + found.copy.to_bytes(8)])
        assert data is not None
        return _unpack_original(data)


@asynccontextmanager
async def read_index(
    log: Log,
    settings: Settings,
    pipelines: Collection[Pipeline],
    wanted: Filter,
    *,
    contents: bool = False,
    on_progress: OnProgress = unwatched,
) -> AsyncIterator[Index]:
    """The ledgers are read first, so that nothing erased gets to the disk."""
    with temporary_stores(1) as [store]:
        standings = {pipeline.name: Standing(settings, pipeline, store) for pipeline in pipelines}
        for standing in standings.values():
            await standing.read(log, on_progress)
        index = Index(store, standings, wanted.audited(settings), contents=contents)
        places = await places_of(log, settings.dead_letter_topic)
        starts, ends = await log.offsets(places, EARLIEST), await log.offsets(places, LATEST)
        done, total = 0, sum(ends.values()) - sum(starts.values())
        for place in places:
            async for records in _read(log, place):
                await index.add(records)
                on_progress("Reading dead letters", done := min(done + len(records), total), total)
        yield index


async def _read(log: Log, place: TopicPartition) -> AsyncIterator[list[Record]]:
    """Retention or an erasure may delete its start meanwhile. What an erasure moves is then at the end."""
    while True:
        start = await log.offsets([place], EARLIEST)
        try:
            async for records in read_all(log, place):
                yield records
            return
        except OutOfRange:
            if await log.offsets([place], EARLIEST) == start:
                raise


def _latest(name: bytes, copies: Iterator[tuple[bytes, bytes]]) -> Found:
    """A topic that was made anew has another record at the same position, and the later letter stands."""
    records: dict[int | None, Found] = {}
    for key, value in copies:
        copy = _unpack_copy(value)
        found, sent = Found(copy.letter(*_named(name)), int.from_bytes(key[-8:]), copy.sent), copy.sent
        records[sent] = _joined(records[sent], found) if sent in records else found
    undated = records.pop(None, None)
    dated = max(records.values(), key=lambda found: found.letter.last, default=None)
    return reduce(_joined, filter(None, (undated, dated)))


def _joined(one: Found, other: Found) -> Found:
    """A record that has failed at a step was let in, so whatever refused it is over."""
    latest = max(one, other, key=lambda found: (found.letter.outcome == "failed", found.letter.last, found.copy))
    first, copies = min(one.letter.first, other.letter.first), one.letter.copies + other.letter.copies
    return latest._replace(letter=latest.letter._replace(first=first, copies=copies))


def _name(pipeline: str, position: Position) -> bytes:
    topic, partition, offset, item = position
    return _COPY + f"{pipeline}\0{topic}\0".encode() + _PLACE.pack(partition, offset, 0 if item is None else item + 1)


def _named(name: bytes) -> tuple[str, Position]:
    pipeline, topic, place = name[1:].split(b"\0", 2)
    partition, offset, item = _PLACE.unpack(place)
    return pipeline.decode(), Position(topic.decode(), partition, offset, item - 1 if item else None)
