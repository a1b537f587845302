"""Bring the index up to date with the audit topic, and read it. All that it knows between two uses is in its files."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

from semel.log import EARLIEST, LATEST, Log, TopicPartition
from semel.operations.index.segment import SPAN, Damaged, Draft, Head, Segment
from semel.operations.index.shelves import Shelf, Shelves, Slot


@dataclass
class Extent:
    """What the audit topic holds at one moment, and how much of that the index has."""

    log: Log
    topic: str
    id: str
    shelf: Shelf
    #: The offsets that belong in the index, by partition: all, or the same share of each one's latest.
    spans: dict[int, range]
    #: The partitions that have earlier offsets, for which there is no room.
    cut: set[int]
    _ends: dict[Slot, int] = field(default_factory=dict)
    _laneless: dict[Slot, dict[str, str]] = field(default_factory=dict)

    @classmethod
    async def survey(cls, log: Log, topic: str, shelves: Shelves) -> Self:
        """It drops the segments that are no longer wanted."""
        id, count = (await log.topics([topic])).get(topic, ("", 0))
        places = [TopicPartition(topic, number) for number in range(count)]
        starts, ends = await log.offsets(places, EARLIEST), await log.offsets(places, LATEST)
        size = sum(ends.values()) - sum(starts.values())
        extent = cls(log, topic, id, shelf := shelves.of(id, size), {}, set())
        for place in places:
            start, end = starts[place], ends[place]
            if size > shelf.room and (floor := (end - (end - start) * shelf.room // size) // SPAN * SPAN) > start:
                start = floor
                extent.cut.add(place.partition)
            extent.spans[place.partition] = range(start, end)
        await extent._read_heads()
        return extent

    @property
    def behind(self) -> int:
        return sum(len(gap) for _, gap in self._gaps())

    def reach(self, partition: int) -> int:
        """The offset after the last gap, not counting one at the very end, which is just the latest news."""
        span = self.spans[partition]
        stops = [gap.stop for slot in self._slots(partition) if (gap := self._gap(slot)) and gap.stop < span.stop]
        return max(stops, default=span.start)

    def laneless(self, pipeline: str) -> dict[Slot, str]:
        """The segments with records that lack their lane, each with the time of its latest."""
        return {slot: times[pipeline] for slot, times in self._laneless.items() if pipeline in times}

    async def take_in(self, most: int, pause: Callable[[], Awaitable[None]] | None = None) -> None:
        """Fill the gaps that fit in `most` offsets, the latest first. `pause` is awaited after each fetch."""

        def age(pair: tuple[Slot, range]) -> float:
            span = self.spans[pair[0].partition]
            return (span.stop - pair[1].stop) / len(span)

        for slot, gap in sorted(self._gaps(), key=age):
            if len(gap) > most:
                continue
            most -= len(gap)
            start = max(slot.number * SPAN, self.spans[slot.partition].start)
            draft = Draft(start)
            with self._reading(slot) as segment:
                draft = Draft.of(segment) if segment else draft
            cursor = self.log.cursor(TopicPartition(self.topic, slot.partition), max(draft.end, start))
            while cursor.position < gap.stop:
                draft.add([each for each in await cursor.read(wait=False) if each.offset < gap.stop])
                if pause:
                    await pause()
            if draft.end < gap.stop:  # or someone else has been here meanwhile
                draft.end = gap.stop
                self.shelf.write(slot, draft.encode())
            with self._reading(slot) as segment:
                if not segment or segment.head.end < gap.stop:
                    return  # the shelf does not keep what it is given

    def find(self, partition: int, digests: Collection[bytes], among: Collection[Slot] | None = None) -> Iterator[int]:
        """The rising offsets of the records that may have one of these. A damaged segment becomes a gap."""
        span = self.spans[partition]
        for slot in self._slots(partition):
            found = []
            if slot in self._ends and (among is None or slot in among):
                with self._reading(slot) as segment:
                    found = segment.find(digests) if segment else []
            yield from filter(span.__contains__, map((slot.number * SPAN).__add__, found))

    async def _read_heads(self) -> None:
        ahead = defaultdict[int, int](int)
        for slot in self.shelf.slots():
            span = self.spans.get(slot.partition)
            if span is None or (slot.number + 1) * SPAN <= span.start:
                self.shelf.remove(slot)
                continue
            with self._reading(slot) as segment:
                if segment and segment.head.end > span.stop:
                    ahead[slot.partition] = max(ahead[slot.partition], segment.head.end)
        # Either another reader has seen more since, or the partition has lost its end and its offsets are used again.
        places = [TopicPartition(self.topic, partition) for partition in ahead]
        for (_, partition), end in (await self.log.offsets(places, LATEST)).items():
            if end < ahead[partition]:
                for slot in [slot for slot in self._ends if slot.partition == partition]:
                    self._drop(slot)

    @contextmanager
    def _reading(self, slot: Slot) -> Iterator[Segment | None]:
        """Notes what the file has now. If it is gone or damaged, that gives None or ends the block."""
        segment = None
        try:
            with self.shelf.open(slot) as file:
                segment = Segment(file)
                self._note(slot, segment.head)
                yield segment
        except (OSError, Damaged):
            self._drop(slot)
            if segment is None:
                yield None

    def _note(self, slot: Slot, head: Head) -> None:
        self._ends[slot], self._laneless[slot] = head.end, head.laneless

    def _drop(self, slot: Slot) -> None:
        self.shelf.remove(slot)
        self._ends.pop(slot, None)
        self._laneless.pop(slot, None)

    def _slots(self, partition: int) -> list[Slot]:
        span = self.spans[partition]
        return [Slot(partition, number) for number in range(span.start // SPAN, -(-span.stop // SPAN))]

    def _gap(self, slot: Slot) -> range:
        span, first = self.spans[slot.partition], slot.number * SPAN
        return range(max(first, span.start, self._ends.get(slot, 0)), min(first + SPAN, span.stop))

    def _gaps(self) -> list[tuple[Slot, range]]:
        return [(slot, gap) for partition in self.spans for slot in self._slots(partition) if (gap := self._gap(slot))]
