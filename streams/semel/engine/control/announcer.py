"""Tell the control topic which `pause_when` this worker holds, and see to it that what shows there is true.

A run that has ended cannot take its readings back. So there is a roll call after each rebalance, and now and then while
workers disagree. The worker that leads strikes off those who do not answer, and audits each change.
"""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from semel.core.commands import Command, ReadingAction
from semel.core.errors import SemelError
from semel.engine.control.poller import Poller
from semel.engine.control.topic import Control
from semel.engine.host import Host
from semel.log import Outgoing, TopicPartition
from semel.log.control import audit_line
from semel.log.readings import Readings
from semel.log.trouble import Trouble

_LOOK, _RETRY = 0.1, 1.0
#: How long a roll call waits for answers, and how long workers may disagree before there is one.
_PATIENCE, _DISAGREEMENT = 5.0, 60.0


class Announcer:
    def __init__(
        self, host: Host, audit_topic: str, control: Control, pollers: Sequence[Poller], leads: Callable[[], bool]
    ) -> None:
        self._host = host
        self._audit = TopicPartition(audit_topic, 0)
        self._control = control
        self._pollers = pollers
        self._leads = leads
        self._time = asyncio.get_running_loop().time
        self._trouble = Trouble()
        self._call_at = math.inf
        self._written = 0  # it has audited the changes before this offset, whether or not the topic says so
        self._rebalanced_at: int | None = None  # the topic's end then
        self._awaited: tuple[int, float] | None = None  # a roll call's offset, and when its time is up

    @property
    def idle(self) -> bool:
        """Whether it has nothing left to say."""
        readings = self._readings
        duties = self._leads() and (readings.last >= readings.audited or self._silent(readings.called))
        return self._has_answers and not (duties or self._news() or self._owes_roll_call)

    def rebalanced(self) -> None:
        self._rebalanced_at = self._control.end

    async def serve(self) -> None:
        while True:
            if not (self._pollers or self._readings.held or self._readings.last >= self._readings.audited):
                await self._control.past(self._control.end)
                continue
            await asyncio.sleep(_LOOK)
            try:
                await self._look()
            except SemelError as error:  # a missing ACL too: the steps heed their readings all the same
                self._trouble.report(error)
                await asyncio.sleep(_RETRY)

    @property
    def _readings(self) -> Readings:
        return self._control.contents.readings

    @property
    def _has_answers(self) -> bool:
        return all(poller.reading for poller in self._pollers)

    @property
    def _owes_roll_call(self) -> bool:
        end = self._rebalanced_at
        return end is not None and self._readings.called < end and self._silent(end)

    def _silent(self, since: int) -> bool:
        """Whether another run holds a reading from before this offset."""
        return any(at < since and each.by != self._host.run for at, each in self._readings.held.values())

    async def _look(self) -> None:
        if self._news():
            await self._send(*self._news())
        if self._owes_roll_call or self._disagrees_for_long():
            await self._send(self._command("roll_call"))
        if self._leads():
            await self._strike_off()
            await self._write_audit()

    def _news(self) -> list[Command]:
        """The readings that the topic lacks."""
        readings, run, found = self._readings, self._host.run, []
        for poller in self._pollers:
            if poller.reading is None:
                continue
            condition, (answer, reason) = poller.condition, poller.reading
            offset, said = readings.held.get((condition.id, run), (0, None))
            if (said is None) if answer is False else (said and said.reason == reason and offset > readings.called):
                continue
            shown, done = readings.pauses.get(condition.id), None if answer is False else bool(answer)
            reading = Command("reading", run, self._host.now(), reason, *condition.switch, condition.id, done=done)
            found.append(replace(reading, result=shown and shown.at, origin=condition.origin))
        return found

    def _disagrees_for_long(self) -> bool:
        """For a run that ended without a rebalance, as one does that never joined the group."""
        held = [each for _, each in self._readings.held.values()]
        mine = {(each.id, each.done) for each in held if each.by == self._host.run}
        if not self._leads() or all((each.id, each.done) in mine for each in held):
            self._call_at = math.inf
        elif self._call_at == math.inf:
            self._call_at = self._time() + _DISAGREEMENT
        elif self._time() >= self._call_at:
            self._call_at = math.inf
            return True
        return False

    async def _strike_off(self) -> None:
        """Not before this worker's own first answers, so that a pause outlasts a restart without a break."""
        if self._awaited is None or not self._silent(self._awaited[0]):
            called = self._readings.called
            self._awaited = (called, self._time() + _PATIENCE) if self._silent(called) else None
        elif self._time() >= self._awaited[1] and self._has_answers and not self._news():
            await self._control.catch_up()
            if self._silent(called := self._awaited[0]):
                await self._send(self._command("absent", before=called))

    async def _write_audit(self) -> None:
        """At least once: if this worker dies, the next to lead goes on from the last `audited`."""
        if (readings := self._readings).last < readings.audited:
            return
        audited = self._command("audited", before=readings.last + 1)
        changes = [each for offset, each in readings.changes if offset >= self._written]
        lines: list[Outgoing] = [(None, audit_line(each, self._host.run), ()) for each in changes]
        if lines:
            await self._host.log.append({self._audit: lines})
        self._written = audited.offsets["before"]
        await self._send(audited)

    def _command(self, action: ReadingAction, **offsets: int) -> Command:
        return Command(action, self._host.run, self._host.now(), offsets=offsets)

    async def _send(self, *commands: Command) -> None:
        await self._host.log.append({self._control.place: [(None, each.encode(), ()) for each in commands]})
        await self._control.catch_up()
