"""Tell one event's story."""

from dataclasses import dataclass
from typing import Any

from semel.core.settings import Settings
from semel.log import Log
from semel.operations.content import Content, content_of
from semel.operations.events import OpenEvent, open_entries
from semel.operations.lookup import opened
from semel.operations.selection import Key, Selector
from semel.pipeline.pipeline import Pipeline


@dataclass(frozen=True)
class Story:
    records: list[dict[str, Any]]  # from the audit topic, oldest first
    omitted: int  # how many earlier ones there are
    #: These three are there while the event is open.
    event: OpenEvent | None = None
    content: Content | None = None
    results: dict[str, Any] | None = None


async def show(log: Log, settings: Settings, pipeline: Pipeline, key: Key, *, most: int = 1000) -> Story:
    """The `most` latest audit records of a key, and its open entry."""
    async with opened(log, settings, [pipeline]) as lookup:
        trail = await lookup.trail(pipeline.name, "key", key, most=most)
    found = await open_entries(log, settings, pipeline, Selector(keys=[key]))
    for event, entry in sorted(found, key=lambda pair: (not pair[1].stuck, pair[1].rerun is not None)):
        return Story(trail.records, trail.omitted, event, await content_of(pipeline.format, entry.record), entry.done)
    return Story(trail.records, trail.omitted)
