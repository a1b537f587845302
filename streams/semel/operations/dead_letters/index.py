"""An app's dead letters, each with how it stands now, sorted by source position on a temporary RocksDB.

The topic has a copy of a letter for each time that it was written. Only the ledger knows what came after.
"""

import asyncio
import struct
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import msgspec

from semel.core.event import Headers
from semel.core.settings import Settings
from semel.engine import item_of, open_letter
from semel.ledger.formats import ASIDE, ENTRY, Entry, past
from semel.ledger.store import Change, Store
from semel.log import EARLIEST, LATEST, Log, Record, TopicPartition
from semel.operations.copies import OnProgress, temporary_stores, unwatched
from semel.operations.dead_letters.letter import Filter, Letter, Position, audited
from semel.operations.ledgers import places_of, read_all
from semel.pipeline.pipeline import Pipeline

# The kinds of key. A letter's facts are under LETTER and its name, and each ends in a byte for its kind and a number.
_LETTER, _CONTENT, _OPEN = b"l", b"c", b"o"
_COPY, _MARK, _STUCK = b"c", b"g", b"s"
_FACT = struct.Struct(">cQ")
_PLACE = struct.Struct(">IQI")  # partition, offset, and one more than the item
_PAGE = 1000


class Original(NamedTuple):
    """The source record, as far as its letter has it."""

    timestamp: int | None
    key: bytes | None
    value: bytes | None
    headers: Headers
    omitted: bool


class Found(NamedTuple):
    letter: Letter
    copy: int  # which of the topic's records it is told by


class _Copy(NamedTuple):
    outcome: str
    step: str | None
    reason: str
    key: tuple[str, ...]
    at: float


_pack = msgspec.msgpack.Encoder().encode
_unpack_copy = msgspec.msgpack.Decoder(_Copy).decode
_unpack_original = msgspec.msgpack.Decoder(Original).decode


@dataclass
class _Facts:
    """What is known of one letter."""

    failed: Found | None = None
    refused: Found | None = None
    marked: bool = False
    stuck: bool = False

    def add(self, pipeline: str, position: Position, number: int, copy: _Copy) -> None:
        kind = "failed" if copy.outcome == "failed" else "refused"
        found = Found(Letter(pipeline, position, *copy, copy.at), number)
        if (earlier := getattr(self, kind)) is not None:
            latest = found if copy.at >= earlier.letter.last else earlier
            first, copies = min(copy.at, earlier.letter.first), earlier.letter.copies + 1
            found = latest._replace(letter=latest.letter._replace(first=first, copies=copies))
        setattr(self, kind, found)

    def verdict(self) -> Found | None:
        """A record that has failed at a step was let in, so whatever refused it is over."""
        found = self.failed or self.refused
        if found is None or (self.stuck if self.failed else not self.marked):
            return found
        return found._replace(letter=found.letter._replace(state="settled"))


