"""Keep a `partitioned` pipeline from reading on once its source has grown.

Producers then put a lane in another partition, whose ledger would take the copies of its events for new.
"""

import asyncio

from semel.layout import Layout
from semel.log import Log, Topic


class Growth:
    """A pipeline's partitions share one, and those that ask together share a request."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._lock = asyncio.Lock()
        self._asked = self._answered = 0
        self._sources: dict[str, Topic] = {}

    async def rule_out(self, layout: Layout) -> None:
        """Return if the sources had not grown when this was called. Otherwise wait for the runner to stop us."""
        before = self._asked
        async with self._lock:
            if self._answered <= before:
                await asyncio.sleep(0)  # for the other partitions that the same poll has woken
                self._asked += 1
                self._sources = await self._log.topics(layout.pipeline.topics)
                self._answered = self._asked
        if any(source.partitions > layout.partitions for source in self._sources.values()):
            await asyncio.Future()
