"""Write a pipeline's lane records for all of a worker's partitions.

One fetch is spread over every partition of the lane topic, so where those are many it makes tiny record batches. Sends
that wait for an earlier one therefore go together, and a backlog is read in a few large fetches at a time.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from semel.log import Log, LogError, Outgoing, TopicPartition
from semel.waiting import set_within

_LARGE_FETCHES = 16
_GATHER = 10.0


class _Send:
    def __init__(self) -> None:
        self.records: defaultdict[TopicPartition, list[Outgoing]] = defaultdict(list)
        self.durable = False


class LaneProducer:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._lock = asyncio.Lock()
        self._next = _Send()
        self._large_fetches = asyncio.Semaphore(_LARGE_FETCHES)
        self._behind = 0
        self._caught_up = asyncio.Event()
        self._caught_up.set()

    @asynccontextmanager
    async def large_fetch(self) -> AsyncIterator[None]:
        self._behind += 1
        if self._behind > _LARGE_FETCHES:
            self._caught_up.clear()
        try:
            async with self._large_fetches:
                yield
        finally:
            self._behind -= 1
            if not self._behind:
                self._caught_up.set()

    async def let_gather(self) -> None:
        """While a backlog is routed, a lane partition that is read to its end waits until it is worth a fetch."""
        await set_within(self._caught_up, _GATHER)

    async def append(self, routed: Mapping[TopicPartition, list[Outgoing]]) -> None:
        send = self._next
        for place, records in routed.items():
            send.records[place] += records
        async with self._lock:
            if send is self._next:
                self._next = _Send()
                await self._log.append(send.records)
                send.durable = True
        if not send.durable:
            raise LogError("Kafka has not acknowledged records for the lane topic")
