"""Write a pipeline's lane records for all of a worker's partitions.

One fetch is spread over every partition of the lane topic, so where those are many it makes tiny record batches. Sends
that wait for an earlier one therefore go together, and a backlog is read in a few large fetches at a time.
"""

import asyncio
from collections import defaultdict
from collections.abc import Mapping

from semel.log import Log, LogError, Outgoing, TopicPartition

_LARGE_FETCHES = 16


class _Send:
    def __init__(self) -> None:
        self.records: defaultdict[TopicPartition, list[Outgoing]] = defaultdict(list)
        self.durable = False


class LaneProducer:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._lock = asyncio.Lock()
        self._next = _Send()
        self.large_fetches = asyncio.Semaphore(_LARGE_FETCHES)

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
