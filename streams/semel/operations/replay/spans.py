"""Which offsets of a pipeline's source a replay reads."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from semel.core.commands import replay_offset
from semel.core.durations import time_or_ago
from semel.core.errors import ConfigError, SemelError
from semel.core.settings import Settings
from semel.log import EARLIEST, LATEST, Log, TopicPartition
from semel.operations.ledgers import places_of, snapshots
from semel.pipeline.pipeline import Pipeline, moment

#: A moment as `Log.offsets` takes it, or an offset for each partition that is to be read again.
Start = int | Mapping[TopicPartition, int]

_OFFSET = re.compile(r"(?:([\w.-]+)/)?([0-9]{1,9})@([0-9]{1,18})")


class Span(NamedTuple):
    """What a replay reads of one partition."""

    place: TopicPartition
    start: int
    end: int
    position: int  # where the pipeline was. If that is below `start`, the offsets between them are lost


def parse_start(text: str, pipeline: Pipeline, now: float, option: str = "--from") -> Start:
    """`earliest`, `latest`, a time, how long ago, or offsets as the audit shows them: `orders/0@120,orders/1@7`."""
    found = [_OFFSET.fullmatch(part.strip()) for part in text.split(",")]
    if all(each and (each[1] or len(pipeline.topics) == 1) for each in found):
        offsets = {TopicPartition(each[1] or pipeline.topics[0], int(each[2])): int(each[3]) for each in found if each}
        if len(offsets) < len(found):
            raise ConfigError(f"{option}: a partition is named twice. Give each one offset.")
        return offsets
    with suppress(ConfigError):
        return moment(text, option)
    others = f"earliest, latest, or offsets such as {pipeline.topics[0]}/0@120,{pipeline.topics[0]}/1@7"
    return max(0, int(time_or_ago(text, option, now, others) * 1000))


async def plan(log: Log, settings: Settings, pipeline: Pipeline, start: Start) -> list[Span]:
    """What a replay would read if it began now."""
    positions: dict[str, int] = {}
    async for snapshot in snapshots(log, settings, pipeline, lambda _: True):
        positions |= snapshot.progress.positions
    if not positions:
        raise SemelError(f'no worker has run the pipeline "{pipeline.name}" on this broker, so it has read nothing.')
    places = [place for topic in pipeline.topics for place in await places_of(log, topic)]
    asked = await log.offsets(places, start) if isinstance(start, int) else start
    firsts, ends = await log.offsets(places, EARLIEST), await log.offsets(places, LATEST)
    spans = []
    for place, offset in sorted(asked.items()):
        if place not in firsts:
            raise ConfigError(f'--from: the pipeline "{pipeline.name}" does not read {place}. Check the partition.')
        position = positions.get(str(place), firsts[place])
        if not isinstance(start, int) and offset > (furthest := min(max(position, firsts[place]), ends[place])):
            raise ConfigError(f"--from: a replay skips no record, so give {place} an offset up to {furthest}.")
        spans.append(Span(place, replay_offset(offset, position, firsts[place]), ends[place], position))
    return spans
