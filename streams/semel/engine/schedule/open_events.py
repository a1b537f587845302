"""Find an open event by its key and change it, whether it is in memory or in the ledger alone."""

from dataclasses import dataclass

from semel.engine.schedule.job import QUEUED, RUNNING, SLEEPING, WAITING, Job
from semel.engine.schedule.lane_store import LaneStore
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.scope import Scope
from semel.ledger.formats import ASIDE, OPEN, Entry


@dataclass
class Case:
    entry: Entry
    job: Job | None = None  # if it is in memory
    place: bytes = b""  # or else its key in the ledger

    @property
    def running(self) -> bool:
        return self.job is not None and self.job.phase == RUNNING


class OpenEvents:
    def __init__(self, scope: Scope, lanes: Scheduler, shelf: LaneStore) -> None:
        self._scope = scope
        self._lanes = lanes
        self._shelf = shelf

    def find(self, id: bytes) -> Case | None:
        """None also for an event so new that it has no entry yet."""
        if (job := self._lanes.jobs.get(id)) is not None:
            return Case(job.entry, job) if job.entry else None
        ledger = self._scope.ledger
        seen = ledger.get(id)
        if seen is None or not seen.startswith(OPEN):
            return None
        place = seen.removeprefix(OPEN)
        return Case(Entry.decode(ledger.get(place) or b"").rename(self._scope.present_names), place=place)

    def overtaken(self, case: Case) -> bool:
        """Whether a later event of its lane has gone past it."""
        if not case.place.startswith(ASIDE) or not self._scope.pipeline.order_by:
            return False
        return self._shelf.lane(case.entry.lane).aside != case.entry.id.hex()

    def save(self, case: Case) -> None:
        """Store a change that does not let the event go on."""
        if case.job is not None:
            self._lanes.entry(case.job)
        else:
            case.entry.revision = self._scope.revision()
            self._scope.ledger.open[case.place] = case.entry.encode(self._scope.stored_names)
            self._scope.outbox.wanted.set()

    def resume(self, case: Case) -> None:
        """Let an event go on from its first unfinished step, with fresh attempts."""
        entry, job = case.entry, case.job
        entry.status, entry.since = "processing", self._scope.now()
        entry.step, entry.attempts, entry.verifications = None, 0, 0
        entry.error = entry.error if entry.claims else None
        if job is not None:
            self.save(case)
            job.phase = WAITING if job.phase in (SLEEPING, QUEUED) else job.phase
            self._lanes.review(job.line)
        elif case.place.startswith(ASIDE):
            entry.revision = self._scope.revision()
            self._leave(case)
            self._shelf.admit([self._shelf.job(entry)])
        else:
            self.save(case)
            self._shelf.lane(entry.lane).waits = None

    def remove(self, case: Case, *, remember: bool) -> None:
        """End an event without its remaining steps. If its key is remembered, later copies are duplicates."""
        entry = case.entry
        if case.job is not None:
            self._lanes.end(case.job, remember=remember)
            return
        self._leave(case)
        stamp, _ = self._scope.stamp(entry.sighted)
        self._scope.ledger.seen[entry.id] = stamp + entry.fingerprint if remember else None

    def _leave(self, case: Case) -> None:
        self._scope.ledger.open[case.place] = None
        lane = self._shelf.lane(case.entry.lane)
        lane.waits = None
        if lane.aside == case.entry.id.hex():
            lane.aside = None
