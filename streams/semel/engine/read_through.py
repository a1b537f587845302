"""Tell each partition up to which time of day it has been handed all of the source's records. `debounce` goes by that.

Unlike expiry's watermark it takes uncommitted positions where this worker has them, so it is a moment behind at most.
"""

import asyncio
from collections.abc import Callable

from semel.engine.commit.committer import Offsets
from semel.engine.task import PartitionTask
from semel.layout import Layout
from semel.log import LATEST, Log, LogError
from semel.log.trouble import Trouble

_INTERVAL = 0.2
_MOST_MARKS = 64


class _Marks:
    """Times, each with the offsets that the records of that time lie below."""

    def __init__(self) -> None:
        self._marks: list[tuple[float, Offsets]] = []

    def add(self, time: float, ends: Offsets) -> None:
        self._marks = [*self._marks[:: 1 + (len(self._marks) >= _MOST_MARKS)], (time, ends)]

    def reached(self, positions: Offsets) -> float | None:
        """The latest that was not reached before."""
        for index, (time, ends) in reversed(list(enumerate(self._marks))):
            if all(positions.get(place, -1) >= end for place, end in ends.items()):
                del self._marks[: index + 1]
                return time
        return None


class ReadThrough:
    def __init__(self, log: Log, now: Callable[[], float], trouble: Trouble) -> None:
        self._log = log
        self._now = now
        self._trouble = trouble
        self._routed = _Marks()
        self._judged: dict[PartitionTask, _Marks] = {}

    async def run(self, tasks: Callable[[], list[PartitionTask]], layout: Callable[[], Layout]) -> None:
        while True:
            await asyncio.sleep(_INTERVAL)
            self._judged = {task: self._judged.get(task) or _Marks() for task in tasks()}
            try:
                if any(task.timers.overdue for task in self._judged):
                    await self._look(layout())
            except LogError as error:
                self._trouble.report(error)

    async def _look(self, layout: Layout) -> None:
        partitioned = layout.pipeline.partitioned
        if (time := self._now() if partitioned else await self._routed_through(layout)) is not None:
            intake = layout.source_places if partitioned else layout.lane_places
            places = {task: intake(task.number) for task in self._judged}
            ends = await self._log.offsets([place for some in places.values() for place in some], LATEST)
            for task, marks in self._judged.items():
                marks.add(time, {place: ends[place] for place in places[task]})
        for task, marks in self._judged.items():
            if (time := marks.reached(task.positions)) is not None:
                task.timers.read_through(time)

    async def _routed_through(self, layout: Layout) -> float | None:
        self._routed.add(self._now(), await self._log.offsets(layout.sources, LATEST))
        positions = {place: offset for task in self._judged for place, offset in task.positions.items()}
        if others := [place for place in layout.sources if place not in positions]:
            mirrored = await self._log.group_offsets(layout.group, others)
            positions |= {place: offset for place, (offset, ours) in mirrored.items() if ours}
        return self._routed.reached(positions)
