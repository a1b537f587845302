"""Apply operators' decisions to a partition, once each, and answer in the audit topic for all that they name."""

import asyncio
from collections.abc import Callable

from semel.core.commands import PASSED_OVER, Command, Target, replay_offset
from semel.core.event import Source
from semel.core.json import dumps, loads
from semel.core.settings import MIB
from semel.engine import state
from semel.engine.commit.transaction import Transaction
from semel.engine.control.objections import objection
from semel.engine.control.topic import Control
from semel.engine.erase.eraser import Commit, Eraser
from semel.engine.execute.known_calls import awaits_a_call, recover, reported
from semel.engine.repair.repairs import Repairs
from semel.engine.schedule.open_events import OpenEvent, OpenEvents
from semel.engine.schedule.reader import Reader
from semel.engine.state import Input
from semel.ledger.formats import OPEN
from semel.ledger.ledger import Ledger, key_ids, receipt_key
from semel.log import EARLIEST, LATEST, Log, TopicPartition
from semel.pipeline.pipeline import Pipeline

_CHANGED = "it has changed since the decision was made"
_VERDICTS = {True: "done", False: "not_done", None: None}
_GLANCE = 0.05
#: A commit is made whenever this many bytes of entries are staged, also in the middle of a command.
_STAGED = MIB


class Commands:
    """`resumed` is told when a pause has been lifted."""

    def __init__(
        self,
        log: Log,
        pipeline: Pipeline,
        number: int,
        *,
        control: Control,
        ledger: Ledger,
        transaction: Transaction,
        events: OpenEvents,
        reader: Reader,
        repairs: Repairs,
        eraser: Eraser,
        resumed: Callable[[], None],
    ) -> None:
        self._log = log
        self._pipeline = pipeline
        self._number = number
        self._control = control
        self._ledger = ledger
        self._progress = ledger.progress
        self._transaction = transaction
        self._events = events
        self._reader = reader
        self._repairs = repairs
        self._eraser = eraser
        self._resumed = resumed
        self._firsts: dict[TopicPartition, int] = {}
        self._out_of_range: set[TopicPartition] = set()

    @property
    def idle(self) -> bool:
        return self._progress.commands >= self._control.end

    async def catch_up(self, commit: Commit) -> None:
        """Apply the queued decisions. Call it before any event is read or run, as the operator saw none of that."""
        control = self._control
        await control.catch_up()
        [first] = (await self._log.offsets([control.place], EARLIEST)).values()
        lost = self._progress.commands < first and first > control.contents.trimmed
        if lost or self._progress.commands > control.end:  # the topic was cut, or made anew
            self._progress.commands = first
        await self._apply_unread(commit)

    async def follow(self) -> None:
        while True:
            await self._control.past(self._progress.commands)
            await self._apply_unread(self._transaction.committed)
            if self._transaction.wanted.is_set():
                self._transaction.pressing.set()  # an operator waits for the answers

    async def _apply_unread(self, commit: Commit) -> None:
        """A command's end is staged with its position."""
        start, end = self._progress.commands, self._control.end  # the switches know of nothing later
        if start < self._control.contents.trimmed:
            self._resumed()  # a trim does not keep a `resume`
        async for offset, command in self._control.read(self._pipeline.name, self._number, start, end):
            if command.action == "resume":
                self._resumed()
            elif command.action == "report":
                await self._take_report(command)
            else:
                await self._apply(command, commit)
            self._progress.commands = offset + 1
        self._progress.commands = max(self._progress.commands, end)

    async def _take_report(self, command: Command) -> None:
        while awaits_a_call(self._events, reported(command)):
            await asyncio.sleep(_GLANCE)
        recover(self._pipeline, self._ledger, self._transaction, self._events, reported(command))

    async def _ask_bounds(self) -> None:
        """In this order, because starts, positions and ends all move on while Kafka is asked."""
        places = self._reader.places
        firsts = self._firsts = await self._log.offsets(places, EARLIEST)
        positions = dict(self._progress.positions)
        ends = await self._log.offsets(places, LATEST)
        self._out_of_range = {place for place in places if not firsts[place] <= positions[str(place)] <= ends[place]}

    async def _apply(self, command: Command, commit: Commit) -> None:
        # The position does not know a second copy of a record, and a finished key has no revision that would.
        if self._ledger.read_state(receipt := receipt_key(command.id)) is None:
            if command.action == "replay":
                await self._ask_bounds()
                self._replay(command)
            elif command.action in ("repair", "cancel"):
                (self._repairs.start if command.action == "repair" else self._repairs.cancel)(command)
            elif command.action == "erase":
                await self._eraser.erase(command, commit)
            else:
                await self._decide_all(command, commit)
            self._ledger.write_state(receipt, b"{}")
            self._transaction.wanted.set()

    async def _decide_all(self, command: Command, commit: Commit) -> None:
        ledger, bookmark = self._ledger, receipt_key(command.id, "begun")
        first, unknown = loads(ledger.read_state(bookmark) or b"[0,0]")
        for index, target in enumerate(command.events[first:], first):
            # A `discard` stages no entries, and the events behind one that it ends must not run before their turn.
            if ledger.staged >= _STAGED and command.action != "discard":
                ledger.write_state(bookmark, dumps([index, unknown]))
                await commit()
            if target.id:
                self._decide(command, target)
            else:
                unknown += not self._forget(command, target.key)
        if unknown:  # one record for all, because every partition may be asked about the same keys
            self._answer(command, (), None, f"partition {self._number} does not know {unknown} of the keys")

    def _replay(self, command: Command) -> None:
        offsets = dict[str, int]()
        for place in self._reader.places:
            name, first = str(place), self._firsts[place]
            position = self._progress.positions[name]
            if place.topic in self._pipeline.topics and name in command.offsets:
                offsets[name] = replay_offset(command.offsets[name], position, first)
            elif place.topic not in self._pipeline.topics and place in self._out_of_range:
                offsets[name] = first  # the lane topic has lost records, and would hold the replay up
            else:
                continue
            self._transaction.note(
                "replay",
                (),
                Source(*place, offsets[name]),
                by=command.by,
                reason=command.reason,
                error=f"offsets {max(0, position)} to {first - 1} were lost" if max(0, position) < first else None,
                command=command.id,
            )
        self._reader.rewind(offsets)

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
            step=event.entry.step if event else None,
            action=command.action if refusal else None,
            verdict=_VERDICTS[command.done],
            by=command.by,
            reason=command.reason,
            error=refusal,
            command=command.id,
            rerun=event.entry.rerun.repair if event and event.entry.rerun else None,
        )
