"""Publish events to a pipeline's topic, each lane on one partition and in order."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from semel.core.errors import SemelError
from semel.core.settings import MIB, Settings
from semel.engine import Decoder
from semel.layout import DEFAULT_PARTITIONS
from semel.log import Log, LogError, Outgoing, Record, TopicPartition, partition_for
from semel.pipeline.pipeline import Pipeline
from semel.sources.publisher import FRAMING, ensure, kafka_key

_OVERHEAD = 256  # what an event takes in memory beside its bytes
_CHUNK = 2 * MIB


@dataclass
class Survey:
    """What a first reading of the events found. They are numbered from 1."""

    events: int = 0
    #: How many a worker will find `invalid` or `skipped`. With `split`, each item counts.
    refused: Counter[str] = field(default_factory=Counter)
    #: The size of the largest record, and its event's number.
    largest: tuple[int, int] = (0, 0)
    first_keyless: int | None = None


class Sender:
    """`survey` the events, `prepare` the topic for them, and then `send` them."""

    def __init__(self, settings: Settings, pipeline: Pipeline) -> None:
        self.topic = pipeline.topics[0]
        self._settings = settings
        self._decoder = Decoder(pipeline, settings.max_event_size, settings.name)
        self._partitions = 0
        # A Kafka key of our own making must not become part of what tells events apart.
        read = [*pipeline.key, *pipeline.order_by, *filter(None, [pipeline.when, pipeline.split])]
        self._keyed = not any("kafka_key(" in expression.definition for expression in read)

    def survey(self, events: Iterable[bytes]) -> Survey:
        survey = Survey()
        for chunk in _chunks(events):
            lanes = self._lanes(chunk, survey.refused)
            for number, (event, lane) in enumerate(zip(chunk, lanes, strict=True), survey.events + 1):
                if (size := len(event) + len(lane or b"") + FRAMING) > survey.largest[0]:
                    survey.largest = size, number
                if lane is None or not self._keyed:
                    survey.first_keyless = survey.first_keyless or number
            survey.events += len(chunk)
        return survey

    async def prepare(self, log: Log, survey: Survey) -> None:
        """Make the topic if it is missing, and refuse now what Kafka would refuse halfway."""
        settings, topic = self._settings, self.topic
        self._partitions = await ensure(log, settings, topic, settings.partitions or DEFAULT_PARTITIONS, {})
        config = await log.config(topic)
        (size, number), limit = survey.largest, int(config["max.message.bytes"])
        if size > limit:
            raise SemelError(
                f'event {number:,} needs {size:,} bytes, and the topic "{topic}" takes {limit:,}. Nothing was sent. '
                "Remove the event, or raise the topic's max.message.bytes."
            )
        if survey.first_keyless and "compact" in config["cleanup.policy"]:
            raise SemelError(
                f'event {survey.first_keyless:,} has no Kafka key, which the compacted topic "{topic}" requires. '
                "Nothing was sent. `semel check --sample` shows whether the event is invalid or skipped."
            )

    async def send(self, log: Log, events: Iterable[bytes]) -> None:
        for chunk in _chunks(events):
            records: defaultdict[TopicPartition, list[Outgoing]] = defaultdict(list)
            for event, lane in zip(chunk, self._lanes(chunk, Counter()), strict=True):
                number = 0 if lane is None else partition_for(lane, self._partitions)
                records[TopicPartition(self.topic, number)].append((lane if self._keyed else None, event, ()))
            try:
                await log.append(records)
            except LogError as error:
                raise SemelError(
                    f"{error}. Some events may have been sent. Send them all again: repeats are dropped."
                ) from None

    def _lanes(self, events: list[bytes], refused: Counter[str]) -> list[bytes | None]:
        """Each event's lane as a Kafka key, or None if it has none. With `split` it is its first item's."""
        records = [Record(n, 0, None, data, ()) for n, data in enumerate(events)]
        batch, refusals = self._decoder.events(records)
        refused.update(refusal.outcome for refusal in refusals)
        lanes: list[bytes | None] = [None] * len(events)
        for event in reversed(batch):
            lanes[event.record.offset] = kafka_key(event.lane)
        return lanes


def _chunks(events: Iterable[bytes]) -> Iterator[list[bytes]]:
    chunk, size = [], 0
    for event in events:
        chunk.append(event)
        if (size := size + len(event) + _OVERHEAD) >= _CHUNK:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
