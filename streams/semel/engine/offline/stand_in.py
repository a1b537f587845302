"""In a dry run, take the place of a step's caller: count what the scheduler has queued, and let it succeed."""

from collections.abc import Callable

from semel.engine import state
from semel.engine.execute.outcomes import Outcomes
from semel.engine.offline.findings import Cause, Findings
from semel.engine.offline.unknowns import UNKNOWN
from semel.engine.schedule.job import Job
from semel.engine.schedule.scheduler import Scheduler
from semel.pipeline.stage import Stage

_AT_ONCE = 1024


class StandIn:
    """`cause_of` takes an event's id."""

    def __init__(
        self,
        index: int,
        scheduler: Scheduler,
        outcomes: Outcomes,
        findings: Findings,
        cause_of: Callable[[bytes], Cause],
    ) -> None:
        self._index = index
        self._stages = findings.unknowns.pipeline.stages
        self._stage = self._stages[index]
        self._scheduler = scheduler
        self._outcomes = outcomes
        self._unknowns = findings.unknowns
        self._calls = findings.calls[self._stage.name]
        self._now = findings.at
        self._cause_of = cause_of

    def serve(self) -> None:
        scheduler, outcomes, index, events = self._scheduler, self._outcomes, self._index, self._calls.events
        while scheduler.has_work(index):
            if purge := outcomes.purge():
                scheduler.track()
            work = scheduler.take_work(index, _AT_ONCE)
            work.jobs = [job for job in work.jobs if not (purge and outcomes.discards(purge, job))]
            for batch, _ in work.batches:
                events[self._cause_of(batch.ids[0])] += len(batch)
            for job in work.jobs:
                self._call(job)
            if work and self._stage.step.needs_lane:
                self._doubt_guard()
            scheduler.work_done(index, work)

    def _call(self, job: Job) -> None:
        stage, unknowns, cause = self._stage, self._unknowns, self._cause_of(job.id)
        self._calls.events[cause] += 1
        if cause != "other":
            self._foresee(job)
        # A call that is not counted, and may never be made, must not take a value from one that is.
        if not _is_claimed(job, stage) and (cause != "other" or stage.name not in unknowns.doubts):
            self._outcomes.take_values([job])
        result = UNKNOWN if stage.name in unknowns.read else None
        if job.entry is not None:
            state.step_done(job.entry, stage.name, result)
        elif result:
            job.results = {**(job.results or {}), stage.name: result}

    def _foresee(self, job: Job) -> None:
        stage, doubt = self._stage, self._unknowns.doubt
        if stage.wait and (due := job.record.timestamp / 1000 + stage.wait) > self._now:
            self._calls.until = max(self._calls.until, due)
            if stage.debounce:
                doubt([stage], "its `debounce` is not over, and an event that has yet to come may run it instead")
        if _is_claimed(job, stage):
            doubt(self._stages, f'an earlier call of "{stage.name}" may leave its event in doubt')

    def _doubt_guard(self) -> None:
        name, doubt = self._stage.name, self._unknowns.doubt
        doubt(self._stages[self._index + 1 :], f'the guard "{name}" may skip or hold events')
        if self._unknowns.pipeline.blocks and self._calls.events.total() > 1:
            doubt(self._stages, f'the guard "{name}" may hold up a lane')


def _is_claimed(job: Job, stage: Stage) -> bool:
    return job.entry is not None and stage.name in job.entry.claims and stage.kind != "idempotent"
