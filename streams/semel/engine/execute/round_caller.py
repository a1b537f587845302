"""Put a partition's events into a batch function's rounds, and act on how each has fared.

A round holds several events of a lane only if the step is idempotent: when one of them does not get through, those
behind it have to be called again after it.
"""

import asyncio
import math
from collections import deque
from collections.abc import Coroutine
from typing import Any

from semel.core import waits
from semel.core.signals import Hold, Reject, Skip, Unavailable, describe
from semel.engine import state
from semel.engine.event import Name, outside_a_call
from semel.engine.execute.call import Call, Services
from semel.engine.execute.caller import Caller
from semel.engine.execute.claims import Claims
from semel.engine.execute.doubts import Doubts
from semel.engine.execute.gate import Gate
from semel.engine.execute.outcomes import Outcomes
from semel.engine.execute.rounds import Round, Rounds
from semel.engine.execute.slots import Slot
from semel.engine.schedule.job import GONE, QUEUED, Job
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.tasks import Tasks
from semel.ledger.formats import Claim
from semel.pipeline.functions import Miscounted

_MOST_LIMITS = 1 << 16


class _Member(Call):
    __slots__ = ("claim", "took", "unsure")
    claim: Claim | None
    unsure: bool  # an earlier attempt may have had its effect
    took: list[Job]

    @property
    def state(self) -> dict[str, Any]:
        raise outside_a_call("state")


