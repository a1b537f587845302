"""Bring a partition's local copy up to date from its changelogs."""

import logging
from collections.abc import Callable
from itertools import chain

from semel.core.errors import SemelError
from semel.layout import Layout
from semel.ledger.changes import Checkpoint
from semel.ledger.formats import BIRTH, MANIFEST, SEEN, past
from semel.ledger.store import Store
from semel.log import EARLIEST, LATEST, NO_ID, Cursor, Log, Record, TopicPartition, read_until

logger = logging.getLogger("semel")

_GLIMPSE = 16 << 10


class Restorer:
    def __init__(self, log: Log, layout: Layout, number: int, store: Store, now: Callable[[], float]) -> None:
        self._log = log
        self._layout = layout
        self.store = store
        self._now = now
        self._name = f'partition {number} of "{layout.pipeline.name}"'
        self._places = [TopicPartition(layout.seen, number), TopicPartition(layout.open, number)]
        self.checkpoint = Checkpoint()
        #: How many offsets are left to read.
        self.remaining = 0

    async def restore(self, ends: dict[TopicPartition, int] | None = None) -> None:
        """Read through `ends`, or through what is committed now."""
        began = self._now()
        starts = await self._log.offsets(self._places, EARLIEST)
        ends = ends or await self._log.offsets(self._places, LATEST)
        await self._resume(starts, ends)
        cursors = {place: self._log.cursor(place, self.checkpoint.offsets[place.topic]) for place in self._places}
        behind = self.remaining = sum(ends[place] - cursor.position for place, cursor in cursors.items())
        for place, cursor in cursors.items():
            async for records in read_until(cursor, ends[place]):
                self._apply(place, cursor, records)
                self.remaining = sum(max(0, ends[p] - c.position) for p, c in cursors.items())
        anchors = self.store.get_many([BIRTH, MANIFEST])
        for place, anchor in zip(self._places, anchors, strict=True):
            if starts[place] and anchor is None and (any(anchors) or self._has_keys()):
                raise self._loss(place, 0, starts[place])
        self.checkpoint.current_at = began
        self.store.write([self.checkpoint.change()])
        if behind > 10_000:
            logger.info("Restored %s: %d offsets in %.1f s.", self._name, behind, self._now() - began)

    async def _resume(self, starts: dict[TopicPartition, int], ends: dict[TopicPartition, int]) -> None:
        ids = {place.topic: self._layout.topics[place.topic].id or NO_ID for place in self._places}
        found = Checkpoint.read(self.store)
        if found is None:
            pass
        elif (NO_ID in ids.values() or found.ids != ids) and not await self._has_its_birth(found, starts, ends):
            self._wipe("it belongs to another ledger")
        elif any(found.offsets[place.topic] > ends[place] for place in self._places):
            self._wipe("it is ahead of its changelog")
        elif self._now() - found.current_at > 0.9 * self._layout.tombstones_last:
            self._wipe("it is old enough to have missed a deletion")
        else:
            for place in self._places:
                if found.offsets[place.topic] < starts[place]:
                    raise self._loss(place, found.offsets[place.topic], starts[place])
            self.checkpoint, found.ids = found, ids
            return
        self.checkpoint = Checkpoint(ids, {place.topic: start for place, start in starts.items()}, self._now())

    async def _has_its_birth(
        self, found: Checkpoint, starts: dict[TopicPartition, int], ends: dict[TopicPartition, int]
    ) -> bool:
        """Whether the local copy is of this ledger, where topic ids may not tell: no two began at one moment."""
        topics, seen = self._layout.topics, self._places[0]
        if any(p.topic not in found.ids or topics[p.topic].replaces(found.ids[p.topic]) for p in self._places):
            return False
        async for records in read_until(self._log.cursor(seen, starts[seen], _GLIMPSE), ends[seen]):
            for record in records:
                if record.key == BIRTH:
                    return self.store.get_many([BIRTH]) == [record.value]
        return False

    def _apply(self, place: TopicPartition, cursor: Cursor, records: list[Record]) -> None:
        self.checkpoint.offsets[place.topic] = cursor.position
        changes = [(record.key, record.value) for record in records if record.key]
        self.store.write(chain(changes, [self.checkpoint.change()]))

    def _has_keys(self) -> bool:
        return bool(self.store.scan(SEEN, past(SEEN), 1))

    def _wipe(self, reason: str) -> None:
        logger.info("The local copy of %s is wiped, because %s.", self._name, reason)
        self.store.wipe()

    def _loss(self, place: TopicPartition, position: int, start: int) -> SemelError:
        return SemelError(
            f"Offsets {position} to {start - 1} of {place} were deleted, so {self._name} would forget keys and "
            "run their events again. Restore the topic, or give the pipeline a new name and a `start`."
        )
