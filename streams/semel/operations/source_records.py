"""Fetch single records from a pipeline's source topics."""

from bisect import bisect_left
from operator import attrgetter

from semel.log import Log, OutOfRange, Record, TopicPartition
from semel.operations.ledgers import offsets_of
from semel.pipeline.pipeline import Pipeline

_FETCH = 64 << 10


class SourceRecords:
    """Ask in the order of offsets, so that one fetch serves neighbours."""

    def __init__(self, log: Log, pipeline: Pipeline) -> None:
        self._log = log
        self._topics = pipeline.topics
        self._bounds: dict[TopicPartition, range] | None = None
        self._place: TopicPartition | None = None
        self._fetched: list[Record] = []

    async def at(self, place: TopicPartition, offset: int) -> Record | None:
        if offset not in (bounds := await self.bounds(place)):
            return None
        if (
            place != self._place
            or not self._fetched
            or not self._fetched[0].offset <= offset <= self._fetched[-1].offset
        ):
            cursor, self._place, self._fetched = self._log.cursor(place, offset, _FETCH), place, []
            try:
                while not self._fetched and cursor.position < bounds.stop:
                    self._fetched = await cursor.read()
            except OutOfRange:
                return None
        at = bisect_left(self._fetched, offset, key=attrgetter("offset"))
        return next((record for record in self._fetched[at : at + 1] if record.offset == offset), None)

    async def bounds(self, place: TopicPartition) -> range:
        """The offsets that it had when first asked. None at all if the pipeline has no such partition."""
        if self._bounds is None:
            self._bounds = await offsets_of(self._log, self._topics)
        return self._bounds.get(place, range(0))
