"""List a pipeline's open events, and tell one event's story."""

from collections import deque
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from typing import Any, Self

import orjson

from semel.core.event import Source
from semel.core.settings import Settings
from semel.ledger.formats import Entry
from semel.log import Log
from semel.operations.audit import parse_record
from semel.operations.content import Content, content_of
from semel.operations.ledgers import places_of, read_all, snapshots
from semel.operations.selection import Key, Selector
from semel.pipeline.pipeline import Pipeline


@dataclass(frozen=True, slots=True)
class OpenEvent:
    """An unfinished event, without its body. Times are in seconds since the epoch."""

    key: Key
    lane: Key
    status: str
    step: str | None  # the one that it is stuck at, or is trying again
    error: str | None
    since: float  # when it got its status
    sent: float  # its record's timestamp
    source: Source
    done: tuple[str, ...]  # the steps that it has passed
    claimed: tuple[str, ...]  # the steps whose call may have had an effect that is not recorded
    revision: str
    rerun: str | None = None  # the id of the repair for which it runs steps again

    @classmethod
    def of(cls, entry: Entry) -> Self:
        return cls(
            key=entry.key,
            lane=entry.lane,
            status=entry.status,
            step=entry.step,
            error=entry.error,
            since=entry.since,
            sent=entry.record.timestamp / 1000,
            source=entry.source,
            done=tuple(entry.done),
            claimed=tuple(entry.claims),
            revision=entry.revision,
            rerun=entry.rerun.repair if entry.rerun else None,
        )


@dataclass(frozen=True)
class Story:
    records: list[dict[str, Any]]  # from the audit topic, oldest first
    omitted: int  # how many earlier ones there are
    #: These three are there while the event is open.
    event: OpenEvent | None = None
    content: Content | None = None
    results: dict[str, Any] | None = None


async def list_events(log: Log, settings: Settings, pipeline: Pipeline, selector: Selector) -> list[OpenEvent]:
    """The open events that fit, oldest first."""
    found: list[OpenEvent] = []
    async for snapshot in snapshots(log, settings, pipeline, lambda e: OpenEvent.of(e) if selector.fits(e) else None):
        found += snapshot.entries.values()
    return sorted(found, key=attrgetter("sent", "source"))


async def show(log: Log, settings: Settings, pipeline: Pipeline, key: Key, *, most: int = 1000) -> Story:
    """The `most` latest audit records of a key, and its open entry. It reads the whole audit topic."""
    needle, count = b'"key":' + orjson.dumps(settings.audited(key)), 0
    records: list[dict[str, Any]] = []
    for place in await places_of(log, settings.audit_topic):
        latest: deque[dict[str, Any]] = deque(maxlen=most)
        async for batch in read_all(log, place):
            for record in (parse_record(each.value) for each in batch if each.value and needle in each.value):
                if record and record.get("pipeline") == pipeline.name:
                    latest.append(record)
                    count += 1
        records = sorted([*records, *latest], key=itemgetter("at"))[-most:]
    fits = Selector(keys=[key]).fits
    async for snapshot in snapshots(log, settings, pipeline, lambda entry: entry if fits(entry) else None):
        for entry in sorted(snapshot.entries.values(), key=lambda each: (not each.stuck, each.rerun is not None)):
            content = await content_of(pipeline.format, entry.record)
            return Story(records, count - len(records), OpenEvent.of(entry), content, entry.done)
    return Story(records, count - len(records))
