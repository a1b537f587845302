"""Follow the control topic, for the switches and for news of commands."""

import asyncio

from semel.core.commands import Command, Switches, throw
from semel.engine.control.lease import Lease, Purge
from semel.log import EARLIEST, Cursor, Log, TopicPartition
from semel.log.control import commands


class Control:
    def __init__(self, log: Log, topic: str, lease: Lease) -> None:
        self._log = log
        self._lease = lease
        self._cursor: Cursor | None = None
        self._reading = asyncio.Lock()
        self._news = asyncio.Event()
        self.place = TopicPartition(topic, 0)
        self.switches: Switches = {}
        #: The offset that it has been read up to.
        self.end = 0
        self._pauses: set[str] = set()  # their ids

    async def catch_up(self) -> None:
        async with self._reading:
            await self._catch_up()

    async def _catch_up(self) -> None:
        if self._cursor is None:
            self._cursor = self._log.cursor(self.place, (await self._log.offsets([self.place], EARLIEST))[self.place])
        cursor = self._cursor
        while True:
            asked = asyncio.get_running_loop().time()
            for offset, command in commands(await cursor.read(wait=False)):
                if command.action == "pause":
                    self._pauses.add(command.id)
                for switch in throw(self.switches, command):
                    if command.discard_before is not None:
                        self._lease.purges.append(Purge(switch, offset, command))
            if cursor.position >= cursor.end:
                break
        self._lease.switches_read(frozenset(self.switches), asked)
        if cursor.position != self.end:
            self.end = cursor.position
            self._news.set()
            self._news = asyncio.Event()

    async def pause_once(self, pause: Command) -> bool:
        """Send a pause unless one with its id has been, lifted or not. Returns whether it was sent."""
        async with self._reading:
            await self._catch_up()
            if pause.id in self._pauses:
                return False
            await self._log.append({self.place: [(None, pause.encode(), ())]})
            await self._catch_up()
            return True

    async def past(self, offset: int) -> None:
        while self.end <= offset:
            await self._news.wait()
