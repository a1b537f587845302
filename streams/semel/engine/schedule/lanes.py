"""The jobs in memory, linked into their lanes, and which of them the next commit has to store."""

import asyncio
from collections.abc import Callable

from semel.engine.event import Name
from semel.engine.schedule.job import GONE, PARKED, Job, Lane
from semel.ledger.formats import Entry


class Lanes:
    """`revision` gives a new one for an entry. `changed` is told when there is something to store."""

    def __init__(self, now: Callable[[], float], revision: Callable[[], str], changed: Callable[[], None]) -> None:
        self._now = now
        self._revision = revision
        self._changed = changed
        self.by_name: dict[Name, Lane] = {}
        self.jobs: dict[bytes, Job] = {}
        self.weight = 0
        #: How many jobs have no entry yet.
        self.fresh = 0
        #: What the next commit must store, if it is still unfinished then, beside the jobs that have no entry.
        self.changed_jobs: dict[Job, None] = {}
        self.changed_lanes: dict[Name, Lane] = {}
        #: Is told of a lane whose jobs have all finished, and which has more in the ledger.
        self.on_empty: Callable[[Name], None] = lambda _: None
        #: Set whenever events have got on, so that there may be room for more.
        self.progress = asyncio.Event()

    def append(self, jobs: list[Job]) -> None:
        """Put jobs with no entry at the ends of their lanes. Nothing of those lanes may be waiting in the ledger."""
        lanes, by_id, weight = self.by_name, self.jobs, 0
        for job in jobs:
            lane = lanes.get(job.lane)
            if lane is None:
                lane = lanes[job.lane] = Lane(job.lane)
            job.number = lane.end
            lane.loaded = lane.end = job.number + 1
            job.line, job.ahead, job.behind = lane, lane.tail, None
            if lane.tail is None:
                lane.head = job
            else:
                lane.tail.behind = job
            lane.tail = by_id[job.id] = job
            weight += job.weight
        self.weight += weight
        self.fresh += len(jobs)

    def append_entries(self, jobs: list[Job]) -> None:
        """As `append`, for jobs that have an entry from their start."""
        self.append(jobs)
        self.fresh -= len(jobs)
        for job in jobs:
            self.entry(job)

    def attach(self, job: Job, lane: Lane, number: int, before: Job | None = None) -> None:
        """Put back a job that was loaded from the ledger."""
        job.line, job.number, job.stored = lane, number, True
        self.link(job, before)
        self.jobs[job.id] = job
        self.weight += job.weight

    def link(self, job: Job, before: Job | None = None) -> None:
        """Put a job or a gap into its lane, by default at the end."""
        lane = job.line
        ahead = job.ahead = lane.tail if before is None else before.ahead
        job.behind = before
        if ahead is None:
            lane.head = job
        else:
            ahead.behind = job
        if before is None:
            lane.tail = job
        else:
            before.ahead = job

    def unlink(self, job: Job) -> None:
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

    def entry(self, job: Job) -> Entry:
        """A job's entry, to be changed. The next commit stores it."""
        entry = job.entry
        if entry is None:
            entry = job.entry = job.new_entry(self._now())
            self.fresh -= 1
        entry.revision = self._revision()
        self.changed_jobs[job] = None
        self._changed()
        return entry

    def detach(self, job: Job, *, finished: bool = True) -> None:
        """Drop a job from memory."""
        self.unlink(job)
        lane, job.phase = job.line, GONE
        del self.jobs[job.id]
        self.weight -= job.weight
        if job.entry is None:
            self.fresh -= 1
        else:
            self.changed_jobs.pop(job, None)
        if lane.marked or job.lane in self.changed_lanes:
            self.changed_lanes[job.lane] = lane
            if finished and (lane.loaded < lane.end if lane.head is None else lane.head.phase == PARKED):
                self.on_empty(job.lane)
        elif lane.head is None:
            del self.by_name[job.lane]
