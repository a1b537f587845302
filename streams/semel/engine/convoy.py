"""Carry new events to a pipeline's only step, a `BulkStep`, without keeping them as jobs.

Such a step sees events in the order of their arrival, so a plain queue keeps each lane in order. What it needs is
taken from the events while they are in the processor's cache, and the rest is freed at once. When one event has to
be singled out, for an error or for a commit that must store it, the convoy disbands: all become jobs in lanes.
"""

import asyncio
import marshal
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from semel.core.errors import Invalid
from semel.core.step import BulkStep
from semel.engine.decode.batch import Batch
from semel.engine.execute.gate import Gate
from semel.engine.schedule.job import RUNNING, WAITING, Job, Origin, revived
from semel.engine.schedule.scheduler import Scheduler, new_entry
from semel.engine.scope import Scope
from semel.log import Record
from semel.pipeline.pipeline import Pipeline


@dataclass(slots=True)
class Parcel:
    """New events from one source partition."""

    origin: Origin
    ids: Sequence[bytes]
    #: Their keys and offsets, and all else that makes them jobs. As bytes, that is two objects and not thousands.
    names: bytes
    luggage: bytes
    weight: int
    prepared: Any
    #: Once the convoy has disbanded.
    jobs: list[Job] | None = None


class Convoy:
    """It holds events only while no lane does, in memory or in the ledger. `Scheduler` counts them with its own."""

    def __init__(self, scope: Scope, lanes: Scheduler, gate: Gate | None) -> None:
        self._scope = scope
        self._lanes = lanes
        self._gate = gate
        self._running: list[Parcel] = []
        self.waiting: deque[Parcel] = deque()
        self.ids: set[bytes] = set()

    def board(self, batch: Batch) -> bool:
        """Take all of these new events, or none."""
        scope, lanes, gate = self._scope, self._lanes, self._gate
        progress = scope.ledger.progress
        if gate is None or lanes.lanes or progress.lanes or not gate.available or gate.purge(progress.born):
            return False
        assert isinstance(gate.stage.step, BulkStep)
        try:
            prepared = gate.stage.step.prepare(batch)
        except (Exception, SystemExit, asyncio.CancelledError):
            return False  # the step's caller finds the event at fault
        ids, weight, records = batch.ids, batch.weight, batch.records
        names = _packed(batch.keys, [record.offset for record in records])
        luggage = _packed(batch.lanes, [(each.timestamp, each.key, each.value, each.headers) for each in records])
        self.waiting.append(Parcel(batch.origin, ids, names, luggage, weight, prepared))
        self.ids.update(ids)
        lanes.weight += weight
        lanes.fresh += len(ids)
        lanes.queued[0].set()
        return True

    def take(self, most: int) -> list[Parcel]:
        """The first parcels, of up to `most` events. Follow with `deliver` or `disband`, before the next."""
        taken = self._running = []
        while self.waiting and (most := most - len(self.waiting[0].ids)) >= 0:
            taken.append(self.waiting.popleft())
        return taken

    def deliver(self) -> None:
        """The step is done with the parcels that were taken."""
        scope, (stamp, _) = self._scope, self._scope.stamp()
        parcels, self._running = self._running, []
        for parcel in parcels:
            scope.ledger.seen.update(dict.fromkeys(parcel.ids, stamp))
            scope.outbox.note_each("completed", parcel.origin, *marshal.loads(parcel.names))
            self._unload(parcel)
        self._lanes.left.set()

    def disband(self) -> None:
        if not self.ids:
            return
        parcels = [(parcel, RUNNING) for parcel in self._running] + [(parcel, WAITING) for parcel in self.waiting]
        self._running = []
        self.waiting.clear()
        for parcel, phase in parcels:
            self._unload(parcel)
            parcel.jobs = []
            columns = *marshal.loads(parcel.names), *marshal.loads(parcel.luggage)
            for id, key, offset, lane, fields in zip(parcel.ids, *columns, strict=True):
                job = revived(parcel.origin, Record(offset, *fields))
                job.id, job.key, job.lane, job.phase = id, key, lane, phase
                if isinstance(job.value, Invalid):  # only a job with an entry is looked at before its call
                    job.entry = new_entry(job, self._scope.now())
                    job.entry.revision = self._scope.revision()
                parcel.jobs.append(job)
            self._lanes.add(parcel.jobs)

    def _unload(self, parcel: Parcel) -> None:
        self.ids.difference_update(parcel.ids)
        self._lanes.weight -= parcel.weight
        self._lanes.fresh -= len(parcel.ids)


def suits(pipeline: Pipeline) -> bool:
    """Whether a convoy may carry this pipeline's events."""
    if pipeline.compare or len(pipeline.stages) != 1:
        return False
    [stage] = pipeline.stages
    return isinstance(stage.step, BulkStep) and stage.batched and stage.unconditional and not stage.rate


def _packed(*columns: Any) -> bytes:
    return marshal.dumps(columns, 2)  # later versions spend time on finding repeated objects
