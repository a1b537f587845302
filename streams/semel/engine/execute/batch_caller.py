"""Call a `BatchStep`. Batches halve after an error and double after a success, so a bad event ends alone."""

import asyncio
import math
from itertools import chain

from semel.core import waits
from semel.core.signals import Unavailable, describe, outage_behind
from semel.engine.control.lease import Purge
from semel.engine.execute.call import Services
from semel.engine.execute.caller import Caller
from semel.engine.execute.gate import Gate
from semel.engine.execute.outcomes import Outcomes
from semel.engine.schedule.batches import UNPREPARED, Work
from semel.engine.schedule.job import Job
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.tasks import Tasks
from semel.log import Outgoing, TopicPartition
from semel.pipeline.step import BatchStep, BulkStep, publications

LARGEST_BATCH = 8192


class BatchCaller(Caller):
    def __init__(
        self, index: int, gate: Gate, scheduler: Scheduler, outcomes: Outcomes, services: Services, tasks: Tasks
    ) -> None:
        super().__init__(index, gate, scheduler, outcomes, services, tasks)
        rate = self._stage.rate
        self._most = self._largest = min(LARGEST_BATCH, math.ceil(rate / 10)) if rate else LARGEST_BATCH
        #: By id, the largest batch for an event whose batch had to wait. `_most` grows again meanwhile.
        self._limits: dict[bytes, int] = {}

    async def _start(self) -> bool:
        if not (work := self._take()):
            self._scheduler.take_back(self._index, work)
            return False
        call = self._tasks.start(self._call(work, self._gate.charge(len(work))))
        call.add_done_callback(lambda _: self._gate.leave())
        await asyncio.wait([call])  # what arrives meanwhile makes the next batch
        return True

    def _take(self) -> Work:
        scheduler, purge = self._scheduler, self._outcomes.purge()
        if purge and not self._outcomes.is_over(purge):
            self._track_stale(purge)
        work = scheduler.take_work(self._index, self._most)
        if purge:
            work.jobs = [job for job in work.jobs if not self._outcomes.discards(purge, job)]
        if self._limits and work.jobs:
            most = min(self._limits.get(job.id, LARGEST_BATCH) for job in work.jobs)
            if len(work) > most:
                jobs, self._most = scheduler.take_back(self._index, work), most
                scheduler.put_back(jobs[most:], first=True)
                del jobs[most:]
            for job in work.jobs:
                self._limits.pop(job.id, None)
        return work

    def _track_stale(self, purge: Purge) -> None:
        events = (zip(b.records, b.lanes, strict=True) for b, _ in self._scheduler.batches.waiting[self._index])
        if lanes := {lane for record, lane in chain.from_iterable(events) if purge.reaches(record.timestamp)}:
            self._scheduler.track(lanes)

    async def _call(self, work: Work, started: float) -> None:
        scheduler, outcomes = self._scheduler, self._outcomes
        if not self._may_call:
            scheduler.put_back(scheduler.take_back(self._index, work), first=True)
            return
        took, slot = outcomes.take_values(work.jobs), self._new_slot(self._deadlines, self._tasks)
        published, error = await slot.attempt(self._run, work, self._loop.time(), self._stage.timeout)
        error = outage_behind(error) or error
        outcomes.give_back(took, error)
        if not isinstance(error, Unavailable):
            self._gate.answered(started, self._loop.time() - started)
        if error is None:
            self._most = min(2 * self._most, self._largest)
            for placed in published:
                self._services.transaction.publish(placed)
            scheduler.work_done(self._index, work)
            self._gate.waiters.passed(chain((job.lane for job in work.jobs), *(b.lanes for b, _ in work.batches)))
        else:
            self._failed(scheduler.take_back(self._index, work), error)

    async def _run(self, work: Work) -> list[dict[TopicPartition, list[Outgoing]]]:
        step, events = self._stage.step, tuple(job.event() for job in work.jobs)
        assert isinstance(step, BatchStep)
        if isinstance(step, BulkStep) and work.batches:
            parts = [step.prepare(events)] if events else []
            parts += [step.prepare(batch) if made is UNPREPARED else made for batch, made in work.batches]
            result = await step.write(work.batches[0].batch.origins[0].owner, parts)
        else:
            result = await step.run_batch((*events, *chain.from_iterable(batch for batch, _ in work.batches)))
        return [await self._services.publisher.place(*each) for each in publications(result)]

    def _failed(self, jobs: list[Job], error: BaseException) -> None:
        if isinstance(error, Unavailable):
            self._outcomes.unavailable(jobs, error)
        elif len(jobs) == 1:
            self._outcomes.raised(jobs[0], error)
        else:
            self._divide(jobs, error)

    def _divide(self, jobs: list[Job], error: BaseException) -> None:
        self._outcomes.divided(jobs, error)
        if wait := waits.probe_wait(error):
            self._limits |= dict.fromkeys((job.id for job in jobs), (len(jobs) + 1) // 2)  # they come again in halves
            self._outcomes.put_off(jobs, describe(error), wait)
        else:
            self._most = len(jobs) // 2
            self._scheduler.put_back(jobs, first=True)
