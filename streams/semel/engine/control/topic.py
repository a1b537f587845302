"""Follow the control topic, for the switches and for news of commands."""

import asyncio
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import AsyncIterator

from semel.core.commands import Command, Switches, throw
from semel.engine.control.lease import Lease, Purge
from semel.log import EARLIEST, Cursor, Log, TopicPartition
from semel.log.control import commands

#: Commands for other partitions follow, so a fetch asks for little. Kafka sends its first record batch in any case.
_FETCH = 16 << 10

#: Whose owners a command is for: every partition's, those of a pipeline, or that of a pipeline's one partition.
Address = tuple[str | int | None, ...]


def _address(command: Command) -> Address:
    return {"resume": (), "replay": (command.pipeline,)}.get(command.action, (command.pipeline, command.partition))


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
        self._offsets: defaultdict[Address, list[int]] = defaultdict(list)  # so that no partition reads another's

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
                else:
                    self._offsets[_address(command)].append(offset)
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

    async def read(self, pipeline: str, partition: int, start: int, end: int) -> AsyncIterator[tuple[int, Command]]:
        """The commands for one partition between two offsets."""
        mine = (), (pipeline,), (pipeline, partition)
        known = [self._offsets[address] for address in mine]
        unread = deque(sorted(at for some in known for at in some[bisect_left(some, start) : bisect_left(some, end)]))
        while unread:
            cursor = self._log.cursor(self.place, unread[0], _FETCH)
            records, wanted = await cursor.read(), set()
            while unread and unread[0] < cursor.position:
                wanted.add(unread.popleft())
            for offset, command in commands([record for record in records if record.offset in wanted]):
                if command.action != "pause" and _address(command) in mine:  # the topic may have been made anew
                    yield offset, command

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
