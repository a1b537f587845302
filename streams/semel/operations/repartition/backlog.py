"""Settle the unread records of a `partitioned` pipeline whose source has grown.

A key's copies may now lie in two partitions, so each new key is reserved for one. And a lane's earlier records may lie
in another partition than its later ones, so those are stored as open events in the partition that it has moved to.
"""

from collections.abc import Mapping

from semel.core import keys
from semel.core.errors import Invalid, SemelError
from semel.core.settings import Settings
from semel.core.signals import outage_behind
from semel.engine import Decoder, Delivery
from semel.ledger.erasures import Erased
from semel.ledger.formats import ERASURE, Entry
from semel.log import CHUNK, EARLIEST, LATEST, Log, Record, TopicPartition
from semel.operations.content import fetch_schemas
from semel.operations.copies import OnProgress
from semel.operations.repartition.former import Former, read_spans
from semel.operations.repartition.keys import Keys, Reservation
from semel.operations.repartition.lanes import Lanes
from semel.operations.repartition.workspace import Workspace
from semel.pipeline.pipeline import Pipeline


class Backlog:
    def __init__(
        self,
        workspace: Workspace,
        former: Former,
        seen: Keys,
        lanes: Lanes,
        settings: Settings,
        pipeline: Pipeline,
        now: float,
    ) -> None:
        self._former = former
        self._seen = seen
        self._lanes = lanes
        self._pipeline = pipeline
        self._now = now
        self._decoder = Decoder(pipeline, settings.max_event_size, settings.name)
        self._erased = Erased(pipeline.key_version, ((key, data) for key, _, data in workspace.old(ERASURE)))
        #: How many unread events have been stored, because their lanes have moved.
        self.moved = 0

    async def settle(
        self, log: Log, positions: Mapping[TopicPartition, int], on_progress: OnProgress
    ) -> dict[TopicPartition, int]:
        """Returns the ends that it has read up to."""
        firsts, ends = await log.offsets(positions, EARLIEST), await log.offsets(positions, LATEST)
        spans = {place: range(max(firsts[place], start), ends[place]) for place, start in positions.items()}
        async for place, records in read_spans(log, spans, "Reading the backlog", on_progress):
            await fetch_schemas(self._pipeline.source_format, records)
            for start in range(0, len(records), CHUNK):
                self._settle(place, records[start : start + CHUNK])
        return ends

    def _settle(self, place: TopicPartition, records: list[Record]) -> None:
        batch, _ = self._decoder.events(records, self._decoder.origin.at(place))
        batch, _ = self._decoder.identify(batch)
        for id, fingerprint, event in zip(batch.ids, batch.fingerprints or [b""] * len(batch), batch, strict=True):
            first, record = self._seen.reservation(id), event.record
            if (first and first.stored) or self._seen.is_known(id) or not self._would_run(event):
                continue
            home = self._lanes.home(keys.digest(event.lane), place.partition, record.key)
            if home != place.partition:
                self.moved += 1
                entry = Entry(id, event.key, event.lane, event.source, record, fingerprint, record.timestamp, self._now)
                entry.key_version, entry.since = self._pipeline.key_version, self._now
                entry.revision = f"{self._former.repartitions + 1}/0.{self.moved}"
                self._lanes.append(home, entry)
            elif first is None or record.timestamp < first.timestamp:
                stand_in = self._lanes.stand_in(record.timestamp, fingerprint)
                self._seen.reserve(id, Reservation(home, False, record.timestamp, stand_in))

    def _would_run(self, event: Delivery) -> bool:
        """As its partition's owner would judge an unknown key. What it refuses is left for it to audit."""
        record, place = event.record, event.origin.place
        progress = self._former.reader_of(place)
        if record.offset < progress.barrier.get(str(place), 0) or self._erased.covers(event.key, event.lane, record):
            return False
        if record.timestamp <= progress.horizon * 1000 and progress.came_before(str(place), record.offset):
            return False
        try:
            self._pipeline.validate(event.parsed, record.value)
        except Invalid as error:
            if outage := outage_behind(error):
                raise SemelError(str(outage)) from None
            return False
        return True
