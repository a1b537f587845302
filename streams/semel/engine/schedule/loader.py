"""Bring stored lanes back into memory when they can go on, as far as there is room."""

import asyncio
import math
from collections import deque
from collections.abc import Iterator

from semel.engine.commit.transaction import Transaction
from semel.engine.event import Name
from semel.engine.schedule.job import Job, Lane
from semel.engine.schedule.lane_store import LONG_WAIT, LaneStore
from semel.engine.schedule.read_ahead import ReadAhead
from semel.engine.schedule.scheduler import Scheduler
from semel.ledger.formats import BLOCKED, UNTIL, LaneMark
from semel.ledger.ledger import Ledger
from semel.log import CHUNK
from semel.pipeline.pipeline import Pipeline

#: A lane gets this many events at first, and twice as many each time that it gets through them within `_QUICK`.
_WINDOW, _QUICK = 64, 0.25
#: Past this many lanes that could go on, the rest are found by a scan.
_MOST_WANTED = 16_384


class Loader:
    def __init__(
        self,
        pipeline: Pipeline,
        ledger: Ledger,
        transaction: Transaction,
        scheduler: Scheduler,
        store: LaneStore,
        read_ahead: ReadAhead,
    ) -> None:
        self._pipeline = pipeline
        self._ledger = ledger
        self._transaction = transaction
        self._scheduler = scheduler
        self._store = store
        self._read_ahead = read_ahead
        self._loop = asyncio.get_running_loop()
        self._wanted: deque[Name] = deque()
        self._windows: dict[Name, tuple[int, float]] = {}  # the last one's size and time
        self._rescan = True
        self._alarm: asyncio.TimerHandle | None = None
        self._work = asyncio.Event()
        self._work.set()
        self._caught_up = asyncio.Event()
        store.on_stored = self._stored
        scheduler.lanes.on_empty = self._want

    @property
    def idle(self) -> bool:
        """Whether nothing in the ledger is waiting to be loaded."""
        return not self._work.is_set() and self._alarm is None

    def rescan(self) -> None:
        """A step was resumed or a wait is over, so lanes in the ledger may be able to go on."""
        self._rescan = True
        self._work.set()

    async def fire(self, names: list[Name]) -> None:
        """The timers of these lanes are due. Returns when it can take more."""
        if names:
            self._wanted += names
            self._work.set()
            self._caught_up.clear()
            await self._caught_up.wait()

    async def run(self) -> None:
        scan: Iterator[list[Name]] = iter(())
        while True:
            await self._work.wait()
            if self._wanted:
                await self._read_ahead.room_to_load()
                self._load_some()
                if len(self._wanted) < CHUNK:
                    self._caught_up.set()
            elif (found := next(scan, None)) is not None:
                self._wanted += found
            elif self._rescan:
                self._rescan = False
                if self._ledger.progress.lanes:
                    await self._transaction.committed()  # a scan sees only what is committed
                    scan = self._scan()
            else:
                self._work.clear()
            await asyncio.sleep(0)

    def _want(self, name: Name) -> None:
        if len(self._wanted) < _MOST_WANTED:
            self._wanted.append(name)
            self._work.set()
        else:
            self.rescan()

    def _stored(self, name: Name, until: float | None) -> None:
        if until is None or self._is_due(until):
            self._want(name)

    def _scan(self) -> Iterator[list[Name]]:
        pipeline = self._pipeline
        for marks in self._ledger.committed_marks():
            hopeless = {stage.name for stage, off in zip(pipeline.stages, self._read_ahead.paused, strict=True) if off}
            hopeless |= {BLOCKED} if pipeline.blocks else set()
            yield [mark.lane for mark in marks if self._can_go_on(mark, hopeless)]

    def _can_go_on(self, mark: LaneMark, hopeless: set[str]) -> bool:
        _, first, end, waits, _, parked = mark
        if parked and any(map(self._store.parking.is_due, parked)):
            return True
        if (parked[-1].end if parked else first) >= end or waits in hopeless:
            return False
        return not (waits and waits.startswith(UNTIL)) or self._is_due(float(waits[1:]))

    def _is_due(self, until: float) -> bool:
        """If it is not, the ledger is scanned again when it is."""
        if (delay := until - self._transaction.now()) <= 0:
            return True
        when = self._loop.time() + max(delay, LONG_WAIT)
        if self._alarm is None or when < self._alarm.when():
            if self._alarm is not None:
                self._alarm.cancel()
            self._alarm = self._loop.call_at(when, self._ring)
        return False

    def _ring(self) -> None:
        self._alarm = None
        self.rescan()

    def _load_some(self) -> None:
        wanted, lanes, jobs = self._wanted, self._scheduler.lanes, list[Job]()
        parking, behind = self._store.parking, list[Job]()  # the jobs behind gaps, which may turn out to be empty
        names = [wanted.popleft() for _ in range(min(len(wanted), CHUNK))]
        self._store.recall(names)
        for index, name in enumerate(names):
            if not self._read_ahead.may_load:
                wanted.extendleft(reversed(names[index:]))
                break
            if (lane := lanes.by_name.get(name)) is None:
                continue
            for gap in parking.due_gaps(lane) if lane.parked else ():
                behind += filter(None, [gap.behind])
                jobs += parking.unpark(gap, self._store.job, self._read_ahead.budget // 2)
            if lane.may_grow:
                jobs += self._load(lane)
        self._read_ahead.charge(sum(job.weight for job in jobs))
        self._transaction.wanted.set()
        for job in jobs:
            if job.entry and job.entry.stuck:
                self._scheduler.hold_up(job)
        self._scheduler.move(jobs + behind)

    def _load(self, lane: Lane) -> list[Job]:
        lanes, jobs, now = self._scheduler.lanes, list[Job](), self._loop.time()
        lanes.changed_lanes[lane.name], lane.waits = lane, None
        last, at = self._windows.pop(lane.name, (0, -math.inf))
        quick = now - at < _QUICK
        most, room = max(_WINDOW, 2 * last if quick else last // 2), self._read_ahead.budget // (2 if quick else 8)
        for number, entry in self._ledger.entries(lane.digest, lane.loaded, lane.end):
            if entry is not None:
                if entry.stuck and (self._pipeline.blocks or (entry.rerun and entry.rerun.blocks)):
                    lane.waits = None if jobs else BLOCKED
                    return jobs
                jobs.append(job := self._store.job(entry))
                lanes.attach(job, lane, number)
                room -= job.weight
            lane.loaded = number + 1
            if len(jobs) >= most or room <= 0:
                break
        if lane.loaded < lane.end and len(self._windows) < _MOST_WANTED:
            self._windows[lane.name] = len(jobs), now
            if quick and room <= 0:
                self._read_ahead.give_way()
        return jobs
