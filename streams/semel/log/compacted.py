"""Look one key up in a compacted topic, from its end."""

from semel.log import EARLIEST, LATEST, Log, TopicPartition, read_until


async def last_values(log: Log, topic: str, key: bytes, *, only: int | None = None) -> dict[int, bytes | None]:
    """By partition, or for `only` one. A topic that does not exist has none."""
    found = (await log.topics([topic])).get(topic)
    places = [TopicPartition(topic, n) for n in range(found.partitions if found else 0) if only in (None, n)]
    firsts, ends = await log.offsets(places, EARLIEST), await log.offsets(places, LATEST)
    return {place.partition: await _last_value(log, place, key, firsts[place], ends[place]) for place in places}


async def _last_value(log: Log, place: TopicPartition, key: bytes, first: int, end: int) -> bytes | None:
    span, last = 16, None
    while end > first and last is None:
        start = max(first, end - span)
        async for records in read_until(log.cursor(place, start), end):
            last = next((record.value for record in reversed(records) if record.key == key), last)
        end, span = start, 8 * span
    return last