class Index:
    def __init__(self, store: Store, wanted: Filter) -> None:
        self._store = store
        self._wanted = wanted
        self._copies = 0
        #: How many of the topic's records are not dead letters.
        self.foreign = 0
        #: How many are those of other pipelines.
        self.others = 0

    async def letters(self, *, settled: bool = False) -> AsyncIterator[Found]:
        """Those that fit and wait, by pipeline and position. With `settled`, the others too."""
        pairs = groupby(self._scan(_LETTER), lambda pair: pair[0][: -_FACT.size])
        for count, (name, some) in enumerate(pairs, 1):
            facts, (pipeline, position) = _Facts(), _named(name)
            for key, value in some:
                kind, number = _FACT.unpack_from(key, len(name))
                if kind == _COPY:
                    facts.add(pipeline, position, number, _unpack_copy(value))
                facts.marked |= kind == _MARK
                facts.stuck |= kind == _STUCK
            found = facts.verdict()
            if found and (settled or found.letter.state == "waiting") and self._wanted.fits(found.letter):
                yield found
            if count % _PAGE == 0:
                await asyncio.sleep(0)  # the console's pages share this loop

    def original(self, found: Found) -> Original:
        """Only for an index that was made with `contents`."""
        [data] = self._store.get_many([_CONTENT + found.copy.to_bytes(8)])
        assert data is not None
        return _unpack_original(data)

    def add_letters(self, records: list[Record], pipelines: Collection[str], *, contents: bool) -> None:
        changes, timeless = list[Change](), replace(self._wanted, since=None, until=None)
        for record in records:
            if (opened := open_letter(record)) is None or (line := audited(opened.audit)) is None:
                self.foreign += 1
                continue
            position = Position(line.source.topic, line.source.partition, line.source.offset, opened.item)
            self.others += line.pipeline not in pipelines
            if line.pipeline not in pipelines or not timeless.has(position):
                continue
            number = self._copies = self._copies + 1
            copy = _Copy(line.outcome, line.step, line.error or line.reason, line.key, line.at.timestamp())
            changes.append((_name(line.pipeline, position) + _FACT.pack(_COPY, number), _pack(copy)))
            if contents and timeless.fits(Letter(line.pipeline, position, *copy, copy.at)):
                original = Original(opened.timestamp, record.key, record.value, opened.headers, opened.omitted)
                changes.append((_CONTENT + number.to_bytes(8), _pack(original)))
        self._store.write(changes)

    async def add_ledger(self, log: Log, pipeline: str, place: TopicPartition) -> None:
        """One partition of `open`. It may hold as many events as there are letters, so it is compacted on disk."""
        if not self._copies:
            return
        prefix = _OPEN + f"{place}\0".encode()
        async for records in read_all(log, place):
            latest = {record.key: record.value for record in records if record.key}
            self._store.write(
                (prefix + key, value and _fact(pipeline, key, value))
                for key, value in latest.items()
                if key.startswith((ENTRY, ASIDE))
            )

    async def join(self) -> None:
        """Put what the ledgers say beside the letters."""
        for page in self._pages(_OPEN):
            self._store.write((fact, b"") for _, fact in page)
            await asyncio.sleep(0)

    def _scan(self, kind: bytes) -> Iterator[tuple[bytes, bytes]]:
        return (pair for page in self._pages(kind) for pair in page)

    def _pages(self, kind: bytes) -> Iterator[list[tuple[bytes, bytes]]]:
        start = kind
        while page := self._store.scan(start, past(kind), _PAGE):
            yield page
            start = page[-1][0] + b"\0"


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
    """The ledgers are read last, so they know of every letter."""
    with temporary_stores(1) as [store]:
        index, names = Index(store, wanted.audited(settings)), {pipeline.name for pipeline in pipelines}
        places = await places_of(log, settings.dead_letter_topic)
        starts, ends = await log.offsets(places, EARLIEST), await log.offsets(places, LATEST)
        done, total = 0, sum(ends.values()) - sum(starts.values())
        for place in places:
            async for records in read_all(log, place):
                index.add_letters(records, names, contents=contents)
                on_progress("Reading dead letters", done := min(done + len(records), total), total)
        ledgers = [(name, place) for name in names for place in await places_of(log, settings.open_topic(name))]
        for done, (name, place) in enumerate(ledgers):
            on_progress("Reading the ledger", done, len(ledgers))
            await index.add_ledger(log, name, place)
        await index.join()
        yield index


def _fact(pipeline: str, key: bytes, value: bytes) -> bytes | None:
    entry = Entry.decode(value)
    position = Position(*entry.source, item_of(entry.record))
    return _name(pipeline, position) + _FACT.pack(_STUCK, 0) if entry.stuck else None


def _name(pipeline: str, position: Position) -> bytes:
    topic, partition, offset, item = position
    return _LETTER + f"{pipeline}\0{topic}\0".encode() + _PLACE.pack(partition, offset, 0 if item is None else item + 1)


def _named(name: bytes) -> tuple[str, Position]:
    pipeline, topic, place = name[1:].split(b"\0", 2)
    partition, offset, item = _PLACE.unpack(place)
    return pipeline.decode(), Position(topic.decode(), partition, offset, item - 1 if item else None)
