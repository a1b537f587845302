"""A repartition's writes. All go under one transactional id, so a later repartition stops an earlier one."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Self, TypeVar

from semel.core.settings import MIB, Settings
from semel.ledger.formats import MANIFEST
from semel.log import WRITTEN, Log, LogError, Outgoing, TopicPartition, Writer
from semel.log.stability import unstable_after
from semel.pipeline.pipeline import Pipeline

T = TypeVar("T")

#: A transaction has to end within its timeout.
_BATCH, _OVERHEAD = 2 * MIB, 64
#: A dead writer's open transaction holds a partition's end back until it times out.
_PATIENCE = 60.0


def in_batches(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    batch, room = list[T](), _BATCH
    for item in items:
        batch.append(item)
        if (room := room - size(item) - _OVERHEAD) <= 0:
            yield batch
            batch, room = [], _BATCH
    if batch:
        yield batch


def by_place(records: Iterable[tuple[TopicPartition, Outgoing]]) -> Iterator[dict[TopicPartition, list[Outgoing]]]:
    """A transaction's worth at a time."""
    for batch in in_batches(records, lambda each: _size(*each[1])):
        shares = defaultdict[TopicPartition, list[Outgoing]](list)
        for place, record in batch:
            shares[place].append(record)
        yield shares


async def settle(log: Log, ends: Mapping[TopicPartition, int]) -> None:
    """Wait until every transaction before these offsets has ended."""
    if behind := await unstable_after(_PATIENCE, log, ends):
        raise LogError(f"a transaction in {behind[0]} does not end")


async def settle_all(log: Log, places: list[TopicPartition]) -> None:
    await settle(log, await log.offsets(places, WRITTEN))


class Sender:
    def __init__(self, log: Log, writer: Writer, audit: TopicPartition) -> None:
        self._log = log
        self._writer = writer
        self._audit = audit
        #: How many records it has committed to each partition, but for manifests.
        self.sent: Counter[TopicPartition] = Counter()

    @classmethod
    async def fence(cls, log: Log, settings: Settings, pipeline: Pipeline) -> Self:
        writer = await log.fence(f"{settings.name}-{pipeline.name}-repartition")
        return cls(log, writer, TopicPartition(settings.audit_topic, 0))

    async def confirm(self) -> None:
        """Raise if another repartition has begun. One that begins later meets all that was there before this call."""
        await self._writer.touch([self._audit])

    async def commit(
        self,
        records: Mapping[TopicPartition, list[Outgoing]],
        group: str = "",
        offsets: Mapping[TopicPartition, int] = {},
    ) -> None:
        """It returns once the records show, because Kafka can acknowledge a commit and lose it."""
        await settle(self._log, await self._writer.commit(records, group, offsets))
        self.sent.update({place: sum(key != MANIFEST for key, _, _ in some) for place, some in records.items()})


def _size(key: bytes | None, value: bytes | None, headers: Iterable[tuple[str, bytes | None]]) -> int:
    size = len(key or b"") + len(value or b"")
    return size + sum(len(name) + len(data or b"") for name, data in headers) if headers else size
