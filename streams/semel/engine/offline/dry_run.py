"""Judge records as a partition's owner would, on a copy of its ledger that is thrown away."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Self

from semel.engine.clock import Clock
from semel.engine.commit.committer import Committer
from semel.engine.decode.decoder import Decoder
from semel.engine.outages import Outages
from semel.engine.replica import Replica
from semel.engine.schedule.deduplicator import Deduplicator
from semel.engine.schedule.ingest import Ingest
from semel.engine.schedule.lane_store import LaneStore
from semel.engine.schedule.open_events import OpenEvents
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.takeover.restore import Restorer
from semel.engine.tasks import Tasks
from semel.layout import Layout
from semel.ledger.store import Store
from semel.log import Log, Outgoing, Record, TopicPartition


class DryRun:
    """Its pipeline has no steps."""

    def __init__(self, replica: Replica) -> None:
        replica.pin_manifest(0)
        layout, ledger, transaction = replica.layout, replica.ledger, replica.transaction
        pipeline, now = layout.pipeline, transaction.now
        outages = Outages(pipeline, "", now, ledger, transaction.wanted.set)
        scheduler = Scheduler(pipeline, ledger, transaction, outages, now, Tasks())
        self._replica = replica
        self._store = store = LaneStore(replica.origin(), ledger, transaction, scheduler, may_load=lambda: False)
        events = OpenEvents(pipeline, ledger, transaction, scheduler, store)
        self._deduplicator = Deduplicator(ledger, transaction, scheduler, store, events)
        decoder = Decoder(pipeline, layout.settings.max_event_size)
        self._ingest = Ingest(layout, replica.origin(), ledger.progress, decoder, self._deduplicator)
        #: The audit records that it would write, by outcome.
        self.outcomes: Counter[str] = Counter()

    @classmethod
    async def restore(cls, log: Log, layout: Layout, number: int, store: Store, now: Callable[[], float]) -> Self:
        restorer = Restorer(log, layout, number, store, now)
        await restorer.restore()
        return cls(Replica(layout, number, restorer, Committer(log, None, layout, number), "", Clock(now), 0))

    @property
    def admitted(self) -> int:
        """How many events were new."""
        return self._deduplicator.admitted

    async def take(self, place: TopicPartition, records: Sequence[Record]) -> dict[TopicPartition, list[Outgoing]]:
        """Judge records, or return them routed."""
        pipeline, routed = self._replica.layout.pipeline, dict[TopicPartition, list[Outgoing]]()
        if pipeline.partitioned or place.topic not in pipeline.topics:
            self._ingest.judge(place, records)
        else:
            routed, refusals = self._ingest.route(place, records)
            self._ingest.refuse(refusals)
        self._store.save(sys.maxsize, ())
        self.outcomes += (await self._replica.commit({})).outcomes
        return routed
