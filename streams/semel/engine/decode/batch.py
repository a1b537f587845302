"""Events of one origin, column by column. Most are judged, and many finished, without ever becoming jobs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import itemgetter
from typing import Any

from semel.core.columns import Events
from semel.engine.schedule.job import OVERHEAD, Job, Origin
from semel.log import Record


@dataclass
class Batch(Events[Job]):
    """The later columns are empty until they have been worked out. Each look at an event makes a new job."""

    origin: Origin
    records: list[Record]
    values: Sequence[Any]
    sizes: Sequence[int]
    keys: Sequence[tuple[str, ...]] = ()
    lanes: Sequence[tuple[str, ...]] = ()
    ids: Sequence[bytes] = ()
    fingerprints: Sequence[bytes] = ()

    @property
    def weight(self) -> int:
        return sum(self.sizes) + len(self) * OVERHEAD

    def only(self, indexes: Sequence[int]) -> "Batch":
        """The events at these rising indexes."""
        if len(indexes) == len(self):
            return self
        pick = itemgetter(*indexes) if len(indexes) > 1 else lambda column: [column[index] for index in indexes]
        columns: list[Any] = [self.values, self.sizes, self.keys, self.lanes, self.ids, self.fingerprints]
        return Batch(self.origin, list(pick(self.records)), *(column and pick(column) for column in columns))

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        job = Job(self.origin, self.records[index], self.values[index], self.sizes[index] + OVERHEAD)
        job.key, job.lane = (column[index] if column else () for column in (self.keys, self.lanes))
        job.id, job.fingerprint = (column[index] if column else b"" for column in (self.ids, self.fingerprints))
        return job

    def __iter__(self) -> Iterator[Job]:
        origin, names = self.origin, (column or repeat(()) for column in (self.keys, self.lanes))
        marks = (column or repeat(b"") for column in (self.ids, self.fingerprints))
        for record, value, size, key, lane, id, fingerprint in zip(
            self.records, self.values, self.sizes, *names, *marks, strict=False
        ):
            job = Job(origin, record, value, size + OVERHEAD)
            job.key, job.lane, job.id, job.fingerprint = key, lane, id, fingerprint
            yield job
