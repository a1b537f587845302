"""Keep unfinished events in the ledger's `open`, so that the offset moves on and memory stays bounded.

Every commit stores the jobs that are still unfinished. A stored job may then be dropped from memory: at once if
its lane is blocked, and under pressure if it has to wait anyway. A lane's jobs in memory are always its first.
"""

import asyncio
from collections.abc import Callable, Iterator

from semel.core import keys
from semel.engine.convoy import Convoy
from semel.engine.schedule.job import GONE, QUEUED, RUNNING, SLEEPING, Job, Lane, revived
from semel.engine.schedule.scheduler import LaneName, Scheduler, new_entry
from semel.engine.scope import Scope
from semel.engine.takeover.renames import Course, Renames
from semel.ledger.formats import BLOCKED, LANE, OPEN, STEP_NAMES, UNTIL, Entry, LaneMark, entry_key, past
from semel.log import TopicPartition
from semel.pipeline.stage import Stage

_KEEP = 8  # under pressure, how many of a lane's first jobs stay in memory
_LONG_WAIT = 5.0  # and a lane that has to wait longer than this leaves it altogether
_LOAD = 64
_SCAN = 512


class LaneStore:
    def __init__(self, scope: Scope, lanes: Scheduler, convoy: Convoy, paused: Callable[[Stage], bool]) -> None:
        self._scope = scope
        self._lanes = lanes
        self._convoy = convoy
        self._paused = paused
        self._renames = Renames(scope.pipeline, scope.ledger.get(STEP_NAMES))
        self._wanted: dict[LaneName, None] = {}
        self._rescan = True
        self._alarm: asyncio.TimerHandle | None = None
        self._work = asyncio.Event()
        self._work.set()

    @property
    def idle(self) -> bool:
        """Whether nothing in the ledger is waiting to be loaded."""
        return not self._work.is_set() and self._alarm is None

    def admit(self, jobs: list[Job]) -> None:
        """Put new jobs at the ends of their lanes: in the ledger, where earlier ones are waiting there."""
        lanes, pipeline = self._lanes, self._scope.pipeline
        self._convoy.disband()
        # Where a key is its own lane, a new key's lane is empty, unless an earlier key_version had that key too.
        may_be_in_use = pipeline.order_by or pipeline.key_version > 1
        if may_be_in_use and (self._scope.ledger.progress.lanes or lanes.changed_lanes):
            self._recall([job.lane for job in jobs])
            jobs = [job for job in jobs if not self._shelve(job)]
        lanes.add(jobs)

    def save(self) -> None:
        """Stage all that changed in memory, for a commit."""
        lanes = self._lanes
        self._convoy.disband()
        for job in lanes.jobs.values() if lanes.fresh else ():
            if job.entry is None:
                lanes.entry(job)
        for job in dict.fromkeys(lanes.changed_jobs):
            if job.phase != GONE and (entry := job.entry):
                entry.done = dict(job.results)
                if entry.status == "received" and (job.stage or job.phase == RUNNING):
                    entry.status = "processing"
                self._store(entry, job.line, job.number)
        lanes.changed_jobs = []
        self._relieve()
        for name, lane in list(lanes.changed_lanes.items()):
            if lane.stop is not None and lane.stop is lane.head:
                self._shed(lane, 0, BLOCKED)
            self._mark(name, lane)
        lanes.changed_lanes = {}

    def lane(self, name: LaneName) -> Lane:
        """A lane, to be changed. The next commit stores its mark, and has it loaded if it can go on."""
        self._convoy.disband()
        self._recall([name])
        lane = self._lanes.changed_lanes[name] = self._lanes.lanes.setdefault(name, Lane())
        self._scope.outbox.wanted.set()
        return lane

    def job(self, entry: Entry) -> Job:
        """The job of a stored entry, under the pipeline as it is now."""
        self._renames.check_event(Course.of(entry.rename(self._scope.present_names)))
        job = revived(self._scope.origin(TopicPartition(*entry.source[:2])), entry.record)
        job.id, job.key, job.lane, job.fingerprint = entry.id, entry.key, entry.lane, entry.fingerprint
        job.entry = entry
        return job

    def rescan(self) -> None:
        """A step was resumed or a wait is over, so lanes in the ledger may be able to go on."""
        self._rescan = True
        self._work.set()

    async def load(self) -> None:
        """Bring back the lanes that can go on, as memory allows."""
        scope, lanes = self._scope, self._lanes
        scan: Iterator[list[LaneName]] = iter(())
        while True:
            await self._work.wait()
            if self._wanted:
                # Past the budget that intake keeps to, so that new events do not starve older ones.
                while lanes.weight >= 2 * scope.budget:
                    scope.outbox.wanted.set()
                    lanes.left.clear()
                    await lanes.left.wait()
                names = list(self._wanted)[:_SCAN]
                self._recall(names)
                for name in names:
                    if lanes.weight < 2 * scope.budget:
                        del self._wanted[name]
                        self._load(name)
            elif (found := next(scan, None)) is not None:
                self._wanted.update(dict.fromkeys(found))
            elif self._rescan:
                self._rescan = False
                if scope.ledger.progress.lanes:
                    await scope.outbox.committed()  # a scan sees only what is committed
                    scan = self._scan()
            else:
                self._work.clear()
            await asyncio.sleep(0)

    def _scan(self) -> Iterator[list[LaneName]]:
        pipeline, start = self._scope.pipeline, LANE
        while pairs := self._scope.ledger.store.scan(start, past(LANE), _SCAN):
            start = pairs[-1][0] + b"\0"
            hopeless = {stage.name for stage in pipeline.stages if self._paused(stage)}
            hopeless |= {BLOCKED} if pipeline.blocks else set()
            marks = (LaneMark.decode(value) for _, value in pairs)
            yield [m.lane for m in marks if m.first < m.end and m.waits not in hopeless and self._is_due(m.waits)]

    def _is_due(self, waits: str | None) -> bool:
        """False for a lane that waits for a later time. The ledger is then scanned again at that time."""
        if waits is None or not waits.startswith(UNTIL) or (delay := float(waits[1:]) - self._scope.now()) <= 0:
            return True
        loop = asyncio.get_running_loop()
        when = loop.time() + max(delay, _LONG_WAIT)
        if self._alarm is None or when < self._alarm.when():
            if self._alarm is not None:
                self._alarm.cancel()
            self._alarm = loop.call_at(when, self._ring)
        return False

    def _ring(self) -> None:
        self._alarm = None
        self.rescan()

    def _load(self, name: LaneName) -> None:
        scope, lanes = self._scope, self._lanes
        lane = lanes.lanes.get(name)
        if lane is None or lane.head is not None:
            return
        lanes.changed_lanes[name], lane.waits = lane, None
        scope.outbox.wanted.set()
        digest, room, jobs = keys.digest(name), scope.budget // 8, list[Job]()
        while lane.loaded < lane.end and len(jobs) < _LOAD and room > 0:
            if data := scope.ledger.get(entry_key(digest, lane.loaded)):
                entry = Entry.decode(data)
                if entry.stuck and scope.pipeline.blocks:
                    lane.waits = None if jobs else BLOCKED
                    break
                job = self.job(entry)
                job.number = lane.loaded
                lanes.attach(job, lane)
                jobs.append(job)
                room -= job.weight
            lane.loaded += 1
        for job in jobs:
            if job.entry and job.entry.stuck:
                lanes.hold_up(job)
        lanes.move(jobs)

    def _recall(self, names: list[LaneName]) -> None:
        """Bring the marks of these lanes into memory, where the ledger has any."""
        lanes = self._lanes
        names = [name for name in dict.fromkeys(names) if name not in lanes.lanes]
        for name, data in zip(names, self._scope.ledger.get_many([_mark_key(n) for n in names]), strict=True):
            if data is not None:
                mark = LaneMark.decode(data)
                lane = lanes.lanes[name] = lanes.changed_lanes[name] = Lane()
                lane.loaded, lane.end, lane.waits, lane.aside = mark.first, mark.end, mark.waits, mark.aside
                lane.marked = True

    def _shelve(self, job: Job) -> bool:
        lane = self._lanes.lanes.get(job.lane)
        if lane is None:
            return False
        if lane.aside is not None:
            lane.aside = None  # overtaken
            self._lanes.changed_lanes[job.lane] = lane
        if lane.loaded == lane.end:
            return False
        entry = job.entry or new_entry(job, self._scope.now())
        entry.revision = self._scope.revision()
        self._store(entry, lane, lane.end)
        lane.end += 1
        return True

    def _store(self, entry: Entry, lane: Lane, number: int) -> None:
        ledger, place = self._scope.ledger, entry_key(keys.digest(entry.lane), number)
        ledger.open[place] = entry.encode(self._scope.stored_names)
        ledger.seen[entry.id] = OPEN + place
        self._lanes.changed_lanes[entry.lane] = lane

    def _mark(self, name: LaneName, lane: Lane) -> None:
        ledger = self._scope.ledger
        first = lane.loaded if lane.head is None else lane.head.number
        needed = first < lane.end or lane.aside is not None
        if needed:
            ledger.open[_mark_key(name)] = LaneMark(name, first, lane.end, lane.waits, lane.aside).encode()
        elif lane.marked:
            ledger.open[_mark_key(name)] = None
        ledger.progress.lanes += needed - lane.marked
        lane.marked = needed
        if lane.head is None:
            del self._lanes.lanes[name]
            if first < lane.end and lane.waits is None:
                self._wanted[name] = None
                self._work.set()

    def _relieve(self) -> None:
        """When memory is full of jobs that only wait, make room for ones that can run."""
        lanes, stages, now = self._lanes, self._scope.pipeline.stages, self._scope.now()
        if lanes.weight < self._scope.budget:
            return
        paused = [self._paused(stage) for stage in stages]
        if paused[0] or any(queue and not off for queue, off in zip(lanes.queues, paused, strict=True)):
            return  # a step is the bottleneck, and the source topic is the better place for a backlog
        for lane in list(lanes.lanes.values()):
            if (head := lane.head) is not None:
                if head.phase == QUEUED:
                    self._shed(lane, 0, stages[head.stage].name)
                elif head.phase == SLEEPING and head.entry and head.entry.not_before > now + _LONG_WAIT:
                    self._shed(lane, 0, f"{UNTIL}{head.entry.not_before}")
                    self._is_due(lane.waits)
                else:
                    self._shed(lane, _KEEP if head.weight * _KEEP < self._scope.budget // 8 else 1, None)
        for queue in lanes.queues:
            kept = [job for job in queue if job.phase == QUEUED]
            queue.clear()
            queue.extend(kept)

    def _shed(self, lane: Lane, keep: int, waits: str | None) -> None:
        lanes = self._lanes
        first = (lane.head.number if lane.head else 0) + keep
        while (job := lane.tail) is not None and job.number >= first and job.phase != RUNNING:
            lanes.changed_lanes[job.lane] = lane
            if job.phase == SLEEPING:
                job.alarm.cancel()
            lanes.detach(job)
            lanes.left.set()
            lane.loaded = job.number
            if job is lane.stop:
                lane.stop = None
        if lane.head is None:
            lane.waits = waits


def _mark_key(name: LaneName) -> bytes:
    return LANE + keys.digest(name)
