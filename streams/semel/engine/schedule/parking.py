"""Park events that wait for their time: they leave memory at a commit, and a gap keeps their place in the lane.

The events behind a gap go on through the steps before the one that it waits for, and then join it. A gap says nothing
that its entries do not, so it can always be dropped: what it stood for is then loaded like any stored event.
"""

from collections.abc import Callable, Iterator
from itertools import chain

from semel.engine.schedule.job import DELAYED, WAITING, Gap, Job, Lane
from semel.engine.schedule.scheduler import Scheduler
from semel.ledger.formats import NEVER, Entry, LaneMark, Parked
from semel.ledger.ledger import Ledger

#: No more of a gap is loaded while this many jobs are ahead of it.
_MOST_AHEAD = 64
#: The `until` of a gap whose first event has to be loaded, to see for how long it waits. It needs no timer.
_UNKNOWN = 0


class Parking:
    """It alone makes and changes gaps."""

    def __init__(self, scheduler: Scheduler, ledger: Ledger) -> None:
        self._ledger = ledger
        self._scheduler = scheduler
        self._lanes = scheduler.lanes
        self._delays = scheduler.delays

    def wake(self) -> None:
        """Look again at the delayed jobs that may need no parking."""
        now = self._delays.now()
        delayed = (job for lane in self._lanes.changed_lanes.values() for job in lane if job.phase == DELAYED)
        for job in [job for job in delayed if not now < job.until < NEVER]:
            self._scheduler.wake(job)

    def choose(self) -> list[Job]:
        """The jobs to `park`, once their entries are stored."""
        lanes, chosen = self._lanes, list[Job]()
        lanes.changed_lanes.update((job.lane, job.line) for job in lanes.changed_jobs)
        for lane in lanes.changed_lanes.values():
            stage = None  # that the node ahead waits for
            for job in lane:
                if isinstance(job, Gap):
                    stage = job.stage
                elif job.stopped or not (job.phase == DELAYED or (job.phase == WAITING and job.stage == stage)):
                    stage = None
                else:
                    stage = job.stage
                    chosen.append(job)
        for job in chosen:
            if job.entry is None or job.entry.step is None or not self._delays.has_reached(job.entry, job.stage):
                entry = lanes.entry(job)
                entry.step = entry.step or job.origin.pipeline.stages[job.stage].name
        return chosen

    def park(self, jobs: list[Job]) -> None:
        lanes = self._lanes
        for job in jobs:
            gap, behind = job.ahead, job.behind
            if not isinstance(gap, Gap) or gap.stage != job.stage:
                lanes.link(gap := Gap(job.line, job.number, job.stage, job.until), before=job)
            gap.end = job.number + 1
            if isinstance(behind, Gap) and behind.stage == job.stage:
                gap.end = behind.end
                lanes.unlink(behind)
            if job.phase == DELAYED and job.alarm is not None:
                job.alarm.cancel()
            lanes.detach(job, finished=False)
        for gap in chain.from_iterable(lanes.changed_lanes.values()):
            if isinstance(gap, Gap) and gap.until == NEVER and not self._delays.still_waits(gap):
                gap.until = _UNKNOWN
        lanes.progress.set()

    def unpark(self, gap: Gap, job_of: Callable[[Entry], Job], room: int) -> list[Job]:
        """Load its events that are due, and one more: that one's step says for how long the rest wait."""
        lanes, lane, jobs = self._lanes, gap.line, list[Job]()
        lanes.changed_lanes[lane.name], lane.waits, gap.until = lane, None, _UNKNOWN
        for number, entry in self._ledger.entries(lane.digest, gap.number, gap.end):
            gap.number = number + 1
            if entry is not None:
                jobs.append(job := job_of(entry))
                lanes.attach(job, lane, number, before=gap)
                if (room := room - job.weight) <= 0 or not self._delays.may_be_due(gap.stage, job):
                    break
        if gap.number == gap.end:
            lanes.unlink(gap)
        return jobs

    def look_again(self, lane: Lane) -> None:
        """One of a lane's stored events has left, and may have been the first of a gap."""
        for gap in lane:
            if isinstance(gap, Gap):
                gap.until = _UNKNOWN

    def stored(self, lane: Lane) -> tuple[Parked, ...]:
        """A lane's gaps, for its mark. Jobs ahead of one are stored as a gap too, which the next owner loads."""
        tags, parked = self._delays.tags, list[Parked]()
        for gap in lane:
            if isinstance(gap, Gap) and not gap.stopped:
                if gap.ahead is not None and not isinstance(gap.ahead, Gap):
                    parked.append(Parked(gap.number, tags[gap.stage], _UNKNOWN))
                parked.append(Parked(gap.end, tags[gap.stage], gap.until))
        return tuple(parked)

    def restore(self, lane: Lane, mark: LaneMark) -> None:
        for end, tag, until in mark.parked:
            if (stage := self._delays.indexes.get(tag)) is None:
                lane.waits = None  # that was about a later event than those that now have to be loaded
                return
            self._lanes.link(gap := Gap(lane, lane.loaded, stage, until))
            gap.end = lane.loaded = end

    def is_due(self, parked: Parked) -> bool:
        stage = self._delays.indexes.get(parked.step)
        return stage is None or parked.until <= self._delays.clock(stage)

    def due_gaps(self, lane: Lane) -> Iterator[Gap]:
        """Those whose first event could start its step."""
        jobs = 0
        for node in list(lane):
            if not isinstance(node, Gap):
                jobs += 1
            elif jobs >= _MOST_AHEAD or node.stopped:
                return
            elif node.until <= self._delays.clock(node.stage) and (node.ahead is None or node.ahead.stage > node.stage):
                yield node
