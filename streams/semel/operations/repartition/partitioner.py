"""Tell by which partitioner the producers of a `partitioned` pipeline place its lanes."""

from semel.core.errors import ConfigError
from semel.log import Log
from semel.log.partitioners import chances
from semel.operations.copies import unwatched
from semel.operations.ledgers import offsets_of
from semel.operations.repartition.former import read_spans

#: An operator's word for a partitioner that semel does not know.
OTHER = "other"
_SAMPLE = 200
_SURE = 0.01


async def partitioner_of(log: Log, topic: str, before: int, given: str | None, *, needed: bool) -> str | None:
    """By the latest records of each partition. If they are too few to tell, and it is `needed`, it must be `given`."""
    if given == OTHER:
        return None
    spans = {place: span[-_SAMPLE:] for place, span in (await offsets_of(log, [topic])).items()}
    samples, empty = set[tuple[bytes, int]](), True
    async for place, records in read_spans(log, spans, "", unwatched):
        samples.update((each.key, place.partition) for each in records if each.key)
        empty &= not records
    found = chances(samples, before, len(spans)) if samples or empty else {}
    if given:
        if given not in found:
            raise ConfigError(f'--partitioner: {given} did not place the latest records of "{topic}". Leave it out.')
        return given
    best = min(found, key=found.__getitem__, default=None)
    if best is None or found[best] < _SURE:
        return best
    if needed:
        raise ConfigError(
            f'the records of "{topic}" are too few to tell where its producers now put a lane, and its unfinished '
            "events have to go there. Name their partitioner with --partitioner: murmur2 for Kafka's Java producer, "
            f"aiokafka and `semel send`, crc32 for librdkafka, fnv1a for Sarama, or {OTHER}."
        )
    return None
