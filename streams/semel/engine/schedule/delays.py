"""`delay` and `debounce`: say when an event may start its step. Times are in milliseconds, as records have them."""

import math
from collections.abc import Callable
from typing import NamedTuple

from semel.core import keys
from semel.core.json import dumps, loads
from semel.engine.schedule.job import Gap, Job
from semel.ledger.formats import NEVER, Entry, state_key
from semel.ledger.ledger import Ledger
from semel.pipeline.pipeline import Pipeline

#: Beside a time, what `Delays.until` may give.
NOW, SUPERSEDED = 0, -1


class _Later(NamedTuple):
    id: bytes
    timestamp: int
    arrived: bool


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
        return self.read_through if self._stages[index].debounce else self.now()

    def until(self, job: Job) -> int:
        """For a job that is the next of its lane at a step that waits. `NEVER` is until the lane changes."""
        stage, time = self._stages[job.stage], job.record.timestamp
        due = self._after(time, stage.wait or 0)
        if stage.debounce_max:
            time = self._burst_began(job)
            due = min(due, self._after(time, stage.debounce_max))
        if due > self.now():
            return due
        if not stage.debounce:
            return NOW
        if (later := self._later(job)) is None:
            return NOW if due <= self.read_through else due
        if later.timestamp >= due:
            return NOW
        if not later.arrived:
            return NEVER  # it may yet end on its way, and then nothing would run the step
        if stage.debounce_max:
            self._ledger.write_state(self._burst_key(job), dumps([later.id.hex(), time]))
        return SUPERSEDED

    def may_be_due(self, index: int, job: Job) -> bool:
        stage = self._stages[index]
        return self._after(job.record.timestamp, stage.wait or 0) <= self.now()

    def _burst_began(self, job: Job) -> int:
        """The time of the first in the row of events that were skipped for this one."""
        heir, began = loads(self._ledger.read_state(self._burst_key(job)) or b'["",0]')
        return int(began) if heir == job.id.hex() else job.record.timestamp

    def _burst_key(self, job: Job) -> bytes:
        return state_key(job.lane, self._stages[job.stage].first_name, "", "", "debounce")

    def _later(self, job: Job) -> _Later | None:
        lane, behind = job.line, job.behind
        while isinstance(behind, Gap):
            if later := self._first_stored(job, behind.number, behind.end):
                return later
            behind = behind.behind
        if behind is None:
            return self._first_stored(job, lane.loaded, lane.end)
        arrived = behind.stage >= job.stage or (behind.entry is not None and self._has_reached(behind.entry, job))
        return _Later(behind.id, behind.record.timestamp, arrived)

    def _first_stored(self, job: Job, first: int, end: int) -> _Later | None:
        entry = next((entry for _, entry in self._ledger.entries(job.line.digest, first, end) if entry), None)
        return None if entry is None else _Later(entry.id, entry.record.timestamp, self._has_reached(entry, job))

    def _has_reached(self, entry: Entry, job: Job) -> bool:
        return all(stage.name in entry.done for stage in self._stages[: job.stage])

    def _tag(self, index: int) -> str:
        stage = self._stages[index]
        names = (each.first_name for each in self._stages[: index + 1])
        return keys.digest((*names, repr((stage.delay, stage.debounce, stage.debounce_max))))[:4].hex()

    @staticmethod
    def _after(timestamp: int, seconds: float) -> int:
        return min(max(timestamp + math.ceil(seconds * 1000), 1), NEVER - 1)
