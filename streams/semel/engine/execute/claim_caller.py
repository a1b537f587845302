"""Call a keyed or unsafe step, each time under a claim that Kafka has committed."""

from contextlib import nullcontext

from semel.engine import state
from semel.engine.execute.call import Call, Services
from semel.engine.execute.claims import Claims
from semel.engine.execute.doubts import Doubts
from semel.engine.execute.event_caller import EventCaller
from semel.engine.execute.gate import Gate
from semel.engine.execute.outcomes import Outcomes
from semel.engine.execute.slots import Slot
from semel.engine.schedule.job import Job
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.tasks import Tasks
from semel.ledger.formats import Claim

#: A slot that moves to another partition loses about two commits, so it stays for this many, or these seconds at most.
_COMMITS_A_TURN, _LONGEST_TURN = 12, 4.0
_ALONE = nullcontext()


class ClaimCaller(EventCaller):
    def __init__(
        self,
        index: int,
        gate: Gate,
        scheduler: Scheduler,
        outcomes: Outcomes,
        services: Services,
        tasks: Tasks,
        claims: Claims,
        doubts: Doubts,
    ) -> None:
        super().__init__(index, gate, scheduler, outcomes, services, tasks)
        self._claims = claims
        self._doubts = doubts
        self._transaction = services.transaction
        self._call_takes = 0.0  # the latest, in seconds

    def stop(self) -> None:
        self._claims.close()

    @property
    def _turn(self) -> float:
        commits = 0 if self._claims.in_bulk else _COMMITS_A_TURN * self._transaction.cohort.took
        return max(super()._turn, min(commits, _LONGEST_TURN))

    async def _call(self, slot: Slot, job: Job, started: float) -> float:
        claims = self._claims
        if not self._doubts.is_claimed(job):
            claim = await claims.acquire(job, self._scheduler.queues[self._index])
            slot.suspended |= not claims.in_bulk
            if self._may_call and (left := claims.left(claim, unsure=False)) >= claims.needed:
                return await self._make(slot, job, claim, left, unsure=False)
            self._decline(job)
        else:
            await self._found_claimed(slot, job)
        slot.suspended = True
        return self._loop.time()

    def _decline(self, job: Job) -> None:
        if job.unused:
            self._claims.release(job)
        super()._decline(job)

    async def _found_claimed(self, slot: Slot, job: Job) -> None:
        assert job.entry is not None
        if state.is_verifying(job.entry, self._stage.name):
            await self._doubts.verify(slot, job)
        elif not self._doubts.may_repeat(job):
            pass
        elif self._may_call:
            claim = job.entry.claims[self._stage.name]
            await self._make(slot, job, claim, self._claims.left(claim, unsure=True), unsure=True)
        else:
            self._decline(job)

    async def _make(self, slot: Slot, job: Job, claim: Claim, left: float, *, unsure: bool) -> float:
        stage, claims, call, started = self._stage, self._claims, Call(job, self._services), self._loop.time()
        claims.use(job, claim)
        with _ALONE if claims.in_bulk else self._transaction.cohort.calling(self._call_takes):
            call.result, call.error = await slot.attempt(stage.step.run, call, started, min(stage.timeout, left))
        claims.ended(call, claim, unsure=unsure)
        now = self._ended(slot, call, started, unsure=unsure)
        if not claims.in_bulk:
            self._call_takes = now - started
            self._settle()  # so that the slot's next claim cannot be committed before this outcome
        return now

    def _settle(self) -> None:
        super()._settle()
        self._claims.recorded()

    async def _finish(self) -> None:
        # The slot is held until now, so a crash leaves at most `concurrency` calls in doubt.
        if not self._claims.in_bulk:
            await self._transaction.committed()
