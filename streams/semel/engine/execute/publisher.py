"""Check records that a step publishes, and find their partitions.

Whatever the broker would refuse is refused here, or it would fail every transaction from now on.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from semel.core.errors import SemelError
from semel.core.signals import Reject, Unavailable
from semel.log import Log, Outgoing, TopicPartition, partition_for


class _Limits(NamedTuple):
    partitions: int
    largest: int
    compacted: bool


class Publisher:
    """It remembers each topic's limits. A refused transaction ends the partition's task, and the next looks again."""

    def __init__(self, log: Log, partition: int) -> None:
        self._log = log
        self._partition = partition
        self._known: dict[str, _Limits] = {}

    async def place(self, topic: str, records: Sequence[Outgoing]) -> dict[TopicPartition, list[Outgoing]]:
        partitions, largest, compacted = self._known.get(topic) or await self._look_up(topic)
        placed = defaultdict[int, list[Outgoing]](list)
        for record in records:
            key, value, headers = record
            if headers or type(value) is not bytes or (key is not None and type(key) is not bytes):
                record = key, value, headers = _copied(record)
            size = len(value or b"") + len(key or b"")
            if headers:
                size += sum(16 + len(name.encode()) + len(data or b"") for name, data in headers)
            if size > largest - 128:
                raise Reject(f'the record is {size} bytes, and the topic "{topic}" takes {largest}.')
            if key is None and compacted:
                raise Reject(f'the topic "{topic}" is compacted, so the record needs a key.')
            placed[self._partition % partitions if key is None else partition_for(key, partitions)].append(record)
        return {TopicPartition(topic, number): some for number, some in placed.items()}

    async def _look_up(self, topic: str) -> _Limits:
        try:
            if topic not in (found := await self._log.topics([topic])):
                raise SemelError(f'the topic "{topic}" does not exist. Create it.')
            config = await self._log.config(topic)
        except SemelError as error:
            raise Unavailable(str(error)) from None
        largest, compacted = int(config["max.message.bytes"]), "compact" in config["cleanup.policy"]
        self._known[topic] = _Limits(found[topic].partitions, largest, compacted)
        return self._known[topic]


def _copied(record: Outgoing) -> Outgoing:
    """Raises `TypeError` for what is not bytes, and `UnicodeError` for a name that is not Unicode."""
    key, value, headers = record
    named = [(str(name).encode().decode(), None if data is None else _bytes(data)) for name, data in headers]
    return None if key is None else _bytes(key), None if value is None else _bytes(value), named


def _bytes(data: bytes | None) -> bytes:
    if isinstance(data, str):
        raise TypeError("a published record's key, value and headers' values are bytes, not text. Encode them.")
    return memoryview(data).tobytes()  # type: ignore[arg-type]
