"""What the pages show, as JSON. Times are in seconds since the epoch, and keys are as the command line writes them."""

import time
from collections import Counter, defaultdict
from operator import attrgetter
from typing import Any

from semel.core.causes import Causes
from semel.core.commands import Command, covers
from semel.core.settings import Settings
from semel.ledger.formats import STUCK
from semel.log import Log
from semel.operations.check import guarantee
from semel.operations.events import OpenEvent, list_events
from semel.operations.pauses import pauses
from semel.operations.selection import Selector, written
from semel.operations.standing.holdups import Holdup
from semel.operations.standing.waits import Wait
from semel.operations.status import PipelineStatus, status_of
from semel.pipeline.pipeline import Pipeline

Json = dict[str, Any]

#: How many of a pipeline's waiting events are listed, the oldest first.
MOST_EVENTS = 20_000
LONGEST_VALUE = 64 << 10
_URGENCY = ("in_doubt", "failed", "held")


async def overview(log: Log, settings: Settings, pipelines: list[Pipeline]) -> Json:
    paused = await pauses(log, settings)
    reports = [await status_of(log, settings, each, paused, time.time()) for each in pipelines]
    return {
        "app": settings.name,
        "pauses": [_told(each, "pipeline", "tag", "origin", "done") for each in paused],
        "pipelines": [_pipeline(*pair) for pair in zip(pipelines, reports, strict=True)],
    }


async def attention(log: Log, settings: Settings, pipelines: list[Pipeline]) -> Json:
    """The events that wait for a person, by cause. Each is its key, its revision, since when, and the rest."""
    groups, omitted = list[Json](), 0
    for pipeline in pipelines:
        events = await list_events(log, settings, pipeline, Selector(statuses=STUCK))
        omitted += len(events[MOST_EVENTS:])
        kinds = defaultdict[tuple[str, str | None, str | None], Causes[list[OpenEvent]]](lambda: Causes(list.extend))
        for event in events[:MOST_EVENTS]:
            kinds[event.status, event.step, event.rerun].add(event.error or "", [event])
        for (state, step, rerun), causes in kinds.items():
            for error, some in causes:
                kind = {"pipeline": pipeline.name, "status": state, "step": step, "error": error, "rerun": rerun}
                groups.append(kind | {"events": [_row(each, error) for each in sorted(some, key=attrgetter("sent"))]})
    # Not by size, or groups would change places under the pointer.
    return {"groups": sorted(groups, key=lambda group: _URGENCY.index(group["status"])), "omitted": omitted}


def open_event(event: OpenEvent) -> Json:
    """What `standing.js` draws."""
    names = "status", "step", "error", "since", "revision", "claimed", "rerun"
    facts = {name: getattr(event, name) for name in names} | {"key": written(event.key)}
    return facts | _deciding(event) | {"wait": event.wait and _wait(event.wait)}


def _row(event: OpenEvent, cause: str) -> tuple[str, str, float, Json]:
    lane = event.lane != event.key and written(event.lane)
    rest = _deciding(event) | {"error": event.error != cause and event.error, "lane": lane}
    return written(event.key), event.revision, event.since, {name: part for name, part in rest.items() if part}


def _deciding(event: OpenEvent) -> Json:
    queued = event.queued and _told(event.queued, "action", "done")
    return {"choices": event.choices, "call_ends": event.call_ends, "blocks": event.blocks, "queued": queued}


def _wait(wait: Wait) -> Json:
    return wait._asdict() | {"behind": wait.behind and written(wait.behind)}


def _holdup(holdup: Holdup) -> Json:
    return vars(holdup) | {"blocker": holdup.blocker and written(holdup.blocker)}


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
    facts = {name: getattr(report, name) for name in ("source_lag", "lane_lag", "behind", "under_way", "queued")}
    holdups = list(map(_holdup, report.holdups))
    return {
        "name": pipeline.name,
        "topics": pipeline.topics,
        "steps": steps,
        "open": counts,
        "holdups": holdups,
    } | facts


def _told(command: Command, *more: str) -> Json:
    return {name: getattr(command, name) for name in ("by", "reason", "at", *more)}
