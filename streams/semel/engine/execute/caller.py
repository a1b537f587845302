"""Call one step for the jobs that are queued for it, and act on how each call ends."""

import asyncio
import logging
import random
from collections.abc import Coroutine, Sequence
from typing import Any

from semel.core import transitions
from semel.core.audit import printable
from semel.core.errors import Invalid
from semel.core.signals import Signal, Unavailable
from semel.core.transitions import LONGEST_WAIT, Next
from semel.engine.control.lease import Purge
from semel.engine.execute.call import Call, describe
from semel.engine.execute.gate import Gate
from semel.engine.outages import Wait
from semel.engine.schedule import once
from semel.engine.schedule.job import Job
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.scope import Scope

logger = logging.getLogger("semel")


class Caller:
    """For an idempotent step, called with one event at a time."""

    def __init__(self, scope: Scope, lanes: Scheduler, gate: Gate, index: int) -> None:
        self._scope = scope
        self._lanes = lanes
        self._gate = gate
        self._index = index
        self._stage = gate.stage
        self._most = 1
        self._outages = scope.outbox.outages
        self._outage = Wait("call", self._stage.name)

    async def run(self) -> None:
        if (outage := self._outages.current.get(self._outage)) and outage.until:  # a former owner was told to wait
            self._gate.unavailable(outage.error, outage.until - self._scope.now())
        self._gate.on_recovery.append(self._recovered)
        try:
            await self._serve()
        finally:
            self._gate.on_recovery.remove(self._recovered)

    def _recovered(self) -> None:
        self._outages.end(self._outage)

    async def _serve(self) -> None:
        lanes, index = self._lanes, self._index
        while True:
            while not self._has_work:
                lanes.queued[index].clear()
                await lanes.queued[index].wait()
            await self._gate.enter()
            if (work := self._take()) is None:
                self._gate.leave()
                await asyncio.sleep(0)
                continue
            call = self._scope.start(work)
            call.add_done_callback(lambda _: self._gate.leave())
            if self._stage.batched:
                await asyncio.wait([call])  # what arrives meanwhile makes the next batch

    @property
    def _has_work(self) -> bool:
        return bool(self._lanes.queues[self._index])

    def _take(self) -> Coroutine[Any, Any, None] | None:
        jobs = self._lanes.take(self._index, self._most)
        if purge := self._gate.purge(self._scope.ledger.progress.born):
            jobs = [job for job in jobs if not self._discards(purge, job)]
        return self._call(jobs, self._gate.charge(len(jobs))) if jobs else None

    def _discards(self, purge: Purge, job: Job) -> bool:
        entry, command = job.entry, purge.command
        if job.record.timestamp >= (command.discard_before or 0) * 1000:
            return False
        caught_up = self._scope.ledger.progress.purges.get(str(purge.offset))
        if caught_up is not None and (entry is None or entry.received > caught_up):
            return False  # it was not in that backlog
        if entry and (self._stage.name in entry.claims or entry.received < command.at < entry.since):
            return False  # a call has to be settled, or a person has let it go on since
        why = command.reason or "it had gone stale while its step was paused"
        self._scope.outbox.note("discard", job.key, job.source, step=self._stage.name, by=command.by, reason=why)
        self._lanes.end(job)
        return True

    @property
    def _may_call(self) -> bool:
        """Asked at the last moment: the process may have been frozen since it passed the gate."""
        return self._gate.permitted and not self._scope.draining

    async def _call(self, jobs: list[Job], started: float) -> None:
        if not self._may_call:
            self._lanes.put_back(jobs, first=True)
            return
        [job] = jobs
        call = Call(self._scope, self._stage, job)
        took = self._take_values(jobs) if self._stage.once_per else ()
        await call.make(self._stage.step, self._stage.timeout)
        if took:
            self._give_back(took, call.error)
        self._settle(job, call, started, unsure=False)

    def _take_values(self, jobs: list[Job]) -> list[Job]:
        """Returns those that did not have their `once_per` values already, from a call that may have had an effect."""
        return [job for job in jobs if once.take(self._scope, job.once, job)]

    def _give_back(self, took: Sequence[Job], error: BaseException | None) -> None:
        if error is not None and transitions.nothing_happened(error):
            for job in took:
                once.give_back(self._scope, self._stage, job)

    def _settle(self, job: Job, call: Call, started: float, *, unsure: bool) -> None:
        if not isinstance(call.error, Unavailable):
            self._gate.answered(started)
        if call.error is None:
            self._done(job, call)
        else:
            self._raised(job, call.error, call, unsure=unsure)

    def _done(self, job: Job, call: Call, reason: str = "") -> None:
        lanes, stage = self._lanes, self._stage
        if stage.step.kind != "idempotent" or stage is not self._scope.pipeline.stages[-1]:
            note = self._scope.outbox.note
            note("step_done", job.key, job.source, step=stage.name, attempt=job.attempt, reason=reason)
        try:
            result = call.keep(self._scope)
        except Invalid as error:
            lanes.entry(job).done[stage.name] = None  # the effect stands, so a retry goes on after this step
            lanes.stick(job, "failed", str(error))
            return
        if result is not None:
            lanes.entry(job).done[stage.name] = result
        self._pass(job)

    def _pass(self, job: Job) -> None:
        self._lanes.passed([job])

    def _raised(self, job: Job, error: BaseException, call: Call | None, *, unsure: bool) -> None:
        scope, lanes, stage = self._scope, self._lanes, self._stage
        cause, number = describe(error), job.attempt
        if number == 1 and not isinstance(error, Signal | Invalid | TimeoutError):
            logger.debug('Step "%s" of "%s" raised:', stage.name, scope.pipeline.name, exc_info=error)
        wait, cause = transitions.asked_wait(error), (cause + transitions.remark_on_wait(error)).lstrip()
        last = number >= stage.attempts or wait > LONGEST_WAIT
        follows = transitions.after(error, stage.kind, last_attempt=last, unsure=unsure)
        if stage.once_per and not unsure and follows in (Next.FAIL, Next.SKIP, Next.HOLD):
            self._take_values([job])  # the answer stands for all that have this value, and a person may act on it
        match follows:
            case Next.PAUSE:
                self._pause([job], error)
            case Next.AGAIN:
                self._again(job, cause, max(wait, transitions.back_off(number, random.random())))
            case Next.SKIP | Next.HOLD as verdict:
                self._judged(job, call, cause, held=verdict is Next.HOLD)
            case Next.FAIL:
                lanes.stick(job, "failed", cause)
            case Next.DOUBT:
                self._doubt(job, cause)

    def _judged(self, job: Job, call: Call | None, reason: str, *, held: bool) -> None:
        try:
            if call is not None:
                call.keep_state(self._scope)
        except Invalid as error:
            self._lanes.stick(job, "failed", str(error))
            return
        if held:
            self._lanes.stick(job, "held", reason)
        else:
            self._scope.outbox.note("skipped", job.key, job.source, step=self._stage.name, reason=reason)
            self._lanes.end(job)

    def _again(self, job: Job, cause: str, wait: float) -> None:
        scope, name, number = self._scope, self._stage.name, job.attempt
        scope.outbox.note("retrying", job.key, job.source, step=name, attempt=number, error=cause)
        entry = self._lanes.entry(job)
        entry.status, entry.step, entry.attempts = "processing", name, number
        entry.error, entry.not_before = printable(cause), scope.now() + wait
        self._lanes.put_back([job], first=False)

    def _pause(self, jobs: list[Job], error: BaseException) -> None:
        cause, job, wait = describe(error), jobs[0], transitions.probe_wait(error)
        self._outages.begin(self._outage, cause, wait)
        if self._gate.unavailable(cause, wait):
            why = {"reason": "the step is unavailable", "error": cause}
            self._scope.outbox.note("retrying", job.key, job.source, None, step=self._stage.name, **why)
        self._lanes.put_back(jobs, first=False)  # the next probe takes another event, in case it is this one

    def _doubt(self, job: Job, cause: str) -> None:
        raise AssertionError("an idempotent step is never in doubt")
