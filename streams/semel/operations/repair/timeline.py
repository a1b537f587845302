"""Give audit records places that compare within a lane, though a repartition has moved it to another partition."""

from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal

import msgspec

from semel.core import keys
from semel.log import Record
from semel.pipeline.pipeline import Pipeline

#: Places are this far apart, which leaves room for passes that have no record.
_SPACING = 1 << 24


class _Repartition(msgspec.Struct):
    """Its audit record."""

    pipeline: str
    outcome: Literal["repartition"]
    key_version: int
    audit_ends: list[int]
    partitions_before: int = 1
    partitioned_before: bool = False


class Timeline:
    """Without a repartition, places follow offsets. After one, every partition goes on from past the furthest."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._repartitions: list[_Repartition] = []
        self._borders: list[int] = []  # the place of each

    def note(self, records: Iterable[Record]) -> None:
        """Of the audit's first partition, before any of them or of another partition is given a place."""
        for data in (record.value for record in records if record.value and b'"audit_ends"' in record.value):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):  # it is only in an event's key, say
                if (found := msgspec.json.decode(data, type=_Repartition)).pipeline == self._pipeline.name:
                    self._borders.append(max(self.place(*end) for end in enumerate(found.audit_ends)))
                    self._repartitions.append(found)

    def place(self, partition: int, offset: int) -> int:
        for number in reversed(range(len(self._borders))):
            ends = self._repartitions[number].audit_ends
            if offset >= (end := ends[partition] if partition < len(ends) else 0):
                return self._borders[number] + (offset - end + 1) * _SPACING
        return offset * _SPACING

    def repartitions_since(self, place: int) -> int:
        return len(self._borders) - bisect_right(self._borders, place)

    def was_in(self, lane: bytes, partition: int, repartitions_ago: int) -> bool:
        """Whether the lane with this digest was then audited in that partition."""
        ending = self._repartitions[-repartitions_ago]
        if ending.partitioned_before:  # the producers kept each lane in one, unless lanes have been redefined since
            return ending.key_version == self._pipeline.key_version
        return partition == keys.partition_of(lane, ending.partitions_before) % len(ending.audit_ends)
