"""The source record of a dead letter: from the letter, and from the source for what the letter lacks."""

from semel.core.errors import SemelError
from semel.core.settings import Settings
from semel.engine import Decoder, item_of
from semel.log import Log, Record, TopicPartition
from semel.operations.content import fetch_schemas
from semel.operations.dead_letters.letter import Original, Position
from semel.operations.source_records import SourceRecords
from semel.pipeline.pipeline import Pipeline

_TOO_LARGE = "it was too large for the dead letters, and"


class Gone(SemelError):
    """A letter's content is nowhere to be had."""


class Originals:
    """Ask in the order of positions, so that one fetch serves neighbours."""

    def __init__(self, log: Log, settings: Settings, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._decoder = Decoder(pipeline, settings.max_event_size, settings.name)
        self._source = SourceRecords(log, pipeline)

    async def record(self, position: Position, original: Original) -> tuple[Record, bool]:
        """The record, and whether its timestamp is known. Raises `Gone`."""
        timestamp, key, value, _, omitted = original
        record = original.record(position)
        if timestamp is not None and not omitted:
            return record, True
        found = await self._source.at(TopicPartition(*position[:2]), position.offset)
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
        if (found := await self._source.at(TopicPartition(*position[:2]), position.offset)) is not None:
            return found.timestamp != timestamp
        return position.offset >= (await self._source.bounds(TopicPartition(*position[:2]))).stop

    async def _item(self, record: Record, position: Position) -> Record:
        if position.item is None or item_of(record) == position.item:
            return record
        await fetch_schemas(self._pipeline.source_format, [record])
        items, _ = self._decoder.split(self._decoder.origin.at(TopicPartition(*position[:2])), [record])
        for item in items:
            if item_of(item) == position.item:
                return item
        raise Gone(f"{_TOO_LARGE} today's split does not find that item in the source's record")
