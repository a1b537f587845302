"""Let a repair's events in no faster than its rate, and so few at a time that live ones find the steps free."""

import asyncio
import math
from collections.abc import Callable, Sequence

from semel.engine.event import Name
from semel.engine.execute.gate import Gate
from semel.engine.schedule.job import GONE, QUEUED, RUNNING, Job
from semel.ledger.repairs import RUN
from semel.log import CHUNK
from semel.waiting import set_within

GLANCE = 0.05
#: While live events need the slots, a repair waits this long each time. It still gets on, as its lanes are out of date.
_GIVE_WAY = 0.25


class Pace:
    """`used` are the gates of the steps that the repair reruns. `slowed` is told of jobs that have come to a halt."""

    def __init__(
        self, gates: Sequence[Gate], used: Sequence[Gate], rate: float | None, slowed: Callable[[list[Job]], None]
    ) -> None:
        self._gates = gates
        self._used = used
        self._rate = rate
        self._slowed = slowed
        self._loop = asyncio.get_running_loop()
        self._due = self._loop.time()
        sizes = [_size(gate) for gate in used]
        #: The most events to let in at once. Up to `RUN` they are of one lane.
        self.size = max(RUN, min(*sizes, CHUNK, math.ceil((rate or 10 * CHUNK) / 10)))
        self.in_batches = min(sizes, default=CHUNK) > 1
        narrowest = min(used, key=lambda gate: gate.spare_slots, default=None)
        self._slots = narrowest.spare if narrowest else asyncio.Semaphore()
        self._moving: dict[Name | None, asyncio.Task[None]] = {}
        self._ends: dict[bytes, asyncio.Event] = {}

    @property
    def paused(self) -> bool:
        return any(gate.paused for gate in self._used)

    async def wait(self, events: int) -> None:
        """For the rate alone."""
        if self._rate:
            self._due = max(self._due, self._loop.time() - GLANCE) + events / self._rate
            await asyncio.sleep(self._due - self._loop.time())

    async def outlast_halts(self) -> None:
        """Pauses and outages of the steps."""
        while not all(gate.working for gate in self._used):
            await asyncio.sleep(4 * GLANCE)

    async def let_in(self, lane: Name, admit: Callable[[], list[Job]]) -> None:
        """Call `admit` once the lane's last jobs are through, and the steps have a slot to spare."""
        turn = None if self.in_batches else lane
        while earlier := self._moving.get(turn):
            await asyncio.wait([earlier])
        self._moving[turn] = task = asyncio.create_task(
            self._see_through(admit, admitted := self._loop.create_future())
        )
        task.add_done_callback(lambda _: self._moving.pop(turn))
        try:
            await asyncio.wait([admitted, task], return_when=asyncio.FIRST_COMPLETED)
        finally:
            if not admitted.done():
                task.cancel()
        if not admitted.done():
            task.result()

    def ended(self, id: bytes) -> None:
        if end := self._ends.get(id):
            end.set()

    def close(self) -> None:
        for task in self._moving.values():
            task.cancel()

    async def _see_through(self, admit: Callable[[], list[Job]], admitted: asyncio.Future[None]) -> None:
        await self.outlast_halts()
        async with self._slots:
            limit = self._loop.time() + _GIVE_WAY
            while any(gate.crowded for gate in self._used) and self._loop.time() < limit:
                await asyncio.sleep(GLANCE / 5)
            jobs = admit()
            admitted.set_result(None)
            while moving := next((job for job in reversed(jobs) if self._is_moving(job)), None):
                try:
                    await set_within(self._ends.setdefault(moving.id, asyncio.Event()), GLANCE)
                finally:
                    del self._ends[moving.id]
        if left := [job for job in jobs if job.entry and job.entry.error]:
            self._slowed(left)

    def _is_moving(self, job: Job) -> bool:
        """Whether its lane uses a step, or is about to."""
        return job.phase != GONE and any(
            each.phase == RUNNING or (each.phase == QUEUED and self._gates[each.stage].working) for each in job.line
        )


def _size(gate: Gate) -> int:
    stage = gate.stage
    most = CHUNK if stage.batched else stage.batch_size
    return min(most, math.ceil(stage.rate / 10)) if stage.rate else most
