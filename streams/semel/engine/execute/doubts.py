"""Settle a claim that is found in an entry, under which a call may have had its effect."""

import asyncio
import re

from semel.core import waits
from semel.core.signals import Unavailable, describe, outage_behind
from semel.engine import state
from semel.engine.execute import call_times
from semel.engine.execute.call import Call, Services
from semel.engine.execute.claims import Claims
from semel.engine.execute.outcomes import Outcomes
from semel.engine.execute.slots import Slot
from semel.engine.outages import SLOWEST_PROBE, Outages, Wait
from semel.engine.schedule.job import Job
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.state import Input
from semel.ledger.formats import Entry
from semel.pipeline.functions import thread_of
from semel.pipeline.stage import Stage

#: How long a new owner waits for the former one to report on its claims, before they are in doubt.
GRACE = 5.0

_STOPPED = "but its worker stopped or was cut off before it recorded the outcome"
_RAN_OUT = "the outcome is unknown, and the receiver's window has run out"
_STOPPED_EARLIER = "its worker stopped between "  # as earlier releases began it
_VERIFY = "; verify "
_ANSWER = re.compile(f"{_VERIFY}(?:raised |cannot tell)")
#: So much of an error is kept before what `verify` said, which must not be cut off.
_BEFORE_VERIFY = 700


class Doubts:
    def __init__(
        self,
        stage: Stage,
        scheduler: Scheduler,
        outcomes: Outcomes,
        services: Services,
        claims: Claims,
        outages: Outages,
    ) -> None:
        self._stage = stage
        self._scheduler = scheduler
        self._outcomes = outcomes
        self._services = services
        self._claims = claims
        self._outages = outages
        self._now = services.transaction.now
        self._grace_ends = self._now() + GRACE

    def is_claimed(self, job: Job) -> bool:
        return job.entry is not None and not job.unused and self._stage.name in job.entry.claims

    def may_repeat(self, job: Job) -> bool:
        """For a claimed job that `verify` is not asked about. If it may not, it is put in doubt or made to wait."""
        entry, claims = self._scheduler.lanes.entry(job), self._claims
        if not claims.keyed and self._now() < self._grace_ends:
            entry.not_before = self._grace_ends
            self._scheduler.put_back([job], first=False)
        elif not claims.keyed:
            # A person's retry clears `step` and keeps the error. Any other error is of an attempt before this claim.
            self._outcomes.doubt(job, *self._account(entry, entry.error if entry.step is None else None))
        elif claims.left(entry.claims[self._stage.name], unsure=True) < claims.needed:
            last = f"; the last error was {entry.error}" if entry.error and not call_times.is_told(entry.error) else ""
            self._outcomes.doubt(job, self._when(entry), _RAN_OUT + last)
        else:
            return True
        return False

    async def verify(self, slot: Slot, job: Job) -> None:
        scheduler, stage, call = self._scheduler, self._stage, Call(job, self._services)
        call.result = call.error = None
        if thread_of(stage.step, call):
            call.error = TimeoutError("the call's thread is still running")
        elif stage.verify is not None:
            call.result, error = await slot.attempt(
                stage.verify.run, call, asyncio.get_running_loop().time(), stage.timeout
            )
            call.error = outage_behind(error) or error
        call.services = None
        entry, outage = scheduler.lanes.entry(job), Wait("verify", stage.name)
        wait = waits.probe_wait(call.error) if call.error else 0
        if isinstance(call.error, Unavailable):
            self._outages.probed(outage, describe(call.error), wait := max(wait, SLOWEST_PROBE), call.error)
            entry.not_before = self._now() + wait
            scheduler.put_back([job], first=False)
            return
        self._outages.end(outage)
        if call.error is not None and entry.verifications > 1:
            said = f"verify raised {describe(call.error)}"
            scheduler.errors.event("verifying", stage.name, job.source, said, call.error)
            entry.verifications -= 1
            entry.not_before = self._now() + max(wait, waits.back_off(stage.attempts - entry.verifications, 0))
            scheduler.put_back([job], first=False)
        elif call.result is None:
            answer = f"raised {describe(call.error)}" if call.error else "cannot tell"
            why = ", ".join(self._account(entry, entry.error))[:_BEFORE_VERIFY]
            scheduler.stop(job, Input.DOUBT, f"{why}{_VERIFY}{answer}", call.error)
        else:
            state.verified(entry, stage.name)
            self._answered(job, call)

    def _account(self, entry: Entry, error: str | None) -> tuple[str, str]:
        """When the call began and why it is in doubt, from what was said of it so far."""
        error = _ANSWER.split(error or "")[0]
        if call_times.is_told(error):
            when, _, cause = error.partition(", ")
            return when, cause
        if not error or error.startswith(_STOPPED_EARLIER):
            return self._when(entry), _STOPPED
        return self._when(entry), f"and the outcome is unknown; the last error was {error}"

    def _when(self, entry: Entry) -> str:
        return call_times.unseen(entry, entry.claims[self._stage.name], self._stage, self._now())

    def _answered(self, job: Job, call: Call) -> None:
        if call.result is not False:
            call.result = None if call.result is True else call.result
            self._outcomes.done([call], "verify found it done")
        elif job.attempt < self._stage.attempts:
            self._outcomes.retry(job, "verify found it not done", 0)
        else:
            self._scheduler.stop(job, Input.FAIL, "verify found it not done, and no attempt is left")
