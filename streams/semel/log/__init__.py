"""What the engine needs of Kafka. `semel.kafka` provides it for real, and `semel.testing` in memory.

Every call ends within a bounded time, with its answer or a `LogError`. Reads see committed records only.
"""

from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from murmurhash2 import murmurhash2

from semel.core.errors import SemelError
from semel.core.event import Headers
from semel.core.settings import MIB

#: A record to write: key, value and headers.
Outgoing = tuple[bytes | None, bytes | None, Headers]

#: In place of a time, for `Log.offsets`. `WRITTEN` is past the open transactions too, which `LATEST` stops at.
EARLIEST, LATEST, WRITTEN = -2, -1, -3


#: Several passes over records are made this many at a time, so that they stay in the processor's cache.
CHUNK = 256


class Record(NamedTuple):
    """A Kafka record. `timestamp` is in milliseconds."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Headers


def metadata_size(record: Record) -> int:
    """About how many bytes its key and headers take."""
    return len(record.key or b"") + sum(16 + len(name) + len(value or b"") for name, value in record.headers)


class TopicPartition(NamedTuple):
    """One partition of one topic."""

    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}/{self.partition}"


#: How a topic's id is stored where its cluster gives none.
NO_ID = "0" * 32


class Topic(NamedTuple):
    id: str  # differs when a topic is deleted and made anew; empty where the cluster gives none
    partitions: int

    def replaces(self, id: str | None) -> bool:
        """Whether this is surely another topic than the one that had `id`. A cluster can gain ids in an upgrade."""
        return not {id, self.id} & {None, "", NO_ID} and id != self.id


class GroupOffset(NamedTuple):
    offset: int
    ours: bool  # committed by a `Writer`, and not by another tool


class LogError(SemelError):
    """Kafka did not answer, or refused. Whether a write took place is unknown."""


class OutOfRange(LogError):
    """The log does not reach, or no longer holds, the offset that was asked for."""


class Cursor(Protocol):
    position: int  # the next offset to read; it passes transaction markers and aborted records
    end: int  # the end of the committed records, as of the last read
    at_hand: int  # the records before this offset, at least, are read without another fetch
    passed_aborted: bool  # whether it has come by records of an aborted transaction

    async def read(self, *, wait: bool = True) -> list[Record]:
        """The next records, possibly none. With `wait`, it returns only once the position has moved."""

    async def pieces(self) -> Iterator[tuple[list[Record], int]]:
        """As `read`, but decoded on demand, a few records at a time, each with the position after them."""


class Writer(Protocol):
    async def commit(
        self, records: Mapping[TopicPartition, Iterable[Outgoing]], group: str, offsets: Mapping[TopicPartition, int]
    ) -> dict[TopicPartition, int]:
        """One transaction. Returns the offset after the last record, for each place that got any.

        After an error the outcome is unknown, and this writer must not be used again.
        """

    async def touch(self, places: Collection[TopicPartition]) -> None:
        """A transaction with no records. Readers see nothing of it, and its markers close segments that are due."""


class Log(Protocol):
    async def topics(self, names: Collection[str]) -> dict[str, Topic]:
        """Those of the topics that exist."""

    async def config(self, topic: str) -> dict[str, str]: ...

    async def create(self, topic: str, partitions: int, replicas: int | None, config: Mapping[str, str]) -> None:
        """Make sure that the topic exists. By default it gets three replicas, or one on each broker."""

    async def alter(self, topic: str, config: Mapping[str, str]) -> None:
        """Change these settings and keep the others. A refusal is a `ConfigError`."""

    async def offsets(self, places: Collection[TopicPartition], at: int) -> dict[TopicPartition, int]:
        """The first offsets from a time in milliseconds on (else the ends), `EARLIEST`, `LATEST` or `WRITTEN`."""

    async def commit_time(self, place: TopicPartition, end: int) -> float | None:
        """The broker's time of day when it marked the transaction whose records end at this offset, if it tells."""

    async def group_offsets(self, group: str, places: Collection[TopicPartition]) -> dict[TopicPartition, GroupOffset]:
        """A place is left out only when the group surely has no offset for it."""

    def cursor(self, place: TopicPartition, offset: int, size: int = MIB) -> Cursor:
        """A reader that takes about `size` bytes at a time."""

    async def append(self, records: Mapping[TopicPartition, Iterable[Outgoing]]) -> dict[TopicPartition, int]:
        """Write durably, in order and at least once, outside any transaction. Returns as `commit` does."""

    async def fence(self, transactional_id: str) -> Writer:
        """End the open transaction of any earlier writer with this id, and refuse its further ones."""

    async def purge(self, before: Mapping[TopicPartition, int]) -> bool:
        """False if the cluster lets nobody do that."""


#: Gives a log for the thread that calls it.
Connect = Callable[[], AbstractContextManager[Log]]


def partition_for(key: bytes, partitions: int) -> int:
    """Where Kafka's own producer puts a record with this key."""
    return int(murmurhash2(key, 0x9747B28C) & 0x7FFFFFFF) % partitions


async def read_until(cursor: Cursor, end: int) -> AsyncIterator[list[Record]]:
    """The batches from a cursor's position through `end`. The last may reach past it."""
    while cursor.position < end:
        yield await cursor.read()


async def records_at(log: Log, place: TopicPartition, offsets: Sequence[int]) -> AsyncIterator[list[Record]]:
    """Those of the records at these rising offsets that the log has."""
    [first], [end] = [(await log.offsets([place], at)).values() for at in (EARLIEST, LATEST)]
    wanted, position = set(offsets), first
    while (index := bisect_left(offsets, position)) < len(offsets) and offsets[index] < end:
        cursor = log.cursor(place, offsets[index], MIB // 4)
        yield [record for record in await cursor.read() if record.offset in wanted]
        position = cursor.position
