"""Start a step's calls in one partition, whenever it has work and its gate lets one in."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

from semel.engine.execute.call import Services
from semel.engine.execute.gate import Gate
from semel.engine.execute.outcomes import Outcomes
from semel.engine.execute.slots import Deadlines, Slot
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.tasks import Tasks


class Caller(ABC):
    def __init__(
        self, index: int, gate: Gate, scheduler: Scheduler, outcomes: Outcomes, services: Services, tasks: Tasks
    ) -> None:
        self._index = index
        self._gate = gate
        self._stage = gate.stage
        self._scheduler = scheduler
        self._outcomes = outcomes
        self._services = services
        self._tasks = tasks
        self._deadlines = Deadlines()
        self._new_slot: Callable[[Deadlines, Tasks], Slot] = Slot
        if services.tracer is not None:
            from semel.engine.execute.traced_slot import TracedSlot

            self._new_slot = partial(TracedSlot, services.tracer, gate.stage)
        self._loop = asyncio.get_running_loop()
        self._entering = False

    async def run(self) -> None:
        scheduler, queued = self._scheduler, self._scheduler.queued[self._index]
        with self._outcomes.following_outages():
            while True:
                while not scheduler.has_work(self._index):
                    queued.clear()
                    await queued.wait()
                await self._next()

    def stop(self) -> None:  # noqa: B027
        """No further call will start."""

    async def _next(self) -> None:
        self._entering = True
        await self._gate.enter()
        self._entering = False
        if not await self._start():
            self._gate.leave()
            await asyncio.sleep(0)

    @abstractmethod
    async def _start(self) -> bool:
        """Start something in the slot that was taken, which leaves the gate at its end. False if there was nothing."""

    @property
    def _may_call(self) -> bool:
        """Asked at the last moment: the process may have been frozen since it passed the gate."""
        return self._gate.permitted and not self._tasks.draining
