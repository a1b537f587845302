"""Make the entries by which a repair runs steps again, and count them until they have ended."""

from collections.abc import Callable, Sequence

from semel.core import keys
from semel.engine.schedule.job import Job
from semel.engine.schedule.lane_store import LaneStore
from semel.ledger.erasures import Erased
from semel.ledger.formats import SEEN, Entry, Rerun
from semel.ledger.repairs import Item, RepairState


class Entries:
    def __init__(self, state: RepairState, store: LaneStore, erased: Erased, now: Callable[[], float]) -> None:
        self._erased = erased
        self._state = state
        self._store = store
        self._now = now

    def id(self, name: bytes) -> bytes:
        """No key has a blank part, so this is no event's."""
        return SEEN + keys.digest(("", self._state.id, name.hex()))

    def admit(self, named: Sequence[tuple[bytes, Item]]) -> list[Job]:
        """Put them at the ends of their lanes. One with no steps is told of its steps later."""
        state, now, entries = self._state, self._now(), []
        for name, item in named:
            if not item.key or self._erased.covers(item.key, item.lane, item.record):  # the journal leaves a blank
                state.outcomes["erased"] = state.outcomes.get("erased", 0) + 1
                continue
            entry = Entry(self.id(name), item.key, item.lane, item.source, item.record, b"", item.timestamp, now)
            entry.key_version, entry.since = state.repair.key_version, now
            entry.rerun = Rerun(state.id, item.steps, state.repair.allow_repeat, not item.steps, item.results)
            entry.rerun.blocks = not item.steps or any(step in state.repair.follow for step in item.steps)
            entries.append(entry)
            state.awaiting += not item.steps
        state.open += len(entries)
        return self._store.admit_reruns(entries)

    def ended(self, rerun: Rerun, outcome: str) -> None:
        state = self._state
        state.open -= 1
        state.awaiting -= rerun.awaits
        if rerun.steps:
            state.outcomes[outcome] = state.outcomes.get(outcome, 0) + 1
