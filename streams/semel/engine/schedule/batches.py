"""The batches that wait for each step, or are in its call.

Each step takes them in the order of their arrival, which keeps every lane in order with no bookkeeping for its events.
"""

import asyncio
from collections import deque
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, compress, count, repeat
from operator import not_
from typing import Any, NamedTuple

from semel.engine.decode.batch import Batch
from semel.engine.event import Name
from semel.engine.schedule.job import RUNNING, Job, jobs_of
from semel.pipeline.stage import Stage
from semel.pipeline.step import BulkStep

UNPREPARED: Any = object()


class Queued(NamedTuple):
    batch: Batch
    prepared: Any = UNPREPARED  # by a `BulkStep`


@dataclass
class Work:
    """What a batch step is called with. While the call runs, events may move from `batches` to `jobs`."""

    jobs: list[Job]
    batches: list[Queued] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.jobs) + sum(len(each.batch) for each in self.batches)


class Batches:
    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages = stages
        self.waiting: list[deque[Queued]] = [deque() for _ in stages]
        self.running: list[Work | None] = [None] * len(stages)
        #: The fingerprint of each of their events, by id.
        self.events: dict[bytes, bytes] = {}
        self.weight = 0

    def add(self, batch: Batch) -> None:
        self.events.update(zip(batch.ids, batch.fingerprints or repeat(b""), strict=False))
        self.weight += batch.weight

    def remove(self, batch: Batch) -> None:
        deque(map(self.events.pop, batch.ids), 0)
        self.weight -= batch.weight

    def prepare(self, index: int, most: int) -> None:
        """Have a `BulkStep` take what it needs of the last batches, while they are in the processor's cache."""
        step, queue = self._stages[index].step, self.waiting[index]
        if not isinstance(step, BulkStep):
            return
        for position in range(-min(most, len(queue)), 0):
            batch, prepared = queue[position]
            if prepared is UNPREPARED:
                with suppress(Exception, SystemExit, asyncio.CancelledError):  # its call finds the event at fault
                    prepared = step.prepare(batch)
                    spent = index == len(self._stages) - 1 and batch.origins[0].pipeline.format.built_in
                    queue[position] = Queued(batch.without_values() if spent else batch, prepared)

    def extract(self, lanes: Set[Name] | None) -> list[Job]:
        """Take the events of these lanes, or of all, out of every batch. Each lane's jobs come in its order."""
        jobs: list[Job] = []
        for queue, work in zip(reversed(self.waiting), reversed(self.running), strict=True):
            if work is not None and work.batches:
                work.batches, called = self._divide(work.batches, lanes)
                for job in called:
                    job.phase = RUNNING
                work.jobs += called
                jobs += called
            if queue:
                left, taken = self._divide(list(queue), lanes)
                queue.clear()
                queue += left
                jobs += taken
        return jobs

    def _divide(self, queued: list[Queued], lanes: Set[Name] | None) -> tuple[list[Queued], list[Job]]:
        left, taken = [], []
        for each in queued:
            if lanes is not None and lanes.isdisjoint(each.batch.lanes):
                left.append(each)
                continue
            inside, outside = (each.batch, None) if lanes is None else divided(each.batch, lanes)
            self.remove(inside)
            taken.append(inside)
            if outside:
                left.append(Queued(outside))
        return left, list(chain.from_iterable(map(jobs_of, taken)))


def divided(batch: Batch, lanes: Set[Name]) -> tuple[Batch, Batch]:
    """The events that are in these lanes, and the rest."""
    inside = list(map(lanes.__contains__, batch.lanes))
    return batch.only(list(compress(count(), inside))), batch.only(list(compress(count(), map(not_, inside))))
