"""Count the audit topic's recent outcomes, at a cost that does not grow with its rate."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from semel.core.settings import Settings
from semel.log import EARLIEST, LATEST, Log, TopicPartition
from semel.operations.ledgers import places_of

#: The chart has so many bars, of so many seconds each.
BARS, WIDTH = 120, 5
#: The records that one refresh reads, and that each bar gets at least. What lies beyond is estimated from them.
BUDGET, _LEAST = 20_000, 2_000
_FETCH = 64 << 10
# A quote inside a key is escaped, so no key can pass for the outcome.
_KIND = re.compile(rb'"pipeline":"([\w.-]{1,100})",.*?"outcome":"(\w{1,20})"')


class Pulse:
    """It reads only when asked, so a console that nobody looks at costs nothing."""

    def __init__(self, log: Log, settings: Settings, now: Callable[[], float] = time.time) -> None:
        self._log = log
        self._topic = settings.audit_topic
        self._now = now
        self._positions: dict[TopicPartition, int] = {}
        self._counts: defaultdict[int, defaultdict[tuple[bytes, ...], float]] = defaultdict(lambda: defaultdict(float))
        self._estimated: set[int] = set()
        self._bar = 0  # the earliest that may still grow

    async def read(self) -> dict[str, Any]:
        """The counts by pipeline, outcome and bar. The last bar is still filling."""
        last = int(self._now() // WIDTH)
        first = last - BARS + 1
        for bar in [bar for bar in self._counts if not first <= bar <= last]:
            del self._counts[bar]
            self._estimated.discard(bar)
        if places := await places_of(self._log, self._topic):
            await self._catch_up(places, first, last)
        series: defaultdict[str, dict[str, list[int]]] = defaultdict(dict)
        for bar, counts in self._counts.items():
            for (pipeline, outcome), count in counts.items():
                series[pipeline.decode()].setdefault(outcome.decode(), [0] * BARS)[bar - first] = round(count)
        return {"from": first * WIDTH, "width": WIDTH, "bars": BARS, "estimated": bool(self._estimated), "of": series}

    async def _catch_up(self, places: list[TopicPartition], first: int, last: int) -> None:
        if self._bar < first:
            self._bar, self._positions = first, {}
        if new := [place for place in places if place not in self._positions]:
            self._positions |= await self._log.offsets(new, self._bar * WIDTH * 1000)
        starts, ends = await self._log.offsets(places, EARLIEST), await self._log.offsets(places, LATEST)
        for place in places:  # retention may have passed the position
            self._positions[place] = min(max(self._positions[place], starts[place]), ends[place])
        bars = range(min(self._bar, last), last + 1)
        share = max(_LEAST, BUDGET // len(bars)) // len(places) + 1
        for bar in bars:
            self._bar = bar
            if behind := [place for place in places if self._positions[place] < ends[place]]:
                edges = ends if bar == last else await self._log.offsets(behind, (bar + 1) * WIDTH * 1000)
                for place in behind:
                    await self._count(bar, place, min(edges[place], ends[place]), share)

    async def _count(self, bar: int, place: TopicPartition, end: int, most: int) -> None:
        start, seen = self._positions[place], Counter[tuple[bytes, ...]]()
        if start >= end:
            return
        cursor = self._log.cursor(place, start, _FETCH)
        while cursor.position < min(end, start + most):
            values = [each.value for each in await cursor.read(wait=False) if each.value and each.offset < end]
            seen.update(found.groups() for found in map(_KIND.search, values) if found)
        counts, scale = self._counts[bar], (end - start) / (min(cursor.position, end) - start)
        for kind, count in seen.items():
            counts[kind] += count * scale
        if scale > 1:
            self._estimated.add(bar)
        self._positions[place] = end
