"""Call a `BatchStep`. Batches halve after an error and double after a success, so a bad event ends alone."""

import math
from collections.abc import Awaitable, Coroutine
from typing import Any

from semel.core import transitions
from semel.core.audit import printable
from semel.core.signals import Unavailable, outage_behind
from semel.core.step import BatchStep, BulkStep
from semel.engine.convoy import Convoy, Parcel
from semel.engine.execute.call import attempt, describe
from semel.engine.execute.caller import Caller
from semel.engine.execute.gate import Gate
from semel.engine.schedule.job import Job
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.scope import Scope
from semel.log import CHUNK

LARGEST_BATCH = 8192


class BatchCaller(Caller):
    def __init__(self, scope: Scope, lanes: Scheduler, gate: Gate, index: int, convoy: Convoy) -> None:
        super().__init__(scope, lanes, gate, index)
        self._convoy = convoy
        rate = self._stage.rate
        self._most = self._largest = min(LARGEST_BATCH, math.ceil(rate / 10)) if rate else LARGEST_BATCH
        #: By id, the largest batch for an event whose batch had to wait. `_most` grows again meanwhile.
        self._limits: dict[bytes, int] = {}

    @property
    def _has_work(self) -> bool:
        return bool(self._convoy.waiting) or super()._has_work

    def _take(self) -> Coroutine[Any, Any, None] | None:
        convoy = self._convoy
        if not self._gate.purge(self._scope.ledger.progress.born) and (parcels := convoy.take(self._most)):
            return self._call_with_parcels(parcels, self._gate.charge(0))
        convoy.disband()
        return super()._take()

    async def _call(self, jobs: list[Job], started: float) -> None:
        step = self._stage.step
        assert isinstance(step, BatchStep)
        if not self._may_call:
            self._lanes.put_back(jobs, first=True)
            return
        if self._limits:
            jobs = self._within_limits(jobs)
        took = self._take_values(jobs) if self._stage.once_per else ()
        error = await self._attempt(step.run_batch(tuple(jobs)), started)
        self._give_back(took, error)
        self._settle_batch(jobs, error)

    def _within_limits(self, jobs: list[Job]) -> list[Job]:
        most = min(self._limits.get(job.id, LARGEST_BATCH) for job in jobs)
        if rest := jobs[most:]:
            self._most = most
            self._lanes.put_back(rest, first=True)
        for job in jobs[:most]:
            self._limits.pop(job.id, None)
        return jobs[:most]

    async def _call_with_parcels(self, parcels: list[Parcel], started: float) -> None:
        step = self._stage.step
        assert isinstance(step, BulkStep)
        if not self._may_call:
            self._lanes.put_back(self._jobs_of(parcels), first=True)
            return
        error = await self._attempt(step.write(self._scope.owner, [parcel.prepared for parcel in parcels]), started)
        if error is None and parcels[0].jobs is None:
            self._convoy.deliver()
        else:
            self._settle_batch(self._jobs_of(parcels), error)

    def _jobs_of(self, parcels: list[Parcel]) -> list[Job]:
        self._convoy.disband()
        return [job for parcel in parcels for job in parcel.jobs or ()]

    async def _attempt(self, call: Awaitable[None], started: float) -> BaseException | None:
        self._lanes.batches += 1
        _, error = await attempt(self._scope, call, self._stage.timeout)
        self._lanes.batches -= 1
        error = outage_behind(error) or error
        if not isinstance(error, Unavailable):
            self._gate.answered(started)
        if error is None:
            self._most = min(2 * self._most, self._largest)
        return error

    def _settle_batch(self, jobs: list[Job], error: BaseException | None) -> None:
        lanes, stage = self._lanes, self._stage
        if error is None:
            if stage is not self._scope.pipeline.stages[-1]:
                self._scope.outbox.note_all("step_done", jobs, step=stage.name)
            jobs.reverse()
            while jobs:  # and each chunk is freed before the next is touched
                lanes.passed(jobs[: -CHUNK - 1 : -1])
                del jobs[-CHUNK:]
        elif isinstance(error, Unavailable):
            self._pause(jobs, error)
        elif len(jobs) == 1:
            self._raised(jobs[0], error, None, unsure=False)
        elif wait := transitions.probe_wait(error):
            self._put_off(jobs, describe(error), wait)
        else:
            self._most = len(jobs) // 2
            lanes.put_back(jobs, first=True)

    def _put_off(self, jobs: list[Job], cause: str, wait: float) -> None:
        """All of them wait, and come again in halves. None spends an attempt, since any one may be at fault."""
        scope, error = self._scope, printable(cause)
        until = scope.now() + wait
        for job in jobs:
            scope.outbox.note("retrying", job.key, job.source, step=self._stage.name, error=error)
            entry = self._lanes.entry(job)
            entry.status, entry.error, entry.not_before = "processing", error, until
            self._limits[job.id] = (len(jobs) + 1) // 2
        self._lanes.put_back(jobs, first=False)
