"""Judge each delivery against the ledger: new, a duplicate, a conflict, too old, or a failed event's return."""

from collections.abc import Sequence
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from semel.core.event import Source
from semel.engine.convoy import Convoy
from semel.engine.decode.batch import Batch
from semel.engine.decode.decoder import Decoder, Refusal, conflicts
from semel.engine.decode.splitting import item_number
from semel.engine.schedule.job import OVERHEAD, Job, Origin
from semel.engine.schedule.lane_store import LaneStore
from semel.engine.schedule.open_events import OpenEvents
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.scope import Scope
from semel.ledger.formats import OPEN, STAMP_SIZE
from semel.log import Record, TopicPartition, metadata_size

TOO_OLD = "it was read before, and its key may have been forgotten since"
_CONFLICT = "this key came before with other content. If events can be amended, add their revision to the key"


class Screened(NamedTuple):
    """Some records of one source partition, and the events and refusals that they come to."""

    records: Sequence[Record]
    batch: Batch
    refusals: list[Refusal]


class Deduplicator:
    def __init__(
        self, scope: Scope, screen: Decoder, lanes: Scheduler, convoy: Convoy, shelf: LaneStore, cases: OpenEvents
    ) -> None:
        self._scope = scope
        self._screen = screen
        self._lanes = lanes
        self._convoy = convoy
        self._shelf = shelf
        self._cases = cases

    def screen(self, place: TopicPartition, records: Sequence[Record]) -> Screened:
        """It changes nothing, so it may be done again."""
        batch, refusals = self._screen(self._scope.origin(place), records)
        batch, more = self._screen.identify(batch)
        return Screened(records, batch, refusals + more)

    def admit(self, place: TopicPartition, screened: Screened) -> int:
        """Decide a batch from one source partition, with one look into the ledger. Returns its weight."""
        scope, origin = self._scope, self._scope.origin(place)
        records, batch, refusals = screened
        weight = self.refuse(origin, refusals) + batch.weight

        ledger, active, aboard = scope.ledger, self._lanes.jobs, self._convoy.ids
        horizon, compared = ledger.progress.horizon * 1000, bool(batch.fingerprints)
        stamp, covered = scope.stamp()
        new: dict[bytes, int] = {}  # the index of each new key's first copy
        duplicates: list[int] = []
        times = [record.timestamp for record in batch.records]
        for index, id, time, seen in zip(count(), batch.ids, times, ledger.get_many(list(batch.ids))):
            if seen is None and id not in new and id not in active and id not in aboard:
                if horizon and time <= horizon and self._came_before(place, batch.records[index]):
                    scope.outbox.note("too_old", batch.keys[index], batch[index].source, reason=TOO_OLD)
                else:
                    new[id] = index
            elif compared or time > covered:
                if self._judge_known(batch[index], batch[new[id]] if id in new else None):
                    duplicates.append(index)
            elif seen is not None and seen < OPEN:
                duplicates.append(index)
                if seen < stamp:
                    # An earlier copy in this batch may have raised it further.
                    ledger.seen[id] = max(stamp + seen[STAMP_SIZE:], ledger.seen.get(id) or b"")
            elif id in new or id in aboard or self._judge_known(batch[index], None):
                duplicates.append(index)
        if duplicates:
            keys, offsets = [batch.keys[n] for n in duplicates], [batch.records[n].offset for n in duplicates]
            scope.outbox.note_each("duplicate", origin, keys, offsets)
        self._note_progress(place, records)
        if new:
            fresh = batch.only(list(new.values()))
            if max(times) > covered:  # a later time needs a stamp of its own
                self._shelf.admit(_sighted(list(fresh), dict(sorted(zip(batch.ids, times, strict=True)))))
            elif not self._convoy.board(fresh):
                self._shelf.admit(list(fresh))
        return weight

    def refuse(self, origin: Origin, refusals: Sequence[Refusal]) -> int:
        for record, outcome, reason, key in refusals:
            source = Source(origin.topic, origin.partition, record.offset)
            self._scope.outbox.note(outcome, key, source, record, reason=reason)
        return sum(len(record.value or b"") + metadata_size(record) + OVERHEAD for record, *_ in refusals)

    def _note_progress(self, place: TopicPartition, records: Sequence[Record]) -> None:
        scope, ledger = self._scope, self._scope.ledger
        # Not the last record: a router that starts again steps back.
        furthest = max(records, key=attrgetter("offset"))
        if scope.pipeline.split:
            furthest = max((record for record in records if record.offset == furthest.offset), key=item_number)
        if not self._came_before(place, furthest):
            ledger.progress.judged[str(place)] = furthest.offset + 1
            if scope.pipeline.split:
                ledger.progress.items[str(place)] = item_number(furthest)

    def _came_before(self, place: TopicPartition, record: Record) -> bool:
        progress = self._scope.ledger.progress
        last = progress.judged.get(str(place), 0) - 1
        if record.offset == last and self._scope.pipeline.split:
            return item_number(record) <= progress.items.get(str(place), 0)
        return record.offset <= last

    def _judge_known(self, job: Job, first: Job | None) -> bool:
        """Whether a known key's delivery is a plain duplicate. If it is more, audit that and act on it.

        `first` is its first copy, if that is in the same batch.
        """
        scope, note = self._scope, self._scope.outbox.note
        stamp, _ = scope.stamp(job.sighted)
        if job.id in self._convoy.ids:
            self._convoy.disband()
        first = first or self._lanes.jobs.get(job.id)
        case = None if first and not first.entry else self._cases.find(job.id)
        if case is not None:
            earlier = case.entry.fingerprint
            if job.sighted > max(case.entry.sighted, scope.stamp()[1]):
                case.entry.sighted = job.sighted
                self._cases.save(case)
        elif first is not None:
            earlier = first.fingerprint
            first.sighted = max(first.sighted, job.sighted)
        else:
            seen = scope.ledger.get(job.id) or b""
            earlier = seen[STAMP_SIZE:]
            if seen < stamp:
                scope.ledger.seen[job.id] = stamp + earlier

        if conflicts(earlier, job.fingerprint):
            note("conflict", job.key, job.source, job.record, reason=_CONFLICT)
        elif case is None or not case.entry.stuck:
            return True
        elif case.entry.status != "failed":
            note("duplicate", job.key, job.source, reason=f"its first copy is {case.entry.status}")
        elif self._cases.overtaken(case):
            note("duplicate", job.key, job.source, reason="its first copy failed, and a later event has run since")
        else:
            note("retrying", job.key, job.source, step=case.entry.step, reason="a failed event was delivered again")
            self._cases.resume(case)
        return False


def _sighted(jobs: list[Job], latest: dict[bytes, int]) -> list[Job]:
    for job in jobs:
        job.sighted = latest[job.id]
    return jobs
