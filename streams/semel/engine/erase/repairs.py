"""A repair keeps its items in their topic, and its lanes' names in its state, until it ends."""

import math

from semel.core.errors import ConfigError
from semel.core.settings import Settings
from semel.ledger.formats import REPAIR
from semel.ledger.repairs import RepairState
from semel.log import EARLIEST, LATEST, Log, TopicPartition, read_until


async def oldest_repair(log: Log, settings: Settings, pipeline: str) -> float:
    """When the first of a pipeline's unfinished repairs was asked for. With none, that is never."""
    try:
        topics = await log.topics([settings.repair_topic(pipeline)])
    except ConfigError:  # a worker that may not see the topic has had no repair
        return math.inf
    places = [
        TopicPartition(settings.open_topic(pipeline), n) for each in topics.values() for n in range(each.partitions)
    ]
    firsts, ends = await log.offsets(places, EARLIEST), await log.offsets(places, LATEST)
    stored: dict[tuple[int, bytes], bytes | None] = {}
    for place in places:
        async for records in read_until(log.cursor(place, firsts[place]), ends[place]):
            stored |= {(place.partition, r.key): r.value for r in records if r.key and r.key.startswith(REPAIR)}
    states = map(RepairState.decode, filter(None, stored.values()))
    return min((state.at for state in states if state.ended is None), default=math.inf)