class RoundCaller(Caller):
    """`claiming` is for a keyed or unsafe step. `budget` is the weight of events that the partition may hold."""

    def __init__(
        self,
        index: int,
        gate: Gate,
        scheduler: Scheduler,
        outcomes: Outcomes,
        services: Services,
        tasks: Tasks,
        rounds: Rounds,
        budget: int,
        claiming: tuple[Claims, Doubts] | None,
    ) -> None:
        super().__init__(index, gate, scheduler, outcomes, services, tasks)
        self._rounds = rounds
        self._budget = budget
        self._claims = claiming[0] if claiming else None
        self._doubts = claiming[1] if claiming else None
        self._whole_lanes = claiming is None and not self._stage.once_per
        self._share: _Share | None = None  # in the latest round that it has joined
        self._to_verify: deque[Job] = deque()
        #: By id, the largest round for an event that has been in one that failed as a whole.
        self._limits: dict[bytes, int] = {}
        #: Jobs that have waited out a round behind the one ahead of them.
        self._kept_waiting: set[Job] = set()

    def stop(self) -> None:
        if self._share is not None and self._share.round.filling:
            self._share.withdraw()
        if self._claims is not None:
            self._claims.close()

    async def _next(self) -> None:
        round = await self._rounds.with_room()
        self._add(round, self._scheduler.take_jobs(self._index, round.room, followers=self._whole_lanes))
        while self._to_verify:
            await super()._next()
        await asyncio.sleep(0)

    async def _start(self) -> bool:
        assert self._doubts is not None
        verify, job = self._doubts.verify, self._to_verify.popleft()

        async def ask() -> None:
            await verify(Slot(self._deadlines, self._tasks), job)

        self._tasks.start(ask()).add_done_callback(lambda _: self._gate.leave())
        return True

    def _add(self, round: Round, jobs: list[Job]) -> None:
        if purge := self._outcomes.purge():
            jobs = [job for job in jobs if not self._outcomes.discards(purge, job)]
        if self._doubts is not None:
            jobs = [job for job in jobs if not self._doubts.is_claimed(job) or self._may_repeat(job, self._doubts)]
        if self._limits:
            self._keep_to_limits(round, jobs)
        if jobs:
            if self._share is None or self._share.round is not round:
                self._share = _Share(self, round)
            self._share.jobs += jobs
            self._share.weight += sum(job.weight for job in jobs)
            # Lingering would hold up a busy lane, or the reader, at every round.
            if self._share.weight >= self._budget or not self._kept_waiting.isdisjoint(jobs):
                round.hurry()
        if self._scheduler.has_work(self._index):
            self._kept_waiting.difference_update(jobs)
        else:
            self._kept_waiting.clear()
        round.add(len(jobs))

    def _may_repeat(self, job: Job, doubts: Doubts) -> bool:
        if job.entry and job.entry.verifications:
            self._to_verify.append(job)
            return False
        return doubts.may_repeat(job)

    def _keep_to_limits(self, round: Round, jobs: list[Job]) -> None:
        for index, job in enumerate(jobs):
            if round.count + index >= (size := min(round.size, self._limits.get(job.id, round.size))):
                self._scheduler.put_back(jobs[index:], first=True)
                del jobs[index:]
                round.close()
                return
            round.size = size

    def _top_up(self, share: "_Share") -> None:
        if self._whole_lanes and (room := share.round.room):
            more: list[Job] = []
            for job in {job.lane: job for job in share.jobs}.values():
                if job.behind is not None and not job.stopped:
                    self._scheduler.add_followers(job, more, room)
            if more:
                self._add(share.round, more)

    def _claim(self, jobs: list[Job]) -> Coroutine[Any, Any, None] | None:
        if self._claims is None or self._doubts is None or not self._may_call:
            return None
        return self._claims.acquire_all([job for job in jobs if not self._doubts.is_claimed(job)])

    def _begin(self, jobs: list[Job], *, claimed: bool) -> tuple[list[_Member], float]:
        calls, declined, timeout, may_call = list[_Member](), list[Job](), self._stage.timeout, self._may_call
        claims = self._claims
        for job in jobs:
            claim = job.entry.claims.get(self._stage.name) if claims and claimed and job.entry else None
            unsure = claim is not None and not job.unused
            left = math.inf if claims is None else claims.left(claim, unsure=unsure) if claim else -math.inf
            if not may_call or job.stopped or (claims and left < claims.needed):
                declined.append(job)
                continue
            calls.append(call := _Member(job, self._services))
            call.claim, call.unsure, timeout = claim, unsure, min(timeout, left)
            if claims and claim:
                claims.use(job, claim)
            call.took = [] if claims else self._outcomes.take_values([job])
        self._decline(declined)
        return calls, timeout

    def _decline(self, jobs: list[Job]) -> None:
        for job in jobs:
            if job.unused and self._claims:
                self._claims.release(job)
        if jobs:
            self._scheduler.put_back(jobs, first=True)

    def _settle(self, calls: list[_Member], error: BaseException | None, size: int) -> Coroutine[Any, Any, None] | None:
        claims = self._claims
        for call in calls:
            if call.took:
                self._outcomes.give_back(call.took, call.error)
            if claims and call.claim and call.error is None:
                claims.succeeded(call, call.claim)
            elif claims and call.claim and call.error and state.nothing_happened(call.error) and not call.unsure:
                claims.nothing_happened(call.job, call.claim, refused=isinstance(call.error, Reject))
        jobs = [call.job for call in calls]
        if isinstance(error, Unavailable):
            self._outcomes.unavailable(jobs, error)
        elif error is not None and size > 1 and self._may_divide(error):
            self._limit(jobs, size // 2 + size % 2)
            least = 0 if isinstance(error, Reject) else waits.back_off(1, 0)
            self._outcomes.put_off(jobs, describe(error), max(least, waits.probe_wait(error)))
        else:
            self._settle_each(calls, alone=error is not None and size == 1)
        if claims is None:
            return None
        claims.recorded()
        # The slot is held until then, so a crash leaves at most `concurrency` rounds in doubt.
        return None if claims.in_bulk else self._services.transaction.committed()

    def _may_divide(self, error: BaseException) -> bool:
        """Whether one event may be at fault, and the others may be called again to find out."""
        if isinstance(error, Miscounted | Skip | Hold):
            return False
        return self._stage.kind != "unsafe" or state.nothing_happened(error)

    def _limit(self, jobs: list[Job], size: int) -> None:
        if len(self._limits) > _MOST_LIMITS:
            self._limits.clear()
        self._limits |= dict.fromkeys((job.id for job in jobs), size)

    def _settle_each(self, calls: list[_Member], *, alone: bool) -> None:
        outcomes, done, again, held_up = self._outcomes, list[Call](), list[Job](), set[Name]()
        behind = [] if self._whole_lanes else [job for call in calls if (job := call.job.behind)]
        behind = [job for job in behind if job.stage == self._index]
        for call in calls:
            job = call.job
            if self._limits:
                self._limits.pop(job.id, None)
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
                    if alone and not job.stopped:
                        self._limit([job], 1)
        outcomes.done(done)
        if again:
            self._scheduler.put_back(again, first=False)
        self._kept_waiting.update(job for job in behind if job.phase == QUEUED and job.stage == self._index)


class _Share:
    """A round outlives any one partition's tasks, so this is what stands between the two."""

    def __init__(self, caller: RoundCaller, round: Round) -> None:
        self._caller = caller
        self._tasks = caller._tasks
        self._calls: list[_Member] = []
        self._claiming: asyncio.Future[None] | None = None
        self._ended = asyncio.Event()
        self.round = round
        self.jobs: list[Job] = []
        self.weight = 0
        round.shares.append(self)
        self._tasks.start(self._last()).add_done_callback(lambda _: round.drop(self))

    def withdraw(self) -> None:
        self.round.count -= len(self.jobs)
        self.round.drop(self)
        self._caller._decline(self.jobs)
        self.end()

    def top_up(self) -> None:
        with self._tasks.guard():
            if not self._tasks.draining:
                self._caller._top_up(self)

    def claim(self) -> asyncio.Future[None] | None:
        with self._tasks.guard():
            self._claiming = self._started(self._caller._claim(self.jobs))
        return self._claiming

    def begin(self) -> tuple[list[Call], float]:
        claiming, timeout = self._claiming, math.inf
        claimed = (
            claiming is not None and not claiming.cancel() and not claiming.cancelled() and not claiming.exception()
        )
        with self._tasks.guard():
            if not self._tasks.ended:
                self._calls, timeout = self._caller._begin(self.jobs, claimed=claimed)
        return list(self._calls), timeout

    def settle(self, error: BaseException | None, size: int) -> asyncio.Future[None] | None:
        with self._tasks.guard():
            if self._calls and not self._tasks.ended:
                return self._started(self._caller._settle(self._calls, error, size))
        return None

    def hung(self) -> None:
        self._caller._outcomes.threads_hang()

    def end(self) -> None:
        self.jobs, self._calls = [], []
        self._ended.set()

    def _started(self, work: Coroutine[Any, Any, None] | None) -> asyncio.Future[None] | None:
        return None if work is None else self._tasks.start(work)

    async def _last(self) -> None:
        """A drain waits for this."""
        await self._ended.wait()
