"""Keep each lane's events in order, and queue each for its next step as soon as it may go.

An event may start a step once the event ahead of it has passed that step, unless it is behind a stuck one.
So along a lane the stages never rise, and only the head can finish.
"""

import asyncio
from collections import deque
from collections.abc import Iterable

from semel.core import keys
from semel.core.audit import printable
from semel.core.errors import Invalid
from semel.core.signals import outage_behind
from semel.core.transitions import Status, probe_wait
from semel.engine.outages import Wait
from semel.engine.schedule import once
from semel.engine.schedule.job import GONE, QUEUED, RUNNING, SLEEPING, WAITING, Job, Lane
from semel.engine.scope import Scope
from semel.ledger.formats import ASIDE, OPEN, Entry, entry_key
from semel.log import Record

LaneName = tuple[str, ...]

_NOT_FIRST = "once_per: an earlier event of its lane had this value"


class Scheduler:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._stages = scope.pipeline.stages
        self._finished: list[Job] = []
        self._outages = scope.outbox.outages
        self._outages.keep_in(scope.ledger, [stage.name for stage in self._stages])
        self.lanes: dict[LaneName, Lane] = {}
        self.jobs: dict[bytes, Job] = {}
        self.weight = 0
        #: For each step, the jobs that may start it. One that is no longer QUEUED for it is passed over.
        self.queues: list[deque[Job]] = [deque() for _ in self._stages]
        self.queued = [asyncio.Event() for _ in self._stages]
        #: Set whenever a job leaves.
        self.left = asyncio.Event()
        #: What the next commit must store, if it is still unfinished then, beside the jobs that have no entry.
        self.changed_jobs: list[Job] = []
        self.changed_lanes: dict[LaneName, Lane] = {}
        #: How many jobs in memory have no entry yet.
        self.fresh = 0
        #: How many batches are being run.
        self.batches = 0

    def add(self, jobs: list[Job]) -> None:
        """Put jobs at the ends of their lanes. Nothing of those lanes may be waiting in the ledger."""
        lanes, by_id, weight, fresh = self.lanes, self.jobs, 0, 0
        for job in jobs:
            lane = lanes.get(job.lane)
            if lane is None:
                lane = lanes[job.lane] = Lane()
            job.number = lane.end
            lane.loaded = lane.end = job.number + 1
            job.line, job.ahead, job.behind = lane, lane.tail, None
            if lane.tail is None:
                lane.head = job
            else:
                lane.tail.behind = job
            lane.tail = by_id[job.id] = job
            weight += job.weight
            fresh += job.entry is None
        self.weight += weight
        self.fresh += fresh
        self.changed_jobs += [job for job in jobs if job.entry] if fresh < len(jobs) else ()
        self.move(jobs)

    def attach(self, job: Job, lane: Lane) -> None:
        """Put back a job that was loaded from the ledger."""
        job.line, job.ahead, job.behind = lane, lane.tail, None
        if lane.tail is None:
            lane.head = job
        else:
            lane.tail.behind = job
        lane.tail = self.jobs[job.id] = job
        self.weight += job.weight

    def entry(self, job: Job) -> Entry:
        """A job's entry, to be changed. The next commit stores it."""
        entry = job.entry
        if entry is None:
            entry = job.entry = new_entry(job, self._scope.now())
            self.fresh -= 1
        entry.revision = self._scope.revision()
        self.changed_jobs.append(job)
        self._scope.outbox.wanted.set()
        return entry

    def take(self, index: int, most: int) -> list[Job]:
        """Up to `most` jobs to call a step with. In a batch, those right behind them in their lanes ride along."""
        queue, taken = self.queues[index], list[Job]()
        while queue and len(taken) < most:
            job = queue.popleft()
            if job.phase != QUEUED or job.stage != index:
                continue
            if job.line.stop is not None and _stopped(job):
                job.phase = WAITING
                continue
            job.phase = RUNNING
            taken.append(job)
            if job.behind is not None and not self._stages[index].once_per:
                self._ride(job, taken, most)
        return taken

    def put_back(self, jobs: list[Job], *, first: bool) -> None:
        """Return taken jobs, unchanged, to the front or the back of their queue."""
        queue = self.queues[jobs[0].stage]
        before = len(queue)
        for job in jobs:
            job.phase = WAITING
        self.move(jobs)
        if first:
            queue.rotate(len(queue) - before)

    def passed(self, jobs: list[Job]) -> None:
        """The jobs have done the step that they were running."""
        last = len(self._stages) - 1
        for job in jobs:
            if job.entry is not None and job.stage < last:
                entry = self.entry(job)
                entry.step, entry.attempts, entry.error = None, 0, None
            job.stage += 1
            job.phase = WAITING
        self.move(jobs, moved=True)

    def move(self, jobs: Iterable[Job], *, moved: bool = False) -> None:
        """Take waiting jobs as far as they may go, and the ones behind them if that lets them follow."""
        stages, queues, count = self._stages, self.queues, len(self._stages)
        job: Job | None
        for job in jobs:
            follow = moved
            while job is not None and job.phase == WAITING:
                ahead, behind, index = job.ahead, job.behind, job.stage
                if (ahead is not None and ahead.stage <= index) or (job.line.stop is not None and _stopped(job)):
                    pass
                elif index == count:
                    self._finished.append(job)
                    self.detach(job)
                    follow = True
                elif job.entry is None and stages[index].unconditional:
                    job.phase = QUEUED
                    queues[index].append(job)
                elif self._passes(job):
                    job.stage += 1
                    follow = True
                    continue
                elif job.phase == GONE:
                    follow = True
                job = behind if follow else None
                follow = False
        for queue, queued in zip(queues, self.queued, strict=True):
            if queue:
                queued.set()
        if self._finished:
            finished, self._finished = self._finished, []
            self._remember(finished)
            self._scope.outbox.note_all("completed", finished)

    def end(self, job: Job, *, remember: bool = True) -> None:
        """A job leaves before its last step. The caller audits why."""
        behind, lane = job.behind, job.line
        self.detach(job)
        self._remember([job])
        if not remember:
            self._scope.ledger.seen[job.id] = None
        if job is lane.stop:
            self.review(lane)
        elif behind is not None:
            self.move([behind])

    def stick(self, job: Job, status: Status, error: str) -> None:
        """A job can go no further without a person."""
        behind = job.behind
        self._stick(job, status, error)
        if job.phase == GONE and behind is not None:
            self.move([behind])

    def mark(self, job: Job, status: Status, error: str) -> Entry:
        """Give a job a status that it got at its present step, and audit that."""
        attempt, step = job.attempt, self._stages[job.stage].name
        entry = self.entry(job)
        entry.status, entry.since, entry.step, entry.error = status, self._scope.now(), step, printable(error)
        entry.attempts = attempt - 1
        why = {"reason" if status == "held" else "error": error}
        self._scope.outbox.note(status, job.key, job.source, job.record, step=step, attempt=attempt, **why)
        return entry

    def hold_up(self, job: Job) -> None:
        """Block a stuck job's lane, or set the job aside so that the lane goes on."""
        scope, lane = self._scope, job.line
        job.phase = WAITING
        self.changed_lanes[job.lane] = lane
        if scope.pipeline.blocks:
            if not _stopped(job):
                lane.stop = job
            return
        entry, place = self.entry(job), ASIDE + job.id[1:]
        entry.done = dict(job.results)
        if job.number == lane.end - 1:
            lane.aside = job.id.hex()
        self.detach(job)
        scope.ledger.open[entry_key(keys.digest(job.lane), job.number)] = None
        scope.ledger.open[place] = entry.encode(scope.stored_names)
        scope.ledger.seen[job.id] = OPEN + place

    def review(self, lane: Lane) -> None:
        """Look at a whole lane again, after one of its jobs stopped being stuck."""
        jobs = []
        job = lane.head
        while job is not None:
            jobs.append(job)
            job = job.behind
        lane.stop = next((job for job in jobs if job.entry and job.entry.stuck), None)
        self.move(jobs)

    def detach(self, job: Job) -> None:
        """Drop a job from memory."""
        lane, ahead, behind = job.line, job.ahead, job.behind
        if ahead is None:
            lane.head = behind
        else:
            ahead.behind = behind
            job.ahead = None
        if behind is None:
            lane.tail = ahead
        else:
            behind.ahead = ahead
            job.behind = None
        job.phase = GONE
        del self.jobs[job.id]
        self.weight -= job.weight
        if job.entry is None:
            self.fresh -= 1
        if lane.marked:
            self.changed_lanes[job.lane] = lane
        elif lane.head is None and job.lane not in self.changed_lanes:
            del self.lanes[job.lane]

    def _passes(self, job: Job) -> bool:
        """Whether a job has nothing to do at its step. If it has, it is queued or put to sleep."""
        entry, stage = job.entry, self._stages[job.stage]
        try:
            if (entry and stage.name in entry.done) or not self._applies(job):
                return True
            claimed = entry and stage.name in entry.claims and stage.kind != "idempotent"
            if stage.once_per and not claimed and not once.may_run(self._scope, stage, job):
                self._scope.outbox.note("step_skipped", job.key, job.source, step=stage.name, reason=_NOT_FIRST)
                return True
        except Invalid as error:
            if outage := outage_behind(error):
                delay = self._outages.probed(Wait("start", stage.name), str(error), probe_wait(outage))
                self._stall(job, delay + 0.01)  # behind the others, in case it is this one
            else:
                self._stick(job, "failed", str(error))
            return False
        if entry and (delay := entry.not_before - self._scope.now()) > 0:
            job.phase = SLEEPING
            job.alarm = asyncio.get_running_loop().call_later(delay, self._wake, job)
        else:
            job.phase = QUEUED
            self.queues[job.stage].append(job)
        return False

    def _applies(self, job: Job) -> bool:
        stage = self._stages[job.stage]
        if isinstance(job.value, Invalid):  # it was stored, and its format has changed since or met an outage
            job.value = self._scope.pipeline.parse(job.record.value or b"")
        if job.entry and stage.name in job.entry.claims:
            return True  # a call that may have been made has to be settled, whatever `when` says now
        return stage.when is None or stage.when.holds(job)

    def _ride(self, job: Job, taken: list[Job], most: int) -> None:
        index, rider = job.stage, job.behind
        while rider and len(taken) < most and rider.stage == index and rider.phase == WAITING:
            entry = rider.entry
            if entry and (entry.step or self._stages[index].name in entry.done):
                return
            try:
                if self._applies(rider):
                    rider.phase = RUNNING
                    taken.append(rider)
            except Invalid:
                return
            rider = rider.behind

    def _wake(self, job: Job) -> None:
        if job.phase == SLEEPING and not self._scope.draining:
            job.phase = WAITING
            self.move([job])

    def _stall(self, job: Job, delay: float) -> None:
        job.phase = SLEEPING
        job.alarm = asyncio.get_running_loop().call_later(delay, self._probe, job)

    def _probe(self, job: Job) -> None:
        """Of the jobs that an outage keeps from a step, one tries at a time, and the rest follow if it gets through."""
        if job.phase != SLEEPING or self._scope.draining:
            return
        outage = Wait("start", self._stages[job.stage].name)
        if delay := self._outages.remaining(outage):
            self._stall(job, delay)
            return
        self._wake(job)
        if not self._outages.remaining(outage):
            self._outages.end(outage)

    def _stick(self, job: Job, status: Status, error: str) -> None:
        self.mark(job, status, error).verifications = 0
        self.hold_up(job)
        self.left.set()

    def _remember(self, jobs: list[Job]) -> None:
        scope = self._scope
        seen = scope.ledger.seen
        stamp, covered = scope.stamp()
        for job in jobs:
            entry = job.entry
            if entry is None and job.sighted <= covered:
                seen[job.id] = stamp + job.fingerprint
                continue
            seen[job.id] = scope.stamp((entry or job).sighted)[0] + job.fingerprint
            if job.line.marked:
                scope.ledger.open[entry_key(keys.digest(job.lane), job.number)] = None
        self.left.set()


def new_entry(job: Job, now: float) -> Entry:
    read, version = job.record, job.origin.pipeline.key_version
    record = Record(read.offset, read.timestamp, read.key, read.value, read.headers)
    return Entry(job.id, job.key, job.lane, job.source, record, job.fingerprint, job.sighted, now, version, since=now)


def _stopped(job: Job) -> bool:
    stop = job.line.stop
    return stop is not None and job.number >= stop.number
