"""One partition's events in a call of a batch function: their claims, and what follows from how each has fared.

The call outlives any one partition's tasks. So an error here fails the partition and not the call, and once the
partition is lost nothing is staged.
"""

import asyncio
import math
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from semel.core import waits
from semel.core.signals import Hold, Reject, Skip, Unavailable, describe
from semel.engine import state
from semel.engine.event import Name, outside_a_call
from semel.engine.execute.bisection import Bisection
from semel.engine.execute.call import Call, Services
from semel.engine.execute.claims import Claims
from semel.engine.execute.outcomes import Outcomes
from semel.engine.schedule.job import GONE, QUEUED, Job
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.tasks import Tasks
from semel.ledger.formats import Claim
from semel.pipeline.functions import Miscounted
from semel.pipeline.stage import Stage


class Parts(NamedTuple):
    """What all of a step's shares in one partition work with."""

    stage: Stage
    scheduler: Scheduler
    outcomes: Outcomes
    services: Services
    tasks: Tasks
    claims: Claims | None  # for a keyed or unsafe step
    bisection: Bisection
    may_call: Callable[[], bool]
    #: Adds to a share what has come up behind its events in their lanes.
    top_up: Callable[["Share"], None]
    #: Is told of jobs that have waited out a call behind the ones ahead of them.
    kept_waiting: Callable[[list[Job]], None]


class _Member(Call):
    __slots__ = ("claim", "took", "unsure")
    claim: Claim | None
    unsure: bool  # an earlier attempt may have had its effect
    took: list[Job]

    @property
    def state(self) -> dict[str, Any]:
        raise outside_a_call("state")


class Share:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._tasks = parts.tasks
        self._calls: list[_Member] = []
        self._claiming: asyncio.Task[None] | None = None
        self._ended = asyncio.Event()
        self.jobs: list[Job] = []
        self.weight = 0
        #: A drain waits for this, and cancels it when the partition is lost.
        self.task = parts.tasks.start(self._last())

    def add(self, jobs: list[Job]) -> None:
        self.jobs += jobs
        self.weight += sum(job.weight for job in jobs)

    def top_up(self) -> None:
        with self._tasks.guard():
            if not self._tasks.draining:
                self._parts.top_up(self)

    def claim(self) -> asyncio.Task[None] | None:
        claims, name = self._parts.claims, self._parts.stage.name
        if claims is not None and self._parts.may_call():
            unclaimed = [job for job in self.jobs if job.entry is None or name not in job.entry.claims]
            self._claiming = self._tasks.start(claims.acquire_all(unclaimed))
        return self._claiming

    def begin(self) -> tuple[list[Call], float]:
        """Those that may still be called, and for how many seconds."""
        claiming, timeout = self._claiming, math.inf
        claimed = claiming is not None and not (claiming.cancel() or claiming.cancelled() or claiming.exception())
        with self._tasks.guard():
            if not self._tasks.ended:
                timeout = self._begin(claimed=claimed)
        return list(self._calls), timeout

    def settle(self, error: BaseException | None, size: int) -> asyncio.Task[None] | None:
        """`error` is what the call of `size` events raised. The slot is held until the task is done."""
        with self._tasks.guard():
            if self._calls and not self._tasks.ended and (commit := self._settle(error, size)):
                return self._tasks.start(commit)
        return None

    def threads_hang(self) -> None:
        self._parts.outcomes.threads_hang()

    def withdraw(self) -> None:
        self._decline(self.jobs)
        self.end()

    def end(self) -> None:
        self.jobs, self._calls = [], []
        self._ended.set()

    async def _last(self) -> None:
        await self._ended.wait()

    def _begin(self, *, claimed: bool) -> float:
        parts, declined = self._parts, list[Job]()
        claims, timeout, may_call = parts.claims, parts.stage.timeout, parts.may_call()
        for job in self.jobs:
            claim = job.entry.claims.get(parts.stage.name) if claims and claimed and job.entry else None
            unsure = claim is not None and not job.unused
            left = math.inf if claims is None else claims.left(claim, unsure=unsure) if claim else -math.inf
            if not may_call or job.stopped or (claims and left < claims.needed):
                declined.append(job)
                continue
            self._calls.append(call := _Member(job, parts.services))
            call.claim, call.unsure, timeout = claim, unsure, min(timeout, left)
            if claims and claim:
                claims.use(job, claim)
            call.took = [] if claims else parts.outcomes.take_values([job])
        self._decline(declined)
        return timeout

    def _decline(self, jobs: list[Job]) -> None:
        for job in jobs:
            if job.unused and self._parts.claims:
                self._parts.claims.release(job)
        if jobs:
            self._parts.scheduler.put_back(jobs, first=True)

    def _settle(self, error: BaseException | None, size: int) -> Coroutine[Any, Any, None] | None:
        parts, claims, outcomes = self._parts, self._parts.claims, self._parts.outcomes
        for call in self._calls:
            if call.took:
                outcomes.give_back(call.took, call.error)
            if claims and call.claim:
                claims.ended(call, call.claim, unsure=call.unsure)
        jobs = [call.job for call in self._calls]
        if isinstance(error, Unavailable):
            outcomes.unavailable(jobs, error)
        elif error is not None and size > 1 and self._may_divide(error):
            parts.bisection.limit(jobs, (size + 1) // 2)
            least = 0 if isinstance(error, Reject) else waits.back_off(1, 0)
            outcomes.divided(jobs, error)
            outcomes.put_off(jobs, describe(error), max(least, waits.probe_wait(error)))
        else:
            index = jobs[0].stage
            behind = [job.behind for job in jobs if job.behind and job.behind.stage == index]
            self._settle_each()
            parts.kept_waiting([job for job in behind if job.phase == QUEUED and job.stage == index])
            parts.bisection.forget(jobs)
            if error is not None and size == 1 and jobs[0].phase != GONE and not jobs[0].stopped:
                parts.bisection.limit(jobs, 1)
        if claims is None:
            return None
        claims.recorded()
        # The slot is held until then, so a crash leaves at most `concurrency` calls in doubt.
        return None if claims.in_bulk else parts.services.transaction.committed()

    def _may_divide(self, error: BaseException) -> bool:
        """Whether one event may be at fault, and the others may be called again to find out."""
        if isinstance(error, Miscounted | Skip | Hold):
            return False
        return self._parts.stage.kind != "unsafe" or state.nothing_happened(error)

    def _settle_each(self) -> None:
        outcomes, done, again, held_up = self._parts.outcomes, list[Call](), list[Job](), set[Name]()
        for call in self._calls:
            job = call.job
            if held_up and job.lane in held_up:
                again.append(job)
            elif call.error is None and call.self_contained:
                done.append(call)
            else:
                if call.error is None:
                    outcomes.done([*done, call])
                else:
                    outcomes.done(done)
                    outcomes.raised(job, call.error, call, unsure=call.unsure)
                done = []
                if job.phase != GONE:
                    held_up.add(job.lane)
        outcomes.done(done)
        if again:
            self._parts.scheduler.put_back(again, first=False)
