"""End each lane of a repair with its latest events, so that no target is left older than it was.

The repair's items have the events that had run when it was planned. Those that run afterwards are written to the
journal as they pass a step that overwrites, and follow the items. One that is still ahead of them in the lane may yet
be discarded, so it gets a follower with no steps, which is given each step that the event does pass.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from semel.core import keys
from semel.core.json import dumps
from semel.core.repairs import is_redrive
from semel.engine.decode.batch import Batch
from semel.engine.event import Name
from semel.engine.repair.entries import Entries
from semel.engine.repair.journal import WATCHED, Journal
from semel.engine.repair.order import came_before
from semel.engine.schedule.job import Job
from semel.engine.schedule.lane_store import LaneStore
from semel.engine.schedule.open_events import OpenEvents
from semel.ledger.formats import Entry, Rerun
from semel.ledger.repairs import Item, RepairState
from semel.log import CHUNK
from semel.pipeline.pipeline import Pipeline


class Bookmark(NamedTuple):
    """Where a look through a lane's open events stopped. Its numbers hold for as long as that follower is open."""

    number: int = 0
    follower: bytes = b""


class Followers:
    def __init__(
        self,
        pipeline: Pipeline,
        state: RepairState,
        journal: Journal,
        entries: Entries,
        store: LaneStore,
        events: OpenEvents,
    ) -> None:
        self._stages = pipeline.stages
        self._state = state
        self._follow = state.repair.follow
        self._journal = journal
        self._entries = entries
        self._store = store
        self._events = events
        self._overwriting = [stage.name for stage in pipeline.stages if stage.first_name in self._follow]

    def passed(self, index: int, jobs: Sequence[Job], batches: Sequence[Batch]) -> None:
        """These have just done a step."""
        step, lanes = self._stages[index].first_name, self._journal.lanes
        if lanes is None or step not in self._follow:
            return
        for job in jobs:
            if job.line.digest in lanes and self._counts(job.id, job.rerun):
                self._job_passed(job, step)
        for batch in batches if not self._state.through else ():
            for number, lane in enumerate(keys.digests(batch.lanes)):
                if lane in lanes and self._counts(batch.ids[number], None):
                    event = batch[number]
                    item = Item.of(event.source, event.record, event.key, event.lane, [step])
                    item.results = "{}"
                    self._journal.add(lane, WATCHED, item)

    def catch_up(self, lane: Name, most: int, since: Bookmark) -> tuple[list[Job], Bookmark | None]:
        """Let in the next followers of a lane that has had its last item. No bookmark means that it is finished."""
        digest = keys.digest(lane)
        taken, floor = self._journal.take(digest, most), self._journal.floor(digest)
        later = [(name, item) for name, item in taken if not (floor and came_before(item, floor))]
        jobs = self._entries.admit(later) if later else []
        if taken and self._journal.count(digest):
            return jobs, since
        start = since.number if since.follower and self._events.find(since.follower) else 0
        if ahead := list(islice(self._unfollowed(lane, start, floor), CHUNK)):
            self._entries.admit([(e.id, Item.of(e.source, e.record, e.key, e.lane)) for _, e in ahead])
        if len(ahead) == CHUNK:
            return jobs, Bookmark(ahead[-1][0] + 1, self._entries.id(ahead[-1][1].id))
        self._journal.close(digest)
        return jobs, None

    def has_live(self, lane: Name) -> bool:
        """Whether an event that is not the repair's has overwritten in this lane, or is about to."""
        return bool(self._journal.count(keys.digest(lane))) or any(True for _ in self._unfollowed(lane, 0, None))

    def _counts(self, id: bytes, rerun: Rerun | None) -> bool:
        """Another rerun ends as it found the lane. Another redrive does not, so its events count as live ones."""
        if rerun is not None:
            return rerun.repair != self._state.id and is_redrive(rerun.repair)
        return not (self._state.repair.kind == "redrive" and self._journal.is_own(id))

    def _job_passed(self, job: Job, step: str) -> None:
        past = job.past()
        results = None if job.rerun else dumps(past.results if past else {}).decode()
        steps = self._follow[step] if results is None else [step]
        follower = self._events.find(self._entries.id(job.id)) if self._state.awaiting else None
        if follower is not None and (rerun := follower.entry.rerun):
            rerun.steps, rerun.results = (*rerun.steps, *steps), results
            self._events.save(follower)
        elif not self._state.through:
            item = Item.of(job.source, job.record, job.key, job.lane, steps)
            item.results = results
            self._journal.add(job.line.digest, WATCHED, item)

    def _unfollowed(self, lane: Name, start: int, floor: Item | None) -> Iterator[tuple[int, Entry]]:
        """Its open events that have yet to overwrite, and have no follower."""
        for number, entry in self._store.open_in(lane, start, self._counts):
            if floor and came_before(Item.of(entry.source, entry.record), floor):
                continue
            pending = any(name not in entry.done for name in self._overwriting)
            if pending and not self._events.find(self._entries.id(entry.id)):
                yield number, entry
