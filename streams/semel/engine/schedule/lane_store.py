"""Keep unfinished events in the ledger's `open`, so that the offset moves on and memory stays bounded.

Every commit stores the events that are still unfinished. A stored job may then be dropped from memory: at once if
its lane is blocked, and under pressure if it has to wait anyway. A lane's jobs in memory are always its first, but
for those that are parked.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy

from semel.engine import state
from semel.engine.commit.transaction import Transaction
from semel.engine.decode.batch import Batch
from semel.engine.event import Name, Origin
from semel.engine.schedule.batches import divided
from semel.engine.schedule.job import PARKED, QUEUED, RUNNING, SLEEPING, Gap, Job, Lane, job_of, jobs_of
from semel.engine.schedule.parking import Parking
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.schedule.timers import Timers
from semel.engine.state import Input
from semel.engine.takeover.renames import Course, Renames
from semel.ledger.formats import BLOCKED, STEP_NAMES, UNTIL, Entry, LaneMark, Rerun, entry_key
from semel.ledger.ledger import Ledger, Stored

#: A lane that has to wait longer than this leaves a full memory altogether.
LONG_WAIT = 5.0
_KEEP = 8  # and of any other, this many jobs stay
#: The names of this many lanes that are in the ledger alone are kept, which spares a look-up for each new event.
_NAMES = 4096


class LaneStore:
    """`may_load` says whether memory has room for a stored event."""

    def __init__(
        self,
        origin: Origin,
        ledger: Ledger,
        transaction: Transaction,
        scheduler: Scheduler,
        may_load: Callable[[], bool],
    ) -> None:
        self._may_load = may_load
        self._origin = origin
        self._renames = Renames(origin.pipeline, ledger.get(STEP_NAMES))
        self._ledger = ledger
        self._transaction = transaction
        self._scheduler = scheduler
        self._lanes = scheduler.lanes
        self._now = transaction.now
        self._parks = bool(scheduler.delays.tags)
        self.parking = Parking(scheduler, ledger)
        self.timers = Timers(ledger, transaction, scheduler.delays)
        self._names: set[Name] | None = None  # unless they are too many
        #: Is told of a lane that has left memory, and when it can go on. None is at once.
        self.on_stored: Callable[[Name, float | None], None] = lambda *_: None

    def admit(self, batch: Batch) -> None:
        """Put new events at the ends of their lanes: in the ledger, where earlier ones are waiting there."""
        self.recall(batch.lanes)
        tracked = self._lanes.by_name.keys()
        if tracked and not tracked.isdisjoint(batch.lanes):
            behind, batch = divided(batch, tracked)
            self._append(jobs_of(behind))
        if batch:
            self._scheduler.add(batch)

    def admit_jobs(self, jobs: list[Job]) -> None:
        names = [job.lane for job in jobs]
        self._scheduler.track({*names})
        self.recall(names)
        self._append(jobs)

    def admit_entry(self, entry: Entry) -> None:
        """Put an event that was set aside at the end of its lane."""
        lane = self.lane(entry.lane)
        lane.aside = None
        self._store_last(entry, lane)
        if lane.loaded == lane.end - 1:
            self._load_next(entry, lane)

    def admit_reruns(self, entries: list[Entry]) -> list[Job]:
        """Put them at the ends of their lanes. Returns the jobs of those that stay in memory."""
        lanes, names, jobs = self._lanes, [entry.lane for entry in entries], list[Job]()
        self._scheduler.track({*names})
        self.recall(names)
        for entry in entries:
            if (lane := lanes.by_name.get(entry.lane)) is not None and lane.loaded < lane.end:
                self._store_last(entry, lane)
            else:
                jobs.append(job_of(self._origin, entry))
        lanes.append_entries(jobs)
        self._scheduler.move(jobs)
        return jobs

    def open_in(
        self, name: Name, start: int, wanted: Callable[[bytes, Rerun | None], bool]
    ) -> Iterator[tuple[int, Entry]]:
        """A lane's open events from a number on, to be read. Each has the steps that it has passed as `done`."""
        self._scheduler.track({name})
        self.recall([name])
        if (lane := self._lanes.by_name.get(name)) is None:
            return

        def stored(first: int, end: int) -> Iterator[tuple[int, Entry]]:
            entries = self._ledger.entries(lane.digest, max(first, start), end)
            return ((n, entry) for n, entry in entries if entry and wanted(entry.id, entry.rerun))

        for job in lane:
            if isinstance(job, Gap):
                yield from stored(job.number, job.end)
            elif job.number >= start and wanted(job.id, job.rerun):
                entry = copy(job.entry) if job.entry else job.new_entry(0)
                passed = dict.fromkeys(stage.name for stage in self._origin.pipeline.stages[: job.stage])
                entry.done = passed | entry.done
                yield job.number, entry
        yield from stored(lane.loaded, lane.end)

    def unblock(self, stored: Stored) -> None:
        """An event that is in its lane in the ledger can go on. If it is the first, that needs no second look-up."""
        lane = self.lane(stored.entry.lane)
        lane.waits = None
        if lane.head is None and stored.key == entry_key(lane.digest, lane.loaded):
            self._load_next(stored.entry, lane)

    def drop_if_empty(self, name: Name) -> None:
        """Have the next commit remove the mark and timers of a lane whose events have all left, without loading it."""
        lane = self.lane(name)
        first = lane.loaded if lane.head is None else lane.head.number
        if lane.first_job is None and not any(entry for _, entry in self._ledger.entries(lane.digest, first, lane.end)):
            while lane.head is not None:
                self._lanes.unlink(lane.head)
            lane.loaded, lane.waits = lane.end, None

    def job(self, entry: Entry) -> Job:
        """The job of a stored entry, under the pipeline as it is now."""
        if entry.done or entry.claims:
            self._renames.check_event(Course.of(entry))
        return job_of(self._origin, entry)

    def lane(self, name: Name) -> Lane:
        """A lane, to be changed. The next commit stores its mark, and has it loaded if it can go on."""
        lanes = self._lanes
        self._scheduler.track({name})
        self.recall([name])
        lane = lanes.changed_lanes[name] = lanes.by_name[name] = lanes.by_name.get(name) or Lane(name)
        self._transaction.wanted.set()
        return lane

    def recall(self, names: Sequence[Name]) -> None:
        """Bring the marks of these lanes into memory, where the ledger has any."""
        lanes, count = self._lanes, self._ledger.progress.lanes
        if not count:
            self._names = set()
            return
        if self._names is None and count < _NAMES // 2:
            self._names = self._ledger.marked_lanes()
        wanted = {*names} if self._names is None else self._names.intersection(names)
        if not (absent := [name for name in wanted if name not in lanes.by_name]):
            return
        for mark in self._ledger.marks(sorted(absent)):
            lane = lanes.by_name[mark.lane] = lanes.changed_lanes[mark.lane] = Lane(mark.lane)
            lane.loaded, lane.end, lane.waits, lane.aside = mark.first, mark.end, mark.waits, mark.aside
            lane.marked, lane.parked = True, mark.parked
            self.parking.restore(lane, mark)

    def save(self, budget: int, paused: Sequence[bool]) -> None:
        """Stage all that changed in memory, for a commit. `paused` is for each step."""
        lanes, store = self._lanes, self._ledger.store_entry
        self._scheduler.track()
        if self._parks:
            self.parking.wake()
        for job in lanes.jobs.values() if lanes.fresh else ():
            if job.entry is None:
                lanes.entry(job)
        delayed = self.parking.choose() if self._parks else []
        for job in lanes.changed_jobs:
            entry, lane = job.entry, job.line
            assert entry is not None
            job.record_progress()
            if entry.status == "received" and (job.stage or job.phase == RUNNING):
                state.apply(entry, Input.START)
            store(entry, lane.digest, job.number, new=not job.stored)
            if not job.stored or lane.stop is not None:
                job.stored, lanes.changed_lanes[job.lane] = True, lane
        lanes.changed_jobs = {}
        if self._parks:
            self.parking.park(delayed)
        if lanes.weight >= budget:
            self._relieve(budget, paused)
        for lane in list(lanes.changed_lanes.values()):
            if lane.stop is not None and lane.stop is lane.first_job:
                self._shed(lane, lane.stop.number, BLOCKED)
            self._mark(lane)
        self.timers.seal()
        lanes.changed_lanes = {}

    def _load_next(self, entry: Entry, lane: Lane) -> None:
        if self._may_load():
            self._lanes.attach(job := self.job(entry), lane, lane.loaded)
            lane.loaded += 1
            self._scheduler.move([job])

    def _append(self, jobs: list[Job]) -> None:
        lanes, kept, now = self._lanes, [], self._now()
        for job in jobs:
            lane = lanes.by_name.get(job.lane)
            if lane is not None and lane.aside is not None:
                lane.aside = None  # overtaken
                lanes.changed_lanes[job.lane] = lane
            if lane is None or lane.loaded == lane.end:
                kept.append(job)
            else:
                self._store_last(job.new_entry(now), lane)
        self._scheduler.add_jobs(kept)

    def _store_last(self, entry: Entry, lane: Lane) -> None:
        entry.revision = self._ledger.revision()
        self._ledger.store_entry(entry, lane.digest, lane.end, new=True)
        lane.end += 1
        self._lanes.changed_lanes[lane.name] = lane

    def _mark(self, lane: Lane) -> None:
        first = lane.loaded if lane.head is None else lane.head.number
        needed = first < lane.end or lane.aside is not None
        parked, may_grow = self.parking.stored(lane) if self._parks else (), lane.may_grow
        if needed or lane.marked:
            waits = lane.waits if may_grow and lane.stop is None else None
            mark = LaneMark(lane.name, first, lane.end, waits, lane.aside, parked) if needed else None
            self._ledger.store_mark(lane.digest, mark, had_one=lane.marked)
        if parked != lane.parked:
            self._ledger.store_timers(lane.digest, lane.name, lane.parked, parked)
        self.timers.add(parked)
        lane.marked, lane.parked = needed, parked
        if parked and any(self.parking.due_gaps(lane)):
            self.on_stored(lane.name, None)
        if may_grow and (lane.waits is None or lane.waits.startswith(UNTIL)):
            self.on_stored(lane.name, float(lane.waits[1:]) if lane.waits else None)
        if lane.first_job is not None:
            return
        while lane.head is not None:  # its gaps, which would be left to the garbage collector
            self._lanes.unlink(lane.head)
        del self._lanes.by_name[lane.name]
        if self._names is not None:
            (self._names.add if needed else self._names.discard)(lane.name)
            self._names = self._names if len(self._names) <= _NAMES else None

    def _relieve(self, budget: int, paused: Sequence[bool]) -> None:
        """When memory is full of jobs that only wait, make room for ones that can run."""
        queues, stages, now = self._scheduler.queues, self._origin.pipeline.stages, self._now()
        busy = any(queue and not off for queue, off in zip(queues, paused, strict=True))
        if not stages or busy or (paused[0] and self._may_load()):
            return  # a step is the bottleneck, and the source topic is the better place for a backlog
        for lane in list(self._lanes.by_name.values()):
            if (head := lane.first_job) is None:
                continue
            if head.phase == QUEUED:
                self._shed(lane, head.number, stages[head.stage].name)
            elif (
                head.phase == SLEEPING
                and head.entry
                and (until := head.next_look or head.entry.not_before) > now + LONG_WAIT
            ):
                self._shed(lane, head.number, f"{UNTIL}{until}")
            else:
                kept_up_to = head.number + (_KEEP if head.weight * _KEEP < budget // 8 else 1)
                self._shed(lane, max([kept_up_to, *(job.number + 1 for job in lane if job.phase == PARKED)]), None)
        for queue in queues:
            kept = [job for job in queue if job.phase == QUEUED]
            queue.clear()
            queue.extend(kept)

    def _shed(self, lane: Lane, first: int, waits: str | None) -> None:
        """Drop the jobs and gaps from a number on."""
        lanes = self._lanes
        while (job := lane.tail) is not None and job.number >= first and job.phase != RUNNING and not job.unused:
            lanes.changed_lanes[job.lane] = lane
            if job.phase == SLEEPING and job.alarm is not None:
                job.alarm.cancel()
            if job.phase == PARKED:
                lanes.unlink(job)
            else:
                lanes.detach(job, finished=False)
            lanes.progress.set()
            lane.loaded = job.number
            if job is lane.stop:
                lane.stop = None
        if lane.first_job is None:
            lane.waits = waits
