"""A partition's repairs: start and cancel them, store their states, and drop what they no longer need."""

import asyncio
import logging
from collections.abc import Sequence
from functools import partial

from semel.core.commands import Command
from semel.core.errors import SemelError
from semel.core.repairs import ITEMS_LAST
from semel.engine.decode.batch import Batch
from semel.engine.repair.task import Parts, RepairTask
from semel.engine.schedule.job import Job
from semel.engine.schedule.scheduler import Scheduler
from semel.ledger.formats import REPAIR, Entry
from semel.ledger.repairs import STATES_LAST, RepairState
from semel.log import EARLIEST

logger = logging.getLogger("semel")

_GLANCE, _CHORES = 30.0, 3600.0


class Repairs:
    def __init__(self, parts: Parts, scheduler: Scheduler) -> None:
        self._parts = parts
        self._scheduler = scheduler
        self._ledger = parts.ledger
        self._under_way: dict[str, RepairTask] = {}
        self._stored: dict[str, bytes] = {}
        self._running: dict[str, asyncio.Task[None]] | None = None
        scheduler.on_rerun_end = self._ended
        for state in self._states():
            if state.ended is None:
                self._stored[state.id] = state.encode()
                self._add(state)

    @property
    def idle(self) -> bool:
        return all(task.idle for task in self._under_way.values())

    def start(self, command: Command) -> None:
        state = RepairState.of(command) if command.repair else None
        if state and state.id not in self._under_way and self._ledger.get(state.key) is None:
            self._add(state)

    def cancel(self, command: Command) -> None:
        if (task := self._under_way.get(command.cancels or "")) and task.cancel(command.by):
            task.note("cancel", by=command.by, reason=command.reason)
            self._take_up(task)

    def save(self) -> None:
        """Stage the states that have changed, for a commit."""
        for id, task in self._under_way.items():
            if (data := task.state.encode()) != self._stored.get(id):
                self._ledger.put(task.state.key, data)
                self._stored[id] = data

    async def run(self) -> None:
        self._running = {}
        try:
            for task in self._under_way.values():
                self._take_up(task)
            time, due = asyncio.get_running_loop().time, 0.0
            while True:  # soon after a takeover too, since an owner may not last an hour
                await asyncio.sleep(_GLANCE)
                if time() >= due:
                    due = time() + _CHORES
                    await self._tidy()
        finally:
            running, self._running = self._running, None
            for each in running.values():
                each.cancel()

    def _add(self, state: RepairState) -> None:
        self._under_way[state.id] = task = RepairTask(self._parts, state, self._under_way.values())
        self._scheduler.on_pass = self._passed
        self._take_up(task)

    def _take_up(self, task: RepairTask) -> None:
        state = task.state
        if state.cancelled_by:
            needed = {step for steps in state.repair.follow.values() for step in steps}
            self._scheduler.called_off.update((state.id, step) for step in state.repair.steps if step not in needed)
        if self._running is not None and not self._parts.tasks.draining:
            if before := self._running.get(state.id):
                before.cancel()  # at once, or it could end the repair first
            self._running[state.id] = self._parts.tasks.watch(self._see_to(task, before))

    async def _see_to(self, task: RepairTask, before: asyncio.Task[None] | None) -> None:
        if before is not None:
            await asyncio.wait([before])
        await task.run()
        state = task.state
        state.ended = self._parts.transaction.now()
        task.note("repair_ended", action=state.repair.kind, error=state.error)
        self.save()
        if self._ledger.erased:  # its earlier states may name an erased lane
            self._parts.transaction.on_commit(partial(self._scrub, state.key))
        del self._under_way[state.id], self._stored[state.id]
        if self._running is not None:
            del self._running[state.id]
        if not self._under_way:
            self._scheduler.on_pass = None

    def _scrub(self, cause: bytes) -> None:
        self._ledger.scrub_for(cause)
        self._parts.transaction.wanted.set()

    def _passed(self, index: int, jobs: Sequence[Job], batches: Sequence[Batch]) -> None:
        for task in self._under_way.values():
            task.followers.passed(index, jobs, batches)

    def _ended(self, entry: Entry, outcome: str) -> None:
        if entry.rerun and (task := self._under_way.get(entry.rerun.repair)):
            task.ended(entry, outcome)

    def _states(self) -> list[RepairState]:
        return [RepairState.decode(data) for some in self._ledger.scan(REPAIR, 64) for data in some]

    async def _tidy(self) -> None:
        log, place, now = self._parts.log, self._parts.place, self._parts.transaction.now()
        for state in self._states():
            if state.ended is not None and state.ended < now - STATES_LAST:
                self._ledger.put(state.key, None)
                self._parts.transaction.wanted.set()
        try:
            if await log.topics([place.topic]):
                first, old = [
                    (await log.offsets([place], at))[place] for at in (EARLIEST, int((now - ITEMS_LAST) * 1000))
                ]
                states = [*self._states(), *(task.state for task in self._under_way.values())]
                if (end := min([old, *(each.position for each in states if not each.through)])) > first:
                    await log.purge({place: end})
        except SemelError as error:  # a worker that may not see the topic has never had a repair
            logger.debug("%s was not purged: %s", place, error)
