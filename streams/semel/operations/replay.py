"""Have a pipeline read its source again, whether it is running or not, and follow how far it has come."""

import re
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from semel.core.commands import replay_offset
from semel.core.durations import seconds
from semel.core.errors import ConfigError, SemelError
from semel.core.settings import Settings
from semel.ledger.formats import PROGRESS, Progress
from semel.log import EARLIEST, LATEST, Log, TopicPartition, read_until
from semel.operations.decisions import signed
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


class Advance(NamedTuple):
    applied: bool  # every partition's owner has gone back
    done: int  # in offsets
    total: int
    finished: bool  # every record has been judged. Events that were new may still be running


def parse_start(text: str, pipeline: Pipeline, now: float) -> Start:
    """`earliest`, `latest`, a time, how long ago, or offsets as the audit shows them: `orders/0@120,orders/1@7`."""
    found = [_OFFSET.fullmatch(part.strip()) for part in text.split(",")]
    if all(each and (each[1] or len(pipeline.topics) == 1) for each in found):
        offsets = {TopicPartition(each[1] or pipeline.topics[0], int(each[2])): int(each[3]) for each in found if each}
        if len(offsets) < len(found):
            raise ConfigError("--from: a partition is named twice. Give each one offset.")
        return offsets
    with suppress(ConfigError):
        return max(0, int((now - seconds(text.removesuffix(" ago"), "--from")) * 1000))
    with suppress(ConfigError):
        return moment(text, "--from")
    raise ConfigError(
        f'--from: "{text}" will not do. Write earliest, latest, how long ago such as 2h, a time with its zone such as '
        f"2026-03-01T09:00:00Z, or offsets such as {pipeline.topics[0]}/0@120,{pipeline.topics[0]}/1@7."
    )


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


@dataclass
class Replay:
    """One that was asked for. It goes on whether or not anybody follows it, and it holds no connection."""

    spans: list[Span]
    _lanes: list[TopicPartition]
    _command_end: int
    _read: dict[TopicPartition, int]  # how far each `open` changelog has been followed

    def __post_init__(self) -> None:
        self._applied: dict[TopicPartition, dict[str, int]] = {}
        self._lane_ends: dict[TopicPartition, int] | None = None

    async def advance(self, log: Log) -> Advance:
        """How far it has come, by what is committed now."""
        for place, end in (await log.offsets(self._read, LATEST)).items():
            cursor = log.cursor(place, self._read[place])
            async for records in read_until(cursor, end):
                for value in [record.value for record in records if record.key == PROGRESS][-1:]:
                    if value and (progress := Progress.decode(value)).commands >= self._command_end:
                        self._applied[place] = progress.positions
            self._read[place] = cursor.position
        at = {name: offset for positions in self._applied.values() for name, offset in positions.items()}
        applied, total = len(self._applied) == len(self._read), sum(span.end - span.start for span in self.spans)
        left = sum(max(0, span.end - at.get(str(span.place), span.start)) for span in self.spans)
        lane_ends = self._lane_ends or await log.offsets(self._lanes, LATEST)
        if applied and not left:  # all is routed, so what joins the lane topic from now on is no part of it
            self._lane_ends = lane_ends
        left += sum(max(0, end - at.get(str(place), end)) for place, end in lane_ends.items())
        return Advance(applied, max(0, total - left), total, applied and not left)


async def start_replay(
    log: Log,
    settings: Settings,
    pipeline: Pipeline,
    start: Start,
    *,
    reason: str | None = None,
    by: str | None = None,
    now: Callable[[], float] = time.time,
) -> Replay:
    """Each partition's owner goes back once: now, or when a worker next starts."""
    spans, control = await plan(log, settings, pipeline, start), TopicPartition(settings.control_topic, 0)
    lanes = [] if pipeline.partitioned else await places_of(log, settings.lane_topic(pipeline.name))
    read = await log.offsets(await places_of(log, settings.open_topic(pipeline.name)), LATEST)
    offsets = {str(span.place): span.start for span in spans}
    command = signed("replay", by, reason, now(), pipeline=pipeline.name, id=uuid.uuid4().hex, offsets=offsets)
    ends = await log.append({control: [(None, command.encode(), ())]})
    return Replay(spans, lanes, ends[control], read)
