"""Events, column by column. This is the unit in which they are decoded, run, remembered and audited."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import Any

from semel.core.columns import Events
from semel.engine.event import Delivery, Name, Origin
from semel.log import Record

#: What an event costs in memory beside its bytes, counted in the same unit.
OVERHEAD = 256

_columns = attrgetter("origins", "records", "values", "sizes", "keys", "lanes", "ids", "fingerprints", "models")


@dataclass(frozen=True)
class _Unparsed(Sequence[Any]):
    records: Sequence[Record]
    read: Callable[[Record], Any]

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: Any) -> Any:
        return self.read(self.records[index])


@dataclass(eq=False)
class Batch(Events[Delivery]):
    """The later columns are empty until they have been worked out. Each look at an event makes a new object."""

    origins: Sequence[Origin]
    records: Sequence[Record]
    values: Sequence[Any]
    sizes: Sequence[int]
    keys: Sequence[Name] = ()
    lanes: Sequence[Name] = ()
    ids: Sequence[bytes] = ()
    fingerprints: Sequence[bytes] = ()
    models: Sequence[Any] = ()
    #: The index of the step that they have yet to pass.
    stage: int = 0

    @cached_property
    def weight(self) -> int:
        return sum(self.sizes) + len(self) * OVERHEAD

    def only(self, indexes: Sequence[int]) -> "Batch":
        """The events at these rising indexes."""
        if len(indexes) == len(self):
            return self
        pick = itemgetter(*indexes) if len(indexes) > 1 else lambda column: [column[index] for index in indexes]
        picked: list[Any] = [*(column and pick(column) for column in _columns(self)), self.stage]
        return Batch(*picked)

    def at(self, stage: int) -> "Batch":
        """The same events before another step. A step may have kept this batch, so it does not change."""
        batch = Batch(*_columns(self))
        batch.stage = stage
        return batch

    def without_values(self) -> "Batch":
        """Parsed values take several times their bytes. In this batch each is parsed again if it is asked for."""
        batch = self.at(self.stage)
        batch.values = _Unparsed(self.records, self.origins[0].pipeline.format.read)
        return batch

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self)[index]
        key, lane = (column[index] if column else () for column in (self.keys, self.lanes))
        origin, model = self.origins[index], self.models[index] if self.models else None
        return Delivery(origin, self.records[index], self.values[index], key, lane, self.stage, None, model)

    def __iter__(self) -> Iterator[Delivery]:
        keys, lanes = self.keys or repeat(()), self.lanes or repeat(())
        rest = repeat(self.stage), repeat(None), self.models or repeat(None)
        return map(Delivery, self.origins, self.records, self.values, keys, lanes, *rest)
