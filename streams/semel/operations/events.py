"""List a pipeline's open events."""

from dataclasses import dataclass
from operator import attrgetter
from typing import Self

from semel.core.event import Source
from semel.core.settings import Settings
from semel.ledger.formats import Entry
from semel.log import Log
from semel.operations.ledgers import snapshots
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


async def list_events(log: Log, settings: Settings, pipeline: Pipeline, selector: Selector) -> list[OpenEvent]:
    """The open events that fit, oldest first."""
    found: list[OpenEvent] = []
    async for snapshot in snapshots(log, settings, pipeline, lambda e: OpenEvent.of(e) if selector.fits(e) else None):
        found += snapshot.entries.values()
    return sorted(found, key=attrgetter("sent", "source"))


async def open_entries(
    log: Log, settings: Settings, pipeline: Pipeline, selector: Selector
) -> list[tuple[OpenEvent, Entry]]:
    """As `list_events`, with their records and results. It is for a few events, as it holds them whole."""
    found: list[Entry] = []
    async for snapshot in snapshots(log, settings, pipeline, lambda entry: entry if selector.fits(entry) else None):
        found += snapshot.entries.values()
    return sorted(((OpenEvent.of(each), each) for each in found), key=lambda pair: (pair[0].sent, pair[0].source))
