"""Tell whether a pipeline's topics have had no record for `expect_every`."""

import math
from collections.abc import Callable

from semel.layout import Layout
from semel.log import LATEST, Log

_SLOWEST_LOOK = 30.0


class Silence:
    """Record times speak for the time before it began to watch. After that it sees for itself what arrives."""

    def __init__(self, log: Log, now: Callable[[], float], expect_every: float) -> None:
        self._log = log
        self._now = now
        self._next_look = -math.inf
        self._total: int | None = None
        self._since = now()
        self._moved = False
        self.expect_every = expect_every

    async def look(self, layout: Layout) -> int | None:
        """None, unless it is silent. Then the sum of its topics' end offsets, which tells this silence from others."""
        now = self._now()
        if now < self._next_look:
            return None
        self._next_look = now + min(self.expect_every / 4, _SLOWEST_LOOK)
        recent = await self._log.offsets(layout.sources, max(0, int((now - self.expect_every) * 1000)))
        ends = await self._log.offsets(layout.sources, LATEST)
        total = sum(ends.values())
        if self._total not in (None, total):
            self._since, self._moved = now, True
        self._total = total
        # A topic that never had a record has no time to judge by.
        by_record_times = total > 0 and not self._moved and recent == ends
        return total if by_record_times or now - self._since >= self.expect_every else None
