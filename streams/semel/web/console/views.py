"""What the pages show, as JSON. Times are in seconds since the epoch, and keys are as the command line writes them."""

from collections import Counter, defaultdict
from typing import Any

from semel.core.commands import Command, covers
from semel.core.settings import Settings
from semel.ledger.formats import STUCK
from semel.log import Log
from semel.operations.check import guarantee
from semel.operations.events import OpenEvent, list_events
from semel.operations.pauses import pauses
from semel.operations.selection import Selector, written
from semel.operations.status import PipelineStatus, status
from semel.pipeline.pipeline import Pipeline

Json = dict[str, Any]

#: How many of a pipeline's waiting events are listed, the oldest first.
MOST_EVENTS = 20_000
LONGEST_VALUE = 64 << 10
_URGENCY = ("in_doubt", "failed", "held")


async def overview(log: Log, settings: Settings, pipelines: list[Pipeline]) -> Json:
    reports = await status(log, settings, pipelines)
    return {
        "app": settings.name,
        "pauses": [_pause(each) for each in await pauses(log, settings)],
        "pipelines": [_pipeline(*pair) for pair in zip(pipelines, reports, strict=True)],
    }


async def attention(log: Log, settings: Settings, pipelines: list[Pipeline]) -> Json:
    """The events that wait for a person, each as its key, its revision and since when."""
    groups, omitted = list[Json](), 0
    for pipeline in pipelines:
        events = await list_events(log, settings, pipeline, Selector(statuses=STUCK))
        omitted += len(events[MOST_EVENTS:])
        kinds: defaultdict[tuple[str, str | None, str | None, str | None], list[OpenEvent]] = defaultdict(list)
        for event in events[:MOST_EVENTS]:
            kinds[event.status, event.step, event.error, event.rerun].append(event)
        for (state, step, error, rerun), some in kinds.items():
            rows = [(written(each.key), each.revision, each.since) for each in some]
            kind = {"pipeline": pipeline.name, "status": state, "step": step, "error": error, "rerun": rerun}
            groups.append(kind | {"events": rows})
    # Not by size, or groups would change places under the pointer.
    return {"groups": sorted(groups, key=lambda group: _URGENCY.index(group["status"])), "omitted": omitted}


def open_event(event: OpenEvent) -> Json:
    """What `standing.js` draws."""
    names = "status", "step", "error", "since", "revision", "claimed", "rerun"
    return {name: getattr(event, name) for name in names} | {"key": written(event.key)}


def _pipeline(pipeline: Pipeline, report: PipelineStatus) -> Json:
    counts = Counter[str]()
    for group in report.open:
        counts[group.status] += group.count
    steps = [
        {
            "name": stage.name,
            "kind": stage.kind,
            "guarantee": guarantee(stage),
            "tags": sorted(stage.tags),
            "paused": any(covers((each.pipeline, each.tag), pipeline.name, stage.tags) for each in report.pauses),
        }
        for stage in pipeline.stages
    ]
    lag = {"source_lag": report.source_lag, "lane_lag": report.lane_lag}
    return {"name": pipeline.name, "topics": pipeline.topics, "steps": steps, "open": counts} | lag


def _pause(command: Command) -> Json:
    return {name: getattr(command, name) for name in ("pipeline", "tag", "by", "reason", "at")}
