"""Tell when transactions show to readers, which can be well after Kafka has acknowledged them, or never."""

import asyncio
from collections.abc import Mapping

from semel.log import LATEST, Log, TopicPartition


async def unstable(log: Log, ends: Mapping[TopicPartition, int]) -> list[TopicPartition]:
    """Those places in which a transaction is open before that offset."""
    return [place for place, end in (await log.offsets(ends, LATEST)).items() if end < ends[place]] if ends else []


async def unstable_after(seconds: float, log: Log, ends: Mapping[TopicPartition, int]) -> list[TopicPartition]:
    """It returns as soon as there are none."""
    time, pause = asyncio.get_running_loop().time, 0.001
    limit = time() + seconds
    while (places := await unstable(log, ends)) and time() <= limit:
        await asyncio.sleep(pause := min(2 * pause, 0.25))
    return places
