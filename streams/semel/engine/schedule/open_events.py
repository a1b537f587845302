"""Find an open event by its key and change it, whether it is in memory or in the ledger alone."""

from typing import NamedTuple

from semel.engine import state
from semel.engine.commit.transaction import Transaction
from semel.engine.schedule.job import QUEUED, RUNNING, SLEEPING, WAITING, Job
from semel.engine.schedule.lane_store import LaneStore
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.state import Input
from semel.ledger.formats import Entry
from semel.ledger.ledger import Ledger, Stored
from semel.pipeline.pipeline import Pipeline


class OpenEvent(NamedTuple):
    entry: Entry
    home: Job | Stored

    @property
    def running(self) -> bool:
        return isinstance(self.home, Job) and self.home.phase == RUNNING


class OpenEvents:
    def __init__(
        self, pipeline: Pipeline, ledger: Ledger, transaction: Transaction, scheduler: Scheduler, store: LaneStore
    ) -> None:
        self._pipeline = pipeline
        self._ledger = ledger
        self._transaction = transaction
        self._scheduler = scheduler
        self._store = store

    def find(self, id: bytes) -> OpenEvent | None:
        """None also for an event so new that it has no entry yet."""
        if (job := self._scheduler.lanes.jobs.get(id)) is not None:
            return OpenEvent(job.entry, job) if job.entry else None
        stored = self._ledger.find(id)
        return OpenEvent(stored.entry, stored) if stored else None

    def overtaken(self, event: OpenEvent) -> bool:
        """Whether a later event of its lane has gone past it."""
        if isinstance(event.home, Job) or not event.home.aside or not self._pipeline.order_by:
            return False
        return self._store.lane(event.entry.lane).aside != event.entry.id.hex()

    def save(self, event: OpenEvent) -> None:
        """Store a change that does not let the event go on."""
        if isinstance(event.home, Job):
            self._scheduler.lanes.entry(event.home)
        else:
            event.entry.revision = self._ledger.revision()
            self._ledger.update(*event.home)
            self._transaction.wanted.set()

    def resume(self, event: OpenEvent) -> None:
        """Let an event go on from its first unfinished step, with fresh attempts."""
        entry, home = event
        state.resume(entry, self._transaction.now())
        if isinstance(home, Job):
            self.save(event)
            home.phase = WAITING if home.phase in (SLEEPING, QUEUED) else home.phase
            self._scheduler.review(home.line)
        elif home.aside:
            self._leave(home)
            self._store.admit_entry(entry)
        else:
            self.save(event)
            self._store.unblock(home)

    def remove(self, event: OpenEvent, input: Input) -> None:
        """End an event without its remaining steps. Unless it is forgotten, later copies are duplicates."""
        entry, home = event
        if isinstance(home, Job):
            self._scheduler.end(home, input)
            return
        self._leave(home)
        if entry.rerun:
            self._ledger.drop_rerun(entry.id)
            self._scheduler.on_rerun_end(entry, state.apply(entry, input))
        elif state.apply(entry, input) == "forgotten":
            self._ledger.forget(entry.id)
        else:
            self._ledger.remember([entry.id], [entry.fingerprint], entry.sighted)

    def _leave(self, stored: Stored) -> None:
        self._ledger.remove(stored)
        lane = self._store.lane(stored.entry.lane)
        lane.waits = None
        self._store.parking.look_again(lane)
        if lane.aside == stored.entry.id.hex():
            lane.aside = None
