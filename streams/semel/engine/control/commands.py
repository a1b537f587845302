"""Take up the control topic's commands for a partition, once each."""

import asyncio
from collections.abc import Callable
from functools import partial

from semel.core.commands import Command, replay_offset
from semel.core.event import Source
from semel.engine.commit.transaction import Transaction
from semel.engine.control.decisions import Decisions
from semel.engine.control.topic import Control
from semel.engine.erase.eraser import Commit, Eraser
from semel.engine.execute.known_calls import awaits_a_call, recover, reported
from semel.engine.repair.repairs import Repairs
from semel.engine.schedule.open_events import OpenEvents
from semel.engine.schedule.reader import Reader
from semel.ledger.ledger import Ledger, receipt_key
from semel.log import EARLIEST, LATEST, Log, TopicPartition
from semel.pipeline.pipeline import Pipeline

_GLANCE = 0.05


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
        self._decisions = Decisions(pipeline, number, ledger, transaction, events)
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
                await self._apply(offset, command, commit)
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

    async def _apply(self, offset: int, command: Command, commit: Commit) -> None:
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
                await self._decisions.apply(command, commit, partial(self._control.contents.is_replaced, offset))
            self._ledger.write_state(receipt, b"{}")
            self._transaction.wanted.set()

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
