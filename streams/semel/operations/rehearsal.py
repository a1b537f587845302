"""A replay's dry run: the engine's own intake judges the records, on a copy of the ledger that is thrown away."""

import copy
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from semel.core.settings import Settings
from semel.engine.convoy import Convoy
from semel.engine.decode import router
from semel.engine.decode.decoder import Decoder
from semel.engine.schedule.deduplicator import Deduplicator
from semel.engine.schedule.job import Job
from semel.engine.schedule.lane_store import LaneStore
from semel.engine.schedule.open_events import Case, OpenEvents
from semel.engine.schedule.reader import Reader
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.scope import Scope
from semel.engine.takeover.positions import pin_manifest
from semel.layout import prepare
from semel.ledger.formats import OPEN, Entry
from semel.ledger.ledger import Checkpoint
from semel.log import Log, Outgoing, Record, TopicPartition, read_until
from semel.operations.copies import BATCH, OnProgress, restored, temporary_stores, unwatched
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
    counts: Counter[str] = Counter()
    with temporary_stores(layout.partitions) as stores:
        owners = []
        for number, store in enumerate(stores):
            on_progress("Restoring", number, len(stores))
            owners.append(_Understudy(*await restored(log, layout, number, store, "", now), counts))
        done, total = 0, sum(span.end - span.start for span in spans)
        for place, start, end, _ in spans:
            cursor, owner = log.cursor(place, start, BATCH), owners[place.partition % len(owners)]
            async for records in read_until(cursor, end):
                for lane, routed in owner.take(place, [each for each in records if each.offset < end]).items():
                    owners[lane.partition].take_routed(lane, routed)
                on_progress("Judging", done + min(cursor.position, end) - start, total)
            done += end - start
    counts["resumed"] = counts["retrying"]
    return {verdict: counts[verdict] for verdict in VERDICTS}


class _CountingShelf(LaneStore):
    def __init__(self, scope: Scope, lanes: Scheduler, convoy: Convoy, counts: Counter[str]) -> None:
        super().__init__(scope, lanes, convoy, lambda _: False)
        self._counts = counts

    def admit(self, jobs: list[Job]) -> None:
        self._counts["run"] += sum(job.entry is None for job in jobs)
        super().admit(jobs)


class _CopiedCases(OpenEvents):
    """The changelogs were copied one after the other while the owner went on, so an open event may have ended."""

    def find(self, id: bytes) -> Case | None:
        ledger = self._scope.ledger
        if id not in self._lanes.jobs and (seen := ledger.get(id) or b"").startswith(OPEN):
            stored = ledger.get(seen.removeprefix(OPEN))
            if stored is None or Entry.decode(stored).id != id:
                ledger.seen[id] = self._scope.stamp()[0]
        return super().find(id)


class _Understudy(Reader):
    """Stands in for one partition's owner. It is handed its records, and commits to its copy alone."""

    def __init__(self, scope: Scope, checkpoint: Checkpoint, counts: Counter[str]) -> None:
        pin_manifest(scope)
        screen, lanes = Decoder(scope.pipeline, scope.layout.settings.max_event_size), Scheduler(scope)
        convoy = Convoy(scope, lanes, None)
        self._shelf = shelf = _CountingShelf(scope, lanes, convoy, counts)
        self._checkpoint = checkpoint
        self._counts = counts
        cases = _CopiedCases(scope, lanes, shelf)
        super().__init__(scope, screen, Deduplicator(scope, screen, lanes, convoy, shelf, cases), lanes)

    def take(self, place: TopicPartition, records: Sequence[Record]) -> dict[TopicPartition, list[Outgoing]]:
        """Judge a source's records, or return them routed."""
        routed: dict[TopicPartition, list[Outgoing]] = {}
        if self._scope.pipeline.partitioned:
            self._take_in(place, records)
        else:
            routed, refusals = self.routed(place, records)
            self._refuse(place, refusals)
        self._commit()
        return routed

    def take_routed(self, lane: TopicPartition, routed: list[Outgoing]) -> None:
        for source, run in router.unwrap([Record(0, 0, *record) for record in routed]):
            self._admit_routed(lane, source, run)
        self._commit()

    def _commit(self) -> None:
        self._shelf.save()
        self._scope.ledger.seal()
        self._scope.ledger.committed(self._checkpoint)
        _, confirm = self._scope.outbox.seal()
        self._counts.update(confirm())
