"""Move a pipeline's positions back, whether it is running or not, and follow how far it has come."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from semel.core.settings import Settings
from semel.ledger.formats import PROGRESS, Progress
from semel.log import LATEST, Log, TopicPartition, read_until
from semel.operations.decisions import signed
from semel.operations.ledgers import places_of
from semel.operations.replay.spans import Span, Start, plan
from semel.pipeline.pipeline import Pipeline


class Advance(NamedTuple):
    applied: bool  # every partition's owner has gone back
    done: int  # in offsets
    total: int
    finished: bool  # every record has been judged. Events that were new may still be running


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
