"""Call a keyed or unsafe step, each time under a claim that Kafka has committed, and settle claims that are found."""

from semel.core import waits
from semel.core.signals import Reject, Unavailable, describe, outage_behind
from semel.engine import state
from semel.engine.execute.call import Call, Services
from semel.engine.execute.claims import Claims
from semel.engine.execute.event_caller import EventCaller
from semel.engine.execute.gate import Gate
from semel.engine.execute.outcomes import Outcomes
from semel.engine.execute.slots import Slot
from semel.engine.outages import SLOWEST_PROBE, Outages, Wait
from semel.engine.schedule.job import Job
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.state import Input
from semel.engine.tasks import Tasks
from semel.ledger.formats import Claim
from semel.pipeline.functions import thread_of

#: How long a new owner waits for the former one to report on its claims, before they are in doubt.
GRACE = 5.0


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
        outages: Outages,
    ) -> None:
        super().__init__(index, gate, scheduler, outcomes, services, tasks)
        self._claims = claims
        self._outages = outages
        self._transaction = services.transaction
        self._now = services.transaction.now
        self._grace_ends = self._now() + GRACE

    def stop(self) -> None:
        self._claims.close()

    async def _call(self, slot: Slot, job: Job, started: float) -> float:
        claims, entry = self._claims, job.entry
        if entry is None or job.unused or self._stage.name not in entry.claims:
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
        entry, claims, doubt = self._scheduler.lanes.entry(job), self._claims, self._outcomes.doubt
        claim = entry.claims[self._stage.name]
        if entry.verifications:
            await self._verify(slot, job)
        elif not claims.keyed and self._now() < self._grace_ends:
            entry.not_before = self._grace_ends
            self._scheduler.put_back([job], first=False)
        elif not claims.keyed:
            doubt(job, entry.error or "its worker stopped between the claim and the record of the outcome")
        elif (left := claims.left(claim, unsure=True)) < claims.needed:
            doubt(job, "the outcome of an earlier attempt is unknown, and the receiver's window has run out")
        elif self._may_call:
            await self._make(slot, job, claim, left, unsure=True)
        else:
            self._decline(job)

    async def _make(self, slot: Slot, job: Job, claim: Claim, left: float, *, unsure: bool) -> float:
        stage, claims, call, started = self._stage, self._claims, Call(job, self._services), self._loop.time()
        claims.use(job, claim)
        call.result, call.error = await slot.attempt(stage.step.run, call, started, min(stage.timeout, left))
        if call.error is None:
            claims.succeeded(call, claim)
        elif state.nothing_happened(call.error) and not unsure:
            claims.nothing_happened(job, claim, refused=isinstance(call.error, Reject))
        now = self._ended(slot, call, started, unsure=unsure)
        if not claims.in_bulk:
            self._settle()  # so that the slot's next claim cannot be committed before this outcome
        return now

    def _settle(self) -> None:
        super()._settle()
        self._claims.recorded()

    async def _finish(self) -> None:
        # The slot is held until now, so a crash leaves at most `concurrency` calls in doubt.
        if not self._claims.in_bulk:
            await self._transaction.committed()

    async def _verify(self, slot: Slot, job: Job) -> None:
        scheduler, stage, call = self._scheduler, self._stage, Call(job, self._services)
        call.result = call.error = None
        if thread_of(stage.step, call):
            call.error = TimeoutError("the call's thread is still running")
        elif stage.verify is not None:
            call.result, error = await slot.attempt(stage.verify.run, call, self._loop.time(), stage.timeout)
            call.error = outage_behind(error) or error
        call.services = None
        entry, outage = scheduler.lanes.entry(job), Wait("verify", stage.name)
        wait = waits.probe_wait(call.error) if call.error else 0
        if isinstance(call.error, Unavailable):
            self._outages.probed(outage, describe(call.error), wait)
            entry.not_before = self._now() + max(wait, SLOWEST_PROBE)
            scheduler.put_back([job], first=False)
            return
        self._outages.end(outage)
        if call.error is not None and entry.verifications > 1:
            entry.verifications -= 1
            entry.not_before = self._now() + max(wait, waits.back_off(stage.attempts - entry.verifications, 0))
            scheduler.put_back([job], first=False)
        elif call.result is None:
            answer = f"raised {describe(call.error)}" if call.error else "cannot tell"
            scheduler.stop(job, Input.DOUBT, f"{entry.error}; verify {answer}")
        else:
            state.verified(entry, stage.name)
            self._answered(job, call)

    def _answered(self, job: Job, call: Call) -> None:
        if call.result is not False:
            call.result = None if call.result is True else call.result
            self._outcomes.done([call], "verify found it done")
        elif job.attempt < self._stage.attempts:
            self._outcomes.retry(job, "verify found it not done", 0)
        else:
            self._scheduler.stop(job, Input.FAIL, "verify found it not done, and no attempt is left")
