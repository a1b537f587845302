"""List a pipeline's open events."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Self

from semel.core.commands import Command, Target
from semel.core.event import Source
from semel.core.settings import Settings
from semel.engine import last_call_ends, objection
from semel.ledger.formats import STUCK, Entry
from semel.log import Log
from semel.operations.ledgers import snapshots
from semel.operations.pauses import pauses
from semel.operations.selection import Key, Selector
from semel.operations.standing.queued import by_target, queued_decisions
from semel.operations.standing.waits import Brief, Wait, Waits, in_lanes
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.stage import Stage

_CHOICES = {
    "retry": Command("retry", "", 0),
    "done": Command("resolve", "", 0, done=True),
    "not_done": Command("resolve", "", 0, done=False),
    "release": Command("release", "", 0),
    "discard": Command("discard", "", 0),
}


@dataclass(slots=True)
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
    #: The decisions that would apply to it, with `resolve` as `done` and `not_done`.
    choices: tuple[str, ...] = ()
    #: When `not_done` joins them, if that is still ahead.
    call_ends: float | None = None
    wait: Wait | None = None
    blocks: int = 0  # how many events wait for a decision about this one
    queued: Command | None = None  # a decision that its owner has yet to take up

    @classmethod
    def of(cls, entry: Entry, stages: Sequence[Stage], now: float) -> Self:
        def applies(choice: str, at: float = now) -> bool:
            return objection(_CHOICES[choice], entry, stages, at) is None

        decided = entry.status in STUCK
        soon = decided and not applies("not_done") and applies("not_done", math.inf)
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
            choices=tuple(filter(applies, _CHOICES)) if decided and (entry.stuck or not entry.rerun) else (),
            call_ends=last_call_ends(entry, stages) if soon else None,
        )


async def list_events(
    log: Log, settings: Settings, pipeline: Pipeline, selector: Selector, *, now: Callable[[], float] = time.time
) -> list[OpenEvent]:
    """The open events that fit, oldest first."""
    waits = Waits(pipeline, await pauses(log, settings), at := now())

    def keep(entry: Entry) -> tuple[Brief, OpenEvent | None, bytes] | None:
        if selector.lane not in (None, entry.lane) or (brief := waits.brief(entry)) is None:
            return None
        return brief, OpenEvent.of(entry, pipeline.stages, at) if selector.fits(entry) else None, entry.id

    found, positions, blocked = list[tuple[OpenEvent, bytes]](), dict[int, int](), Counter[Key | None]()
    async for snapshot in snapshots(log, settings, pipeline, keep, selector.lane):
        positions[snapshot.number] = snapshot.progress.commands
        waits.see(snapshot.outages)
        for place, _, wait in in_lanes({place: kept[0] for place, kept in snapshot.entries.items()}):
            _, event, id = snapshot.entries[place]
            if wait and wait.kind == "blocked":
                blocked[wait.behind] += 1
            if event:
                event.wait = wait
                found.append((event, id))
    queued = by_target(await queued_decisions(log, settings, pipeline.name, positions)) if found else {}
    for event, id in found:
        event.wait, event.blocks = waits.settle(event.wait), blocked[event.key] if event.choices else 0
        event.queued = queued.get(Target(event.key, id.hex(), event.revision)) if queued else None
    return sorted((event for event, _ in found), key=attrgetter("sent", "source"))
