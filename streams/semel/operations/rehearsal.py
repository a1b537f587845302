"""A replay's dry run: the engine's own deduplicator judges the records, on a copy of the ledger that is thrown away."""

import copy
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from semel.core.settings import Settings
from semel.engine import DryRun
from semel.layout import prepare
from semel.log import Log, Record, read_until
from semel.operations.content import fetch_schemas
from semel.operations.copies import BATCH, OnProgress, temporary_stores, unwatched
from semel.operations.replay import Span
from semel.pipeline.pipeline import Pipeline

#: What can become of a record. But for the first two, these are the audit's outcomes.
VERDICTS = ("run", "resumed", "duplicate", "too_old", "skipped", "conflict", "invalid")


async def rehearse(
    log: Log,
    settings: Settings,
    pipeline: Pipeline,
    spans: Sequence[Span],
    *,
    on_progress: OnProgress = unwatched,
    now: Callable[[], float] = time.time,
) -> dict[str, int]:
    """Count the events of a replay's `plan` by their verdicts. It writes nothing to Kafka."""
    stepless = copy.copy(pipeline)
    stepless.stages = []  # so an event is completed as soon as it may run
    layout = (await prepare(log, replace(settings, create_topics=False, notify=None), [stepless]))[pipeline.name]
    with temporary_stores(layout.partitions) as stores:
        owners = []
        for number, store in enumerate(stores):
            on_progress("Restoring", number, len(stores))
            owners.append(await DryRun.restore(log, layout, number, store, now))
        done, total = 0, sum(span.end - span.start for span in spans)
        for place, start, end, _ in spans:
            cursor, owner = log.cursor(place, start, BATCH), owners[place.partition % len(owners)]
            async for records in read_until(cursor, end):
                wanted = [each for each in records if each.offset < end]
                await fetch_schemas(pipeline.source_format, wanted)  # the console's pages share this loop
                for lane, routed in (await owner.take(place, wanted)).items():
                    await owners[lane.partition].take(lane, [Record(0, 0, *record) for record in routed])
                on_progress("Judging", done + min(cursor.position, end) - start, total)
            done += end - start
    counts = sum((owner.outcomes for owner in owners), Counter[str]())
    counts["run"], counts["resumed"] = sum(owner.admitted for owner in owners), counts["retrying"]
    return {verdict: counts[verdict] for verdict in VERDICTS}
