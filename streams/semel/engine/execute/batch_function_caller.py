"""Put a partition's events into the calls of a batch function.

A call holds several events of a lane only if the step is idempotent: when one of them does not get through, those
behind it have to be called again after it.
"""

import asyncio
from collections import deque
from collections.abc import Callable

from semel.engine import state
from semel.engine.execute.batcher import BatchCall, Batcher
from semel.engine.execute.bisection import Bisection
from semel.engine.execute.call import Services
from semel.engine.execute.caller import Caller
from semel.engine.execute.claims import Claims
from semel.engine.execute.doubts import Doubts
from semel.engine.execute.gate import Gate
from semel.engine.execute.outcomes import Outcomes
from semel.engine.execute.share import Parts, Share
from semel.engine.schedule.job import Job
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.tasks import Tasks

#: Jobs that wait for `verify` count as running, so no more than these are taken at a time.
_MOST_TO_VERIFY = 16


class BatchFunctionCaller(Caller):
    """`claiming` is for a keyed or unsafe step. `budget` gives the weight of events that the partition may hold."""

    def __init__(
        self,
        index: int,
        gate: Gate,
        scheduler: Scheduler,
        outcomes: Outcomes,
        services: Services,
        tasks: Tasks,
        batcher: Batcher,
        budget: Callable[[], int],
        claiming: tuple[Claims, Doubts] | None,
    ) -> None:
        super().__init__(index, gate, scheduler, outcomes, services, tasks)
        self._batcher = batcher
        self._budget = budget
        self._claims = claiming[0] if claiming else None
        self._doubts = claiming[1] if claiming else None
        self._whole_lanes = claiming is None and not self._stage.once_per
        self._bisection = Bisection()
        self._latest: tuple[BatchCall, Share] | None = None
        self._to_verify: deque[Job] = deque()
        self._kept_waiting: set[Job] = set()
        self._parts = Parts(
            *(self._stage, scheduler, outcomes, services, tasks, self._claims, self._bisection),
            may_call=lambda: self._may_call,
            top_up=self._top_up,
            kept_waiting=(lambda _: None) if self._whole_lanes else self._kept_waiting.update,
        )

    def stop(self) -> None:
        if self._latest is not None:
            call, share = self._latest
            call.withdraw(share)
        if self._claims is not None:
            self._claims.close()

    async def _next(self) -> None:
        call = await self._batcher.with_room(self._new_slot)
        self._add(call, self._scheduler.take_jobs(self._index, call.room, followers=self._whole_lanes))
        while self._to_verify:
            await super()._next()
        await asyncio.sleep(0)

    async def _start(self) -> bool:
        assert self._doubts is not None
        verify, job = self._doubts.verify, self._to_verify.popleft()

        async def ask() -> None:
            await verify(self._new_slot(self._deadlines, self._tasks), job)

        self._tasks.start(ask()).add_done_callback(lambda _: self._gate.leave())
        return True

    def _add(self, call: BatchCall, jobs: list[Job]) -> None:
        if purge := self._outcomes.purge():
            jobs = [job for job in jobs if not self._outcomes.discards(purge, job)]
        if self._doubts is not None:
            jobs = [job for job in jobs if not self._doubts.is_claimed(job) or self._may_repeat(job, self._doubts)]
        count, call.size = self._bisection.fitting(jobs, call.count, call.size)
        if rest := jobs[count:]:
            self._scheduler.put_back(rest, first=True)
            call.close()
        if jobs := jobs[:count]:
            if self._latest is None or self._latest[0] is not call:
                self._latest = call, call.join(Share(self._parts))
            share = self._latest[1]
            share.add(jobs)
            # Lingering would hold up the reader, or a busy lane, at every call.
            if share.weight >= self._budget() or not self._kept_waiting.isdisjoint(jobs):
                call.hurry()
        if self._scheduler.has_work(self._index):
            self._kept_waiting.difference_update(jobs)
        else:
            self._kept_waiting.clear()
        call.add(len(jobs))

    def _may_repeat(self, job: Job, doubts: Doubts) -> bool:
        if not (job.entry and state.is_verifying(job.entry, self._stage.name)):
            return doubts.may_repeat(job)
        if len(self._to_verify) < _MOST_TO_VERIFY:
            self._to_verify.append(job)
        else:
            self._scheduler.put_back([job], first=False)
        return False

    def _top_up(self, share: Share) -> None:
        if self._whole_lanes and self._latest is not None and self._latest[1] is share:
            call, more = self._latest[0], list[Job]()
            for job in {job.lane: job for job in share.jobs}.values():
                if job.behind is not None and not job.stopped:
                    self._scheduler.add_followers(job, more, call.room)
            if more:
                self._add(call, more)
