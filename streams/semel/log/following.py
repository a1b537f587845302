"""Keep compacted topics' latest records in memory, so that a process that reads them often fetches only what is new."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from semel.core.settings import MIB
from semel.log import EARLIEST, LATEST, Log, Record, TopicPartition, read_until

#: What a record costs in memory beside its bytes.
_OVERHEAD = 300
#: A copy that has not been brought up to date for this long may have missed a tombstone.
_STALE = 600.0
_ANOTHER_TRY = 300.0


@dataclass
class _Copy:
    topic_id: str | None
    position: int
    read_at: float
    records: dict[bytes, Record] = field(default_factory=dict)
    size: int = 0
    whole: bool = True  # it ends where a transaction does

    def add(self, record: Record) -> None:
        if (former := self.records.pop(record.key or b"", None)) is not None:
            self.size -= len(former.value or b"") + _OVERHEAD
        if record.key and record.value is not None:
            self.records[record.key] = record
            self.size += len(record.value) + _OVERHEAD


class Following:
    """Stands in for `log`. A partition that would take the copies past `budget` bytes is read from its start."""

    def __init__(self, log: Log, budget: int = 64 * MIB, now: Callable[[], float] = time.time) -> None:
        self._log = log
        self._budget = budget
        self._now = now
        self._copies: dict[TopicPartition, _Copy] = {}
        self._too_large: dict[TopicPartition, float] = {}  # and since when
        self._lock = asyncio.Lock()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._log, name)

    async def catch_up(self, topic: str) -> None:
        """To all that is committed now, and no part of a later transaction."""
        before = {place: copy.position for place, copy in self._copies.items()}
        if (found := (await self._log.topics([topic])).get(topic)) is None:
            return
        places = [TopicPartition(topic, number) for number in range(found.partitions)]
        firsts, ends = await self._log.offsets(places, EARLIEST), await self._log.offsets(places, LATEST)
        async with self._lock:  # no sooner, or while Kafka is away each reader would wait out the others' deadlines
            for place in places:
                copy, now = self._copies.get(place), self._now()
                if now < self._too_large.get(place, 0) + _ANOTHER_TRY:
                    continue
                remade = before.get(place, 0) > ends[place] or (copy and found.replaces(copy.topic_id))
                if copy is None or remade or copy.position < firsts[place] or now > copy.read_at + _STALE:
                    copy = self._copies[place] = _Copy(found.id, firsts[place], now)
                await self._read(place, copy, max(copy.position, ends[place]))
                copy.read_at = now

    async def latest(self, place: TopicPartition) -> list[Record] | None:
        """Each key's record, as of the last `catch_up`. None if there is no copy."""
        async with self._lock:
            return list(copy.records.values()) if (copy := self._copies.get(place)) and copy.whole else None

    async def _read(self, place: TopicPartition, copy: _Copy, end: int) -> None:
        room = self._budget - sum(each.size for each in self._copies.values() if each is not copy)
        cursor = self._log.cursor(place, copy.position)
        async for records in read_until(cursor, end):
            for record in records:
                if record.offset < end:
                    copy.add(record)
            copy.position, copy.whole = min(cursor.position, end), cursor.position >= end
            if copy.size > room:
                del self._copies[place]
                self._too_large[place] = self._now()
                return
