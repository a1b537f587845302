"""Apply operators' decisions to a partition, once each, and answer in the audit topic for all that they name."""

import asyncio
from collections.abc import AsyncIterator

from semel.core import keys
from semel.core.commands import APPLIES_TO, PASSED_OVER, Command, Target, replay_offset
from semel.core.event import Source
from semel.engine.control.objections import objection
from semel.engine.control.topic import Control, commands
from semel.engine.execute import renewal
from semel.engine.execute.known_calls import awaits_a_call, recover, reported
from semel.engine.schedule.lane_store import LaneStore
from semel.engine.schedule.open_events import Case, OpenEvents
from semel.engine.schedule.reader import Reader
from semel.engine.scope import Scope
from semel.ledger.formats import OPEN, SEEN, STATE
from semel.log import EARLIEST, LATEST, TopicPartition, read_until

_CHANGED = "it has changed since the decision was made"
_GLANCE = 0.05


class Commands:
    def __init__(self, scope: Scope, control: Control, cases: OpenEvents, shelf: LaneStore, reader: Reader) -> None:
        self._scope = scope
        self._control = control
        self._cases = cases
        self._shelf = shelf
        self._reader = reader
        self._firsts: dict[TopicPartition, int] = {}
        self._out_of_range: set[TopicPartition] = set()

    @property
    def idle(self) -> bool:
        return self._scope.ledger.progress.commands >= self._control.end

    async def catch_up(self) -> None:
        """Stage the queued decisions. Call it before any event is read or run, as the operator saw none of that."""
        scope, control = self._scope, self._control
        await control.catch_up()
        [first] = (await scope.log.offsets([control.place], EARLIEST)).values()
        if not first <= scope.ledger.progress.commands <= control.end:  # the topic was purged, or made anew
            scope.ledger.progress.commands = first
        async for command in self._unread():
            self._apply(command)

    async def follow(self) -> None:
        while True:
            await self._control.past(self._scope.ledger.progress.commands)
            async for command in self._unread():
                self._apply(command)
                await self._scope.outbox.committed()

    async def _unread(self) -> AsyncIterator[Command]:
        """This partition's decisions. The position is staged with each, so the two commit together."""
        scope, progress = self._scope, self._scope.ledger.progress
        end = self._control.end  # the switches know of nothing later
        async for records in read_until(scope.log.cursor(self._control.place, progress.commands), end):
            for offset, command in commands([record for record in records if record.offset < end]):
                replay = command.action == "replay" and command.pipeline == scope.pipeline.name
                mine = (command.pipeline, command.partition) == (scope.pipeline.name, scope.number)
                # These come first: nothing may be awaited between staging a command's position and its effect.
                while mine and command.action == "report" and awaits_a_call(self._cases, reported(command)):
                    await asyncio.sleep(_GLANCE)
                if replay:
                    await self._ask_bounds()
                progress.commands = offset + 1
                if command.action == "resume":
                    self._shelf.rescan()
                if replay or (mine and command.action in (*APPLIES_TO, "report")):
                    yield command
        progress.commands = max(progress.commands, end)

    async def _ask_bounds(self) -> None:
        """In this order, because starts, positions and ends all move on while Kafka is asked."""
        scope, places = self._scope, self._reader.places
        firsts = self._firsts = await scope.log.offsets(places, EARLIEST)
        positions = dict(scope.ledger.progress.positions)
        ends = await scope.log.offsets(places, LATEST)
        self._out_of_range = {place for place in places if not firsts[place] <= positions[str(place)] <= ends[place]}

    def _apply(self, command: Command) -> None:
        scope = self._scope
        if command.action == "report":
            recover(scope, self._cases, reported(command))
            return
        # The position does not know a second copy of a record, and a finished key has no revision that would.
        receipt = STATE + keys.digest(("", command.id))
        if scope.ledger.get(receipt) is not None:
            return
        scope.ledger.seen[receipt] = scope.stamp()[0] + b"{}"
        if command.action == "replay":
            self._replay(command)
            return
        unknown = 0
        for target in command.events:
            if target.id:
                self._decide(command, target)
            else:
                unknown += not self._forget(command, target.key)
        if unknown:  # one record for all, because every partition may be asked about the same keys
            self._answer(command, (), None, f"partition {scope.number} does not know {unknown} of the keys")

    def _replay(self, command: Command) -> None:
        scope, offsets = self._scope, dict[str, int]()
        for place in self._reader.places:
            name, first = str(place), self._firsts[place]
            position = scope.ledger.progress.positions[name]
            if place.topic in scope.pipeline.topics and name in command.offsets:
                offsets[name] = replay_offset(command.offsets[name], position, first)
            elif place.topic not in scope.pipeline.topics and place in self._out_of_range:
                offsets[name] = first  # the lane topic has lost records, and would hold the replay up
            else:
                continue
            scope.outbox.note(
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
        scope = self._scope
        id = SEEN + scope.pipeline.digest(key)
        seen = scope.ledger.get(id)
        if seen is None:
            return False
        refusal = _CHANGED if seen >= OPEN else objection(command, None, scope.pipeline.stages, scope.now())
        self._answer(command, key, None, refusal)
        if refusal is None:
            scope.ledger.seen[id] = None
        return True

    def _decide(self, command: Command, target: Target) -> None:
        scope = self._scope
        case = self._cases.find(bytes.fromhex(target.id))
        if case is None or case.entry.revision != target.revision:
            self._answer(command, target.key, case, _CHANGED)
        elif case.running:
            self._answer(command, target.key, case, "a step is being called with it")
        else:
            refusal = objection(command, case.entry, scope.pipeline.stages, scope.now())
            self._answer(command, target.key, case, refusal)
            if refusal is None:
                self._change(command, case)

    def _change(self, command: Command, case: Case) -> None:
        entry, action = case.entry, command.action
        if action in ("discard", "forget"):
            self._cases.remove(case, remember=action == "discard")
            return
        if action != "retry" and entry.step is not None:
            entry.claims.pop(entry.step, None)
            if action == "release" or command.done:
                entry.done[entry.step] = command.result
                renewal.restore(entry)
        entry.not_before = 0
        self._cases.resume(case)

    def _answer(self, command: Command, key: tuple[str, ...], case: Case | None, refusal: str | None) -> None:
        self._scope.outbox.note(
            PASSED_OVER if refusal else command.action,
            key,
            case.entry.source if case else None,
            step=case.entry.step if case else None,
            action=command.action if refusal else None,
            verdict={True: "done", False: "not_done", None: None}[command.done],
            by=command.by,
            reason=command.reason,
            error=refusal,
            command=command.id,
        )
