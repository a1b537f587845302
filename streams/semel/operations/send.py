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
from semel.sources.publisher import ensure, kafka_key, size_in_kafka

_OVERHEAD = 256  # what an event takes in memory beside its bytes
_CHUNK = 2 * MIB
_KEYLESS = {
    True: "`semel check --sample` shows whether the event is invalid or skipped.",
    False: 'Give it one, with --format records and lines such as {"key": ..., "value": ...}.',
}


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

    def __init__(self, settings: Settings, pipeline: Pipeline, *, has_keys: bool = False) -> None:
        """Unless the events have Kafka keys of their own, or the pipeline reads those, each gets its lane as one."""
        self.topic = pipeline.topics[0]
        self._settings = settings
        self._decoder = Decoder(pipeline, settings.max_event_size, settings.name)
        self._partitions = 0
        # A Kafka key of our own making must not become part of what tells events apart.
        read = [*pipeline.key, *pipeline.order_by, *filter(None, [pipeline.when, pipeline.split])]
        reads_keys = pipeline.source_format.key or any("kafka_key(" in expression.definition for expression in read)
        self._makes_keys = not (has_keys or reads_keys)

    def survey(self, events: Iterable[Outgoing]) -> Survey:
        survey = Survey()
        for chunk, sizes in _chunks(events):
            keys = self._lanes(chunk, survey.refused)
            if self._makes_keys:
                sizes = [size + len(key or b"") for size, key in zip(sizes, keys, strict=True)]
            else:
                keys = [key for key, _, _ in chunk]
            if (largest := max(sizes)) > survey.largest[0]:
                survey.largest = largest, survey.events + 1 + sizes.index(largest)
            if not survey.first_keyless and None in keys:
                survey.first_keyless = survey.events + 1 + keys.index(None)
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
                f"Nothing was sent. {_KEYLESS[self._makes_keys]}"
            )

    async def send(self, log: Log, events: Iterable[Outgoing]) -> None:
        for chunk, _ in _chunks(events):
            records: defaultdict[TopicPartition, list[Outgoing]] = defaultdict(list)
            for (key, value, headers), lane in zip(chunk, self._lanes(chunk, Counter()), strict=True):
                by = lane if key is None else key
                number = 0 if by is None else partition_for(by, self._partitions)
                records[TopicPartition(self.topic, number)].append((lane if self._makes_keys else key, value, headers))
            try:
                await log.append(records)
            except LogError as error:
                raise SemelError(
                    f"{error}. Some events may have been sent. Send them all again: repeats are dropped."
                ) from None

    def _lanes(self, events: list[Outgoing], refused: Counter[str]) -> list[bytes | None]:
        """Each event's lane as a Kafka key, or None if it has none. With `split` it is its first item's."""
        records = [Record(n, 0, key, value, headers) for n, (key, value, headers) in enumerate(events)]
        batch, refusals = self._decoder.events(records)
        refused.update(refusal.outcome for refusal in refusals)
        lanes: list[bytes | None] = [None] * len(events)
        for event in reversed(batch):
            lanes[event.record.offset] = kafka_key(event.lane)
        return lanes


def _chunks(events: Iterable[Outgoing]) -> Iterator[tuple[list[Outgoing], list[int]]]:
    """Each with its events' sizes."""
    chunk, sizes, total = [], [], 0
    for event in events:
        chunk.append(event)
        sizes.append(size := size_in_kafka(event))
        if (total := total + size + _OVERHEAD) >= _CHUNK:
            yield chunk, sizes
            chunk, sizes, total = [], [], 0
    if chunk:
        yield chunk, sizes
