"""The source record of a dead letter: from the letter, and from the source for what the letter lacks."""

from bisect import bisect_left
from operator import attrgetter

from semel.core.errors import SemelError
from semel.core.settings import Settings
from semel.engine import Decoder, item_of
from semel.log import EARLIEST, LATEST, Log, OutOfRange, Record, TopicPartition
from semel.operations.content import fetch_schemas
from semel.operations.dead_letters.letter import Original, Position
from semel.operations.ledgers import places_of
from semel.pipeline.pipeline import Pipeline

_FETCH = 64 << 10
_TOO_LARGE = "it was too large for the dead letters, and"


class Gone(SemelError):
    """A letter's content is nowhere to be had."""


class Originals:
    """Ask in the order of positions, so that one fetch serves neighbours."""

    def __init__(self, log: Log, settings: Settings, pipeline: Pipeline) -> None:
        self._log = log
        self._pipeline = pipeline
        self._decoder = Decoder(pipeline, settings.max_event_size, settings.name)
        self._bounds: dict[TopicPartition, range] | None = None
        self._place: TopicPartition | None = None
        self._fetched: list[Record] = []

    async def record(self, position: Position, original: Original) -> tuple[Record, bool]:
        """The record, and whether its timestamp is known. Raises `Gone`."""
        timestamp, key, value, _, omitted = original
        record = original.record(position)
        if timestamp is not None and not omitted:
            return record, True
        found = await self._from_source(position)
        if omitted:
            if found is None or timestamp not in (None, found.timestamp):
                raise Gone(f"{_TOO_LARGE} the source no longer has it")
            return await self._item(found, position), True
        # A topic that was made anew has other records at the same offsets.
        if found is None or found.key != key or (position.item is None and found.value != value):
            return record, False
        return record._replace(timestamp=found.timestamp), True

    async def is_displaced(self, position: Position, timestamp: int) -> bool:
        """Whether the source has another record there, or has yet to come so far: its topic was made anew."""
        if (found := await self._from_source(position)) is not None:
            return found.timestamp != timestamp
        return position.offset >= (await self._sources()).get(TopicPartition(*position[:2]), range(0)).stop

    async def _item(self, record: Record, position: Position) -> Record:
        if position.item is None or item_of(record) == position.item:
            return record
        await fetch_schemas(self._pipeline.source_format, [record])
        items, _ = self._decoder.split(self._decoder.origin.at(TopicPartition(*position[:2])), [record])
        for item in items:
            if item_of(item) == position.item:
                return item
        raise Gone(f"{_TOO_LARGE} today's split does not find that item in the source's record")

    async def _from_source(self, position: Position) -> Record | None:
        place, offset = TopicPartition(*position[:2]), position.offset
        if offset not in (bounds := (await self._sources()).get(place, range(0))):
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

    async def _sources(self) -> dict[TopicPartition, range]:
        if self._bounds is None:
            places = [place for topic in self._pipeline.topics for place in await places_of(self._log, topic)]
            starts, ends = await self._log.offsets(places, EARLIEST), await self._log.offsets(places, LATEST)
            self._bounds = {place: range(starts[place], ends[place]) for place in places}
        return self._bounds
