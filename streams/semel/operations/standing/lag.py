"""How much of a topic a pipeline has yet to read, and since when."""

import asyncio
from contextlib import suppress
from itertools import chain

from semel.core.errors import ConfigError
from semel.engine import unwrap
from semel.log import Log, OutOfRange, TopicPartition
from semel.operations.ledgers import offsets_of

#: Kafka sends the first record batch in any case.
_FETCH = 1 << 10
_AT_ONCE, _MOST_FETCHES = 16, 4

Unread = dict[TopicPartition, range]


async def unread(log: Log, topics: list[str], positions: dict[str, int]) -> Unread:
    """These topics' offsets that lie past the positions."""
    held = await offsets_of(log, topics)
    return {place: range(max(span.start, positions.get(str(place), 0)), span.stop) for place, span in held.items()}


async def lag(log: Log, topics: list[str], positions: dict[str, int]) -> int:
    return size(await unread(log, topics, positions))


def size(offsets: Unread) -> int:
    return sum(map(len, offsets.values()))


async def first_times(log: Log, offsets: Unread, now: float, *, routed: bool = False) -> list[float]:
    """When each partition's first unread records were sent, unless it may not be read or they are dated ahead."""
    turn = asyncio.Semaphore(_AT_ONCE)

    async def first(place: TopicPartition, span: range) -> float:
        cursor = log.cursor(place, span.start, _FETCH)
        with suppress(ConfigError, OutOfRange):
            async with turn:
                for _ in range(_MOST_FETCHES):
                    records = await cursor.read(wait=False) if cursor.position < span.stop else []
                    sent = chain.from_iterable(some for _, some in unwrap(records)) if routed else records
                    if times := [each.timestamp / 1000 for each in sent if 0 < each.timestamp <= now * 1000]:
                        return min(times)
        return 0

    return [at for at in await asyncio.gather(*(first(*each) for each in offsets.items() if each[1])) if at > 0]
