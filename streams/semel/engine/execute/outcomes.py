"""Act on how a step's calls have ended."""

import asyncio
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from semel.core import waits
from semel.core.audit import printable
from semel.core.errors import Invalid
from semel.core.signals import NotYet, describe
from semel.engine import renewal, state
from semel.engine.clock import Clock
from semel.engine.commit.transaction import Transaction
from semel.engine.control.lease import Purge
from semel.engine.execute import call_times
from semel.engine.execute.call import Call
from semel.engine.execute.gate import Gate
from semel.engine.outages import UNCONFIRMED_FOR, Outages, Wait
from semel.engine.schedule import once
from semel.engine.schedule.job import Job
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.state import Input
from semel.ledger.ledger import Ledger

_WOULD_RUN_OUT = "the outcome is unknown, and by the next attempt the receiver's window has run out"


class Outcomes:
    """For one step in one partition."""

    def __init__(
        self,
        gate: Gate,
        scheduler: Scheduler,
        ledger: Ledger,
        transaction: Transaction,
        outages: Outages,
        clock: Clock,
        *,
        last: bool,
    ) -> None:
        self._gate = gate
        self._stage = stage = gate.stage
        self._scheduler = scheduler
        self._errors = scheduler.errors
        self._entry = scheduler.lanes.entry
        self._ledger = ledger
        self._transaction = transaction
        self._outages = outages
        self._clock = clock
        self._audits_done = stage.step.kind != "idempotent" or not last
        self._outage = Wait("call", stage.name)
        self._unconfirmed: asyncio.TimerHandle | None = None

    @contextmanager
    def following_outages(self) -> Iterator[None]:
        """The gate knows of the step's outage for the whole worker, and each partition's ledger shows it."""
        gate = self._gate
        gate.on_recovery.append(recovered := partial(self._outages.end, self._outage))
        gate.on_cut_short.append(cut_short := partial(self._outages.cut_short, self._outage))
        if outage := self._outages.current.get(self._outage):
            if (asked := (outage.until or 0) - self._clock.now()) > 0:  # a former owner was told to wait
                self.outage(outage.error, asked)
            else:
                gate.expect_recovery()
                self._end_outage_if_unconfirmed(first=True)
        try:
            yield
        finally:
            gate.on_recovery.remove(recovered)
            gate.on_cut_short.remove(cut_short)
            if self._unconfirmed is not None:
                self._unconfirmed.cancel()

    def _end_outage_if_unconfirmed(self, *, first: bool = False) -> None:
        """With no event to call, nothing would ever end a former owner's outage."""
        if not self._gate.available or self._outage not in self._outages.current:
            return
        if first or not self._gate.idle:
            self._unconfirmed = asyncio.get_running_loop().call_later(UNCONFIRMED_FOR, self._end_outage_if_unconfirmed)
        else:
            self._outages.end(self._outage)

    def purge(self) -> Purge | None:
        return self._gate.purge(self._ledger.progress.born)

    def is_over(self, purge: Purge) -> bool:
        """Whether the backlog that it is about has been read."""
        return str(purge.offset) in self._ledger.progress.purges

    def discards(self, purge: Purge, job: Job) -> bool:
        """End a job instead of calling its step, if `resume --discard-older` was about it."""
        entry, command, step = job.entry, purge.command, self._stage.name
        if job.rerun or not purge.reaches(job.record.timestamp):
            return False
        wait = max(stage.wait or 0 for stage in job.origin.pipeline.stages[: job.stage + 1])
        if not purge.reaches(job.record.timestamp + int(1000 * wait)):
            return False  # an event does not go stale while it is meant to wait
        caught_up = self._ledger.progress.purges.get(str(purge.offset))
        if caught_up is not None and (entry is None or entry.received > caught_up):
            return False  # it was not in that backlog
        if entry and ((step in entry.claims and not job.unused) or entry.received < command.at < entry.since):
            return False  # a call has to be settled, or a person has let it go on since
        why = command.reason or "it had gone stale while its step was paused"
        self._transaction.note_job("discard", job, step=step, by=command.by, reason=why)
        self._scheduler.end(job, Input.DISCARD)
        return True

    def take_values(self, jobs: Sequence[Job]) -> list[Job]:
        """Returns those that did not have their `once_per` values already, from a call that may have had an effect."""
        if not self._stage.once_per:
            return []
        return [job for job in jobs if once.take(self._ledger, job.once, once.holder_of(job))]

    def give_back(self, took: Sequence[Job], error: BaseException | None) -> None:
        for job in took if error is not None and state.nothing_happened(error) else ():
            once.give_back(self._ledger, self._stage, job)

    def done(self, calls: Sequence[Call], reason: str = "") -> None:
        note, step = self._transaction.note_job, self._stage.name
        if self._audits_done:
            usual = [call.job for call in calls if call.attempt == 1 and not reason]
            if len(usual) == len(calls):
                self._transaction.note_jobs("step_done", usual, step, 1)
            else:
                for call in calls:  # in their order, from which a repair tells a lane's latest write
                    note("step_done", call.job, step=step, attempt=call.attempt, reason=reason)
        index = calls[0].job.stage if calls else 0
        if jobs := [call.job for call in calls if (call.job.entry is None and call.bare) or self._kept(call)]:
            self._scheduler.passed(jobs)
        if len(jobs) < len(calls):
            self._tell_repairs(index, [call.job for call in calls])
        if calls:
            self._gate.waiters.passed(call.job.lane for call in calls)

    def raised(self, job: Job, error: BaseException, call: Call | None = None, *, unsure: bool = False) -> None:
        """`unsure` says that an earlier attempt may have had its effect."""
        stage, number = self._stage, job.attempt
        wait, remark = waits.asked_wait(error)
        cause, last = (describe(error) + remark).lstrip(), number >= stage.attempts or wait > waits.LONGEST_WAIT
        if isinstance(error, NotYet) and stage.kind == "idempotent":
            self._look_again(job, printable(cause), error)
            return
        follows = state.after(error, stage.kind, last_attempt=last, unsure=unsure)
        if not unsure and follows in (Input.FAIL, Input.SKIP, Input.HOLD):
            self.take_values([job])  # the answer stands for all that have this value, and a person may act on it
        if follows is Input.WAIT:
            self.unavailable([job], error)
        elif follows is Input.RETRY:
            wait = max(wait, waits.back_off(number, random.random()))
            if self._outlasts_window(job, wait):
                self._doubt_call(job, f"{_WOULD_RUN_OUT}: {cause}", error, unsure)
            else:
                self.retry(job, cause, wait, error)
        elif follows is Input.DOUBT:
            self._doubt_call(job, f"and the outcome is unknown: {cause}", error, unsure)
        elif follows is Input.FAIL:
            self._scheduler.stop(job, follows, cause, error)
        else:
            self._judged(job, call, follows, cause, error)

    def retry(self, job: Job, cause: str, wait: float, raised: BaseException | None = None) -> None:
        stage, number, entry = self._stage, job.attempt, self._entry(job)
        self._transaction.note_job("retrying", job, step=stage.name, attempt=number, error=cause)
        self._errors.event("retrying", stage.name, job.source, cause, raised)
        state.retry(entry, cause, self._clock.now() + wait, (stage.name, number))
        self._scheduler.put_back([job], first=False)

    def divided(self, jobs: list[Job], error: BaseException) -> None:
        """A batch raised, and is called again in parts."""
        self._errors.event("divided", self._stage.name, jobs[0].source, describe(error), error)

    def put_off(self, jobs: list[Job], cause: str, wait: float) -> None:
        """All of a batch wait. None spends an attempt, since any one may be at fault."""
        error, until = printable(cause), self._clock.now() + wait
        for job in jobs:
            self._transaction.note_job("retrying", job, step=self._stage.name, error=error)
            state.retry(self._entry(job), error, until)
        self._scheduler.put_back(jobs, first=False)

    def doubt(self, job: Job, when: str, cause: str, raised: BaseException | None = None) -> None:
        """`when` is from `call_times`, and `cause` goes on with its sentence."""
        stage, entry, keyed = self._stage, self._entry(job), self._stage.kind == "keyed"
        if keyed and renewal.is_renewed(entry):  # nobody could work this key out
            when += f" under the idempotency key {job.event().idempotency_key}"
        # Until then the call may still be on its way, so "nothing happened" would prove nothing.
        entry.not_before = self._clock.now() + stage.timeout if keyed else entry.claims[stage.name].deadline
        self._scheduler.stop(job, Input.DOUBT if stage.verify is None else Input.VERIFY, f"{when}, {cause}", raised)

    def unavailable(self, jobs: list[Job], error: BaseException) -> None:
        cause, job = describe(error), jobs[0]
        if self.outage(cause, waits.probe_wait(error), error):
            why = {"reason": "the step is unavailable", "error": cause}
            self._transaction.note_job("retrying", job, step=self._stage.name, **why)
        self._scheduler.put_back(jobs, first=False)  # the next probe takes another event, in case it is this one

    def threads_hang(self) -> None:
        self.outage(f"all {self._stage.concurrency} calls are past their timeout, and their threads have not ended")

    def outage(self, cause: str, wait: float = 0, raised: BaseException | None = None) -> bool:
        """Returns whether that is news."""
        news = self._gate.unavailable(wait)
        self._outages.met(self._outage, cause, self._gate.next_probe_in, wait, raised)
        return news

    def _outlasts_window(self, job: Job, wait: float) -> bool:
        stage = self._stage
        claim = self._entry(job).claims.get(stage.name) if stage.kind == "keyed" else None
        return claim is not None and stage.verify is None and wait > claim.deadline - self._clock.latest()

    def _doubt_call(self, job: Job, cause: str, error: BaseException, unsure: bool) -> None:
        entry, began = self._entry(job), self._clock.now() - (asyncio.get_running_loop().time() - job.called)
        when = call_times.seen(entry, entry.claims[self._stage.name], began, repeated=unsure)
        self.doubt(job, when, cause, error)

    def _look_again(self, job: Job, cause: str, error: NotYet) -> None:
        """The wait may have no end, so it is audited once and not at every look."""
        entry, now = self._entry(job), self._clock.now()
        if entry.error != cause:
            self._transaction.note_job("retrying", job, step=self._stage.name, error=cause)
            self._errors.event("not_yet", self._stage.name, job.source, cause)
        unspent = self._stage.name, job.attempt - 1
        if wait := waits.probe_wait(error):
            state.retry(entry, cause, now + wait, unspent)
            self._scheduler.put_back([job], first=False)
            return
        state.retry(entry, cause, 0, unspent)  # the next owner looks at once
        wait = waits.patient_wait(now - entry.since)
        self._scheduler.let_wait(job, now + wait)
        self._gate.waiters.add(job, error.lane, wait, self._scheduler.wake)

    def _kept(self, call: Call) -> bool:
        """Stage what a call left. Returns whether its job may go on now."""
        job, step = call.job, self._stage.name
        try:
            result = call.keep(self._ledger, self._transaction)
        except Invalid as error:
            state.step_done(self._entry(job), step, None)  # the effect stands, so a retry goes on after this step
            self._scheduler.stop(job, Input.FAIL, str(error))
            return False
        if job.entry is None:
            job.results = {**(job.results or {}), step: result}
        elif state.step_done(job.entry, step, result):
            self._entry(job)
            self._transaction.on_commit(partial(self._scheduler.passed, [job]))
            self._transaction.pressing.set()
            return False
        return True

    def _tell_repairs(self, index: int, jobs: list[Job]) -> None:
        """These have done the step, and not all have been `passed`. All are told of again, to keep their order."""
        if not self._audits_done:
            self._transaction.note_jobs("step_done", jobs, self._stage.name)
        if self._scheduler.on_pass is not None:
            self._scheduler.on_pass(index, jobs, ())

    def _judged(self, job: Job, call: Call | None, verdict: Input, reason: str, signal: BaseException) -> None:
        try:
            if call is not None:
                call.keep_state(self._ledger)
        except Invalid as error:
            self._scheduler.stop(job, Input.FAIL, str(error))
            return
        if verdict is Input.HOLD:
            self._scheduler.stop(job, verdict, reason, signal)
        else:
            self._transaction.note_job("skipped", job, step=self._stage.name, reason=reason)
            self._scheduler.end(job, verdict)
