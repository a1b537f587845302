"""Call a keyed or unsafe step, each time under a claim that Kafka has committed.

A claim stays in the event's entry for as long as its call may have had an effect that is not recorded. Whoever
finds one there, on any worker, knows that much: a keyed step is called again with the same key while the
receiver still remembers it, and anything else is in doubt.
"""

import uuid

from semel.core import transitions
from semel.core.signals import Reject, Unavailable
from semel.engine.execute import renewal
from semel.engine.execute.call import Call, describe
from semel.engine.execute.caller import Caller
from semel.engine.execute.gate import Gate
from semel.engine.execute.known_calls import Knowledge, Known
from semel.engine.outages import SLOWEST_PROBE, Wait
from semel.engine.schedule import once
from semel.engine.schedule.job import Job
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.scope import Scope
from semel.ledger.formats import Claim
from semel.pipeline.functions import Function

#: How much longer than its call's timeout an unsafe claim lasts. It has to be committed in this time.
SLACK = 5.0
#: How long a new owner waits for the former one to report on its claims, before they are in doubt.
GRACE = 5.0


class ClaimCaller(Caller):
    def __init__(self, scope: Scope, lanes: Scheduler, gate: Gate, index: int, knowledge: Knowledge) -> None:
        super().__init__(scope, lanes, gate, index)
        self._knowledge = knowledge
        stage, window = self._stage, self._stage.window
        self._keyed = window is not None
        self._life = stage.timeout + SLACK if window is None else window
        self._needed = stage.timeout if window is None else min(stage.timeout, window / 2)
        self._grace_ends = scope.now() + GRACE

    async def _call(self, jobs: list[Job], started: float) -> None:
        [job] = jobs
        entry = self._lanes.entry(job)
        earlier = entry.claims.get(self._stage.name)
        if earlier is None:
            await self._first(job, started)
        elif entry.verifications:
            await self._verify(job)
        elif not self._keyed and self._scope.now() < self._grace_ends:
            entry.not_before = self._grace_ends
            self._lanes.put_back(jobs, first=False)
        elif not self._keyed:
            self._doubt(job, entry.error or "its worker stopped between the claim and the record of the outcome")
        elif self._left(earlier, unsure=True) < self._needed:
            self._doubt(job, "the outcome of an earlier attempt is unknown, and the receiver's window has run out")
        elif self._may_call:
            await self._make(job, earlier, started, unsure=True)
        else:
            self._lanes.put_back(jobs, first=True)

    async def _first(self, job: Job, started: float) -> None:
        scope, name = self._scope, self._stage.name
        claim = Claim(uuid.uuid4().hex, self._time(unsure=False) + self._life)
        entry = self._lanes.entry(job)
        if self._keyed:
            renewal.renew(scope, self._stage, entry)
        if self._stage.once_per:
            once.take(scope, job.once, job)
        entry.status, entry.claims[name] = "processing", claim
        self._knowledge[claim.token] = Known(job.id, name, None)
        await scope.outbox.committed()
        if self._may_call and self._left(claim, unsure=False) >= self._needed:
            await self._make(job, claim, started, unsure=False)
        else:
            del self._lanes.entry(job).claims[name]
            self._lanes.put_back([job], first=True)
            await self._recorded(claim)

    async def _make(self, job: Job, claim: Claim, started: float, *, unsure: bool) -> None:
        stage = self._stage
        self._knowledge.pop(claim.token, None)
        call = Call(self._scope, stage, job)
        await call.make(stage.step, min(stage.timeout, self._left(claim, unsure=unsure)))
        if call.error is None or (transitions.nothing_happened(call.error) and not unsure):
            self._knowledge[claim.token] = Known(job.id, stage.name, None if call.error else call)
            entry = self._lanes.entry(job)
            del entry.claims[stage.name]
            if call.error is not None:
                once.give_back(self._scope, stage, job)
            if self._keyed and isinstance(call.error, Reject):
                renewal.refused(self._scope, stage, entry)
        self._settle(job, call, started, unsure=unsure)
        await self._recorded(claim)

    def _again(self, job: Job, cause: str, wait: float) -> None:
        claim = self._lanes.entry(job).claims.get(self._stage.name)
        if claim and self._stage.verify is None and wait > self._left(claim, unsure=True):
            self._doubt(job, f"{cause}; by the next attempt the receiver's window has run out")
        else:
            super()._again(job, cause, wait)

    def _pass(self, job: Job) -> None:
        if job.entry and renewal.restore(job.entry):
            self._lanes.entry(job).done.setdefault(self._stage.name, None)
            self._scope.start(self._pass_once_committed(job))
        else:
            super()._pass(job)

    async def _pass_once_committed(self, job: Job) -> None:
        await self._scope.outbox.committed()
        self._lanes.passed([job])

    async def _recorded(self, claim: Claim) -> None:
        # The step's slot is held until now, so a crash leaves at most `concurrency` calls in doubt.
        await self._scope.outbox.committed()
        self._knowledge.pop(claim.token, None)

    def _left(self, claim: Claim, *, unsure: bool) -> float:
        return claim.deadline - self._time(unsure=unsure)

    def _time(self, *, unsure: bool) -> float:
        """A window opens by the earliest clock. Once a call may have had its effect, it closes by the latest."""
        clock = self._scope.clock
        if not self._keyed:
            return clock.now()
        return clock.latest() if unsure else clock.earliest()

    def _doubt(self, job: Job, cause: str) -> None:
        lanes, stage = self._lanes, self._stage
        entry = lanes.entry(job)
        if self._keyed and renewal.is_renewed(entry):  # nobody could work this key out
            cause = f"under the idempotency key {job.idempotency_key}: {cause}"
        # Until then the call may still be on its way, so "nothing happened" would prove nothing.
        entry.not_before = self._scope.now() + stage.timeout if self._keyed else entry.claims[stage.name].deadline
        if stage.verify is None:
            lanes.stick(job, "in_doubt", cause)
        else:
            lanes.mark(job, "in_doubt", cause).verifications = stage.attempts
            lanes.put_back([job], first=False)

    async def _verify(self, job: Job) -> None:
        scope, lanes, stage = self._scope, self._lanes, self._stage
        call = Call(scope, stage, job)
        if isinstance(stage.step, Function) and stage.step.still_running(job):
            call.error = TimeoutError("the call's thread is still running")
        elif stage.verify is not None:
            await call.make(stage.verify, stage.timeout)
        entry, outage = lanes.entry(job), Wait("verify", stage.name)
        wait = transitions.probe_wait(call.error) if call.error else 0
        if isinstance(call.error, Unavailable):
            self._outages.probed(outage, describe(call.error), wait)
            entry.not_before = scope.now() + max(wait, SLOWEST_PROBE)
            lanes.put_back([job], first=False)
            return
        self._outages.end(outage)
        entry.verifications -= 1
        if call.error is not None and entry.verifications:
            entry.not_before = scope.now() + max(wait, transitions.back_off(stage.attempts - entry.verifications, 0))
            lanes.put_back([job], first=False)
        elif call.result is None:
            answer = f"raised {describe(call.error)}" if call.error else "cannot tell"
            lanes.stick(job, "in_doubt", f"{entry.error}; verify {answer}")
        else:
            del entry.claims[stage.name]
            entry.status, entry.verifications = "processing", 0
            if call.result is not False:
                call.result = None if call.result is True else call.result
                self._done(job, call, "verify found it done")
            elif job.attempt < stage.attempts:
                self._again(job, "verify found it not done", 0)
            else:
                lanes.stick(job, "failed", "verify found it not done, and no attempt is left")
