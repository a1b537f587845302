"""`delay` and `debounce`: say when an event may start its step. Times are in milliseconds, as records have them."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from semel.core import keys
from semel.core.json import dumps, loads
from semel.engine.event import Name
from semel.engine.schedule.job import Gap, Job, Lane
from semel.ledger.formats import NEVER, Entry, state_key
from semel.ledger.ledger import Ledger
from semel.pipeline.pipeline import Pipeline

#: Beside a time, what `Delays.until` may give.
NOW, SUPERSEDED = 0, -1
#: A debounce looks at no more than this many events for the next that counts.
_FURTHEST = 256


class _Open(NamedTuple):
    id: bytes
    timestamp: int
    arrived: bool  # at the step that waits
    passed: bool  # that step, before it was set aside or rerun


class Delays:
    def __init__(self, pipeline: Pipeline, ledger: Ledger, now: Callable[[], float]) -> None:
        self._stages = stages = pipeline.stages
        self._ledger = ledger
        self._now = now
        #: For each step that waits, by its index, what the ledger knows it by. A deploy that changes its wait, or the
        #: steps before it, changes that, so that parked events are looked at again.
        self.tags = {index: self._tag(index) for index, stage in enumerate(stages) if stage.wait}
        self.indexes = {tag: index for index, tag in self.tags.items()}
        #: Every record that the source had at this time has reached the ledger.
        self.read_through = 0

    def now(self) -> int:
        return int(self._now() * 1000)

    def clock(self, index: int) -> int:
        """A debounce is not over while a later event could still be in the backlog."""
        return min(self.read_through, self.now()) if self._stages[index].debounce else self.now()

    def until(self, job: Job) -> int:
        """For a job that is the next of its lane at a step that waits. `NEVER` is until a later event gets there."""
        index, stage = job.stage, self._stages[job.stage]
        if job.rerun and stage.debounce:
            return NOW  # its repair has left out the events that give way
        due, began = self._due(index, job.lane, job.id, job.record.timestamp)
        if due > self.now():
            return due
        if not stage.debounce:
            return NOW
        if (later := self._heir(self._events_from(job.behind, job.line, index), index, job.record.timestamp)) is None:
            return NOW if due <= self.read_through else due
        if later.timestamp >= due:
            return NOW
        if not later.arrived:
            return NEVER  # it may yet end on its way, and then nothing would run the step
        if stage.debounce_max:
            self._ledger.write_state(self._burst_key(index, job.lane), dumps([later.id.hex(), began]))
        return SUPERSEDED

    def still_waits(self, gap: Gap) -> bool:
        """Whether `until` would give `NEVER` again for its first event."""
        events = self._events_from(gap, gap.line, gap.stage)
        if (first := next(events, None)) is None:
            return False
        if (later := self._heir(events, gap.stage, first.timestamp)) is None or later.arrived:
            return False
        return later.timestamp < self._due(gap.stage, gap.lane, first.id, first.timestamp)[0]

    def may_be_due(self, index: int, job: Job) -> bool:
        return _after(job.record.timestamp, self._stages[index].wait or 0) <= self.now()

    def has_reached(self, entry: Entry, index: int) -> bool:
        """Whether an entry says that its event has come to a step."""
        return all(stage.name in entry.done for stage in self._stages[:index])

    def _heir(self, events: Iterator[_Open], index: int, timestamp: int) -> _Open | None:
        """The next event that could run the step in an earlier one's place: not a retried one, nor a straggler."""
        wait = self._stages[index].wait or 0
        candidates = (each for each in islice(events, _FURTHEST) if _after(each.timestamp, wait) > timestamp)
        return next((each for each in candidates if not each.passed), None)

    def _due(self, index: int, lane: Name, id: bytes, timestamp: int) -> tuple[int, int]:
        """When an event's wait ends, and the time of the first in the row of events that were skipped for it."""
        stage = self._stages[index]
        due = _after(timestamp, stage.wait or 0)
        if not stage.debounce_max:
            return due, timestamp
        heir, began = loads(self._ledger.read_state(self._burst_key(index, lane)) or b'["",0]')
        began = began if heir == id.hex() else timestamp
        return min(due, _after(began, stage.debounce_max)), began

    def _burst_key(self, index: int, lane: Name) -> bytes:
        return state_key(lane, self._stages[index].first_name, "", "", "debounce")

    def _events_from(self, job: Job | None, lane: Lane, index: int) -> Iterator[_Open]:
        while job is not None:
            if isinstance(job, Gap):
                yield from self._stored(lane, job.number, job.end, index)
            elif job.entry is None:
                yield _Open(job.id, job.record.timestamp, job.stage >= index, passed=False)
            else:
                yield self._open(job.entry, index, arrived=job.stage >= index)
            job = job.behind
        yield from self._stored(lane, lane.loaded, lane.end, index)

    def _stored(self, lane: Lane, first: int, end: int, index: int) -> Iterator[_Open]:
        for _, entry in self._ledger.entries(lane.digest, first, end):
            if entry is not None:
                yield self._open(entry, index)

    def _open(self, entry: Entry, index: int, *, arrived: bool = False) -> _Open:
        passed = self._stages[index].name in entry.done or entry.rerun is not None
        return _Open(entry.id, entry.record.timestamp, arrived or self.has_reached(entry, index), passed)

    def _tag(self, index: int) -> str:
        stage = self._stages[index]
        names = (each.first_name for each in self._stages[: index + 1])
        return keys.digest((*names, repr((stage.delay, stage.debounce, stage.debounce_max))))[:4].hex()


def _after(timestamp: int, seconds: float) -> int:
    return min(max(timestamp + math.ceil(seconds * 1000), 1), NEVER - 1)
