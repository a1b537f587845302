"""Write a pipeline's lane records for all of a worker's partitions.

One fetch is spread over every partition of the lane topic, so where those are many it makes tiny record batches. Sends
that wait for an earlier one therefore go together, and a backlog is read in a few large fetches at a time.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from semel.log import Log, Outgoing, TopicPartition
from semel.waiting import set_within

_LARGE_FETCHES = 16
_GATHER = 10.0


class LaneProducer:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._lock = asyncio.Lock()
        self._unsent: dict[object, Mapping[TopicPartition, list[Outgoing]]] = {}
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
        self._unsent[own := object()] = routed
        try:
            async with self._lock:
                if own in self._unsent:
                    await self._send(dict(self._unsent))
        finally:
            self._unsent.pop(own, None)

    async def _send(self, shares: Mapping[object, Mapping[TopicPartition, list[Outgoing]]]) -> None:
        """If this fails or is cancelled, the other shares go with the next."""
        together = defaultdict[TopicPartition, list[Outgoing]](list)
        for share in shares.values():
            for place, records in share.items():
                together[place] += records
        await self._log.append(together)
        for sent in shares:
            self._unsent.pop(sent, None)
