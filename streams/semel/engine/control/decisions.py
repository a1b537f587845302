"""Apply operators' decisions to a partition's events, and answer in the audit topic for all that they name."""

from collections.abc import Callable

from semel.core.commands import PASSED_OVER, Command, Target
from semel.core.json import dumps, loads
from semel.core.settings import MIB
from semel.engine import state
from semel.engine.commit.transaction import Transaction
from semel.engine.control.objections import objection
from semel.engine.erase.eraser import Commit
from semel.engine.schedule.open_events import OpenEvent, OpenEvents
from semel.engine.state import Input
from semel.ledger.formats import OPEN
from semel.ledger.ledger import Ledger, key_ids, receipt_key
from semel.pipeline.pipeline import Pipeline

_CHANGED = "it has changed since the decision was made"
_REPLACED = "a later decision has taken this one's place"
_VERDICTS = {True: "done", False: "not_done", None: None}
#: A commit is made whenever this many bytes of entries are staged, also in the middle of a command.
_STAGED = MIB


class Decisions:
    def __init__(
        self, pipeline: Pipeline, number: int, ledger: Ledger, transaction: Transaction, events: OpenEvents
    ) -> None:
        self._pipeline = pipeline
        self._number = number
        self._ledger = ledger
        self._transaction = transaction
        self._events = events

    async def apply(self, command: Command, commit: Commit, is_replaced: Callable[[Target], bool]) -> None:
        ledger, bookmark = self._ledger, receipt_key(command.id, "begun")
        first, unknown = loads(ledger.read_state(bookmark) or b"[0,0]")
        for index, target in enumerate(command.events[first:], first):
            # A `discard` stages no entries, and the events behind one that it ends must not run before their turn.
            if ledger.staged >= _STAGED and command.action != "discard":
                ledger.write_state(bookmark, dumps([index, unknown]))
                await commit()
            if target.id and is_replaced(target):
                self._answer(command, target.key, self._events.find(bytes.fromhex(target.id)), _REPLACED)
            elif target.id:
                self._decide(command, target)
            else:
                unknown += not self._forget(command, target.key)
        if unknown:  # one record for all, because every partition may be asked about the same keys
            self._answer(command, (), None, f"partition {self._number} does not know {unknown} of the keys")

    def _forget(self, command: Command, key: tuple[str, ...]) -> bool:
        """Forget a finished key. Returns whether this partition knows it."""
        [id] = key_ids([key], self._pipeline.key_version)
        if (seen := self._ledger.get(id)) is None:
            return False
        refusal = _CHANGED if seen >= OPEN else objection(command, None, self._pipeline.stages, self._transaction.now())
        self._answer(command, key, None, refusal)
        if refusal is None:
            self._ledger.forget(id)
        return True

    def _decide(self, command: Command, target: Target) -> None:
        event = self._events.find(bytes.fromhex(target.id))
        if event is None or event.entry.revision != target.revision:
            self._answer(command, target.key, event, _CHANGED)
        elif event.running:
            self._answer(command, target.key, event, "a step is being called with it")
        else:
            refusal = objection(command, event.entry, self._pipeline.stages, self._transaction.now())
            self._answer(command, target.key, event, refusal)
            if refusal is None:
                self._change(command, event)

    def _change(self, command: Command, event: OpenEvent) -> None:
        entry, action = event.entry, command.action
        if action in ("discard", "forget"):
            self._events.remove(event, Input.DISCARD if action == "discard" else Input.FORGET)
            return
        if action != "retry" and entry.step is not None:
            entry.claims.pop(entry.step, None)
            asks = any(stage.name == entry.step and stage.step.runs_when_released for stage in self._pipeline.stages)
            if action == "release" and asks:
                entry.released = entry.step
            elif action == "release" or command.done:
                state.step_done(entry, entry.step, command.result)
        entry.not_before = 0
        self._events.resume(event)

    def _answer(self, command: Command, key: tuple[str, ...], event: OpenEvent | None, refusal: str | None) -> None:
        self._transaction.note(
            PASSED_OVER if refusal else command.action,
            key,
            event.entry.source if event else None,
            lane=event.entry.lane if event else (),
            step=event.entry.step if event else None,
            action=command.action if refusal else None,
            verdict=_VERDICTS[command.done],
            by=command.by,
            reason=command.reason,
            error=refusal,
            command=command.id,
            rerun=event.entry.rerun.repair if event and event.entry.rerun else None,
        )
