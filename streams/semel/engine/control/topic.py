"""Follow the control topic, for the switches and for news of commands."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterable

from semel.core.commands import Command, Switches
from semel.engine.control.contents import Contents, address
from semel.engine.control.lease import Lease, Purge
from semel.log import EARLIEST, Cursor, Log, OutOfRange, TopicPartition
from semel.log.control import commands

#: Commands for other partitions follow, so a fetch asks for little. Kafka sends its first record batch in any case.
_FETCH = 16 << 10


class Control:
    def __init__(self, log: Log, topic: str, lease: Lease) -> None:
        self._log = log
        self._lease = lease
        self._cursor: Cursor | None = None
        self._reading = asyncio.Lock()
        self._news = asyncio.Event()
        self.place = TopicPartition(topic, 0)
        self.contents = Contents(0)
        #: The offset that it has been read up to.
        self.end = 0

    @property
    def switches(self) -> Switches:
        return self.contents.board.switches

    async def catch_up(self) -> None:
        async with self._reading:
            await self._catch_up()

    async def _catch_up(self) -> None:
        if self._cursor is None:
            self.contents, self._cursor = await self._from_the_start()
        try:
            asked = await _read_on(self._cursor, self.contents)
        except OutOfRange:  # a worker that was frozen or cut off can be overtaken by a trim
            contents, cursor = await self._from_the_start()
            asked = await _read_on(cursor, contents)
            if not self._cursor.position < contents.first <= contents.trimmed:
                raise
            self.contents, self._cursor = contents, cursor
        self._lease.switches_read(frozenset(self.switches), asked)
        if self._cursor.position != self.end:
            self._lease.purges.clear()
            self._lease.purges.extend(map(Purge._make, self.contents.board.discards))
            self.end = self._cursor.position
            self._news.set()
            self._news = asyncio.Event()

    async def _from_the_start(self) -> tuple[Contents, Cursor]:
        [first] = (await self._log.offsets([self.place], EARLIEST)).values()
        return Contents(first), self._log.cursor(self.place, first)

    async def read(self, pipeline: str, partition: int, start: int, end: int) -> AsyncIterator[tuple[int, Command]]:
        """The commands for one partition between two offsets."""
        mine = (), (pipeline,), (pipeline, partition)
        async for offset, command in self.read_at(self.contents.between(mine, start, end)):
            if command.action != "pause" and address(command) in mine:  # the topic may have been made anew
                yield offset, command

    async def read_at(self, offsets: Iterable[int]) -> AsyncIterator[tuple[int, Command]]:
        """The commands that first had these offsets, in this order."""
        unread = deque(offsets)
        while unread:
            cursor = self._log.cursor(self.place, last := self.contents.place(unread[0]), _FETCH)
            records, wanted = await cursor.read(), {last}
            unread.popleft()
            while unread and last < (following := self.contents.place(unread[0])) < cursor.position:
                wanted.add(last := following)
                unread.popleft()
            for offset, command, _ in commands([record for record in records if record.offset in wanted]):
                yield offset, command

    async def pause_once(self, pause: Command) -> bool:
        """Send a pause unless one with its id has been, lifted or not. Returns whether it was sent."""
        async with self._reading:
            await self._catch_up()
            if pause.id in self.contents.pauses:
                return False
            await self._log.append({self.place: [(None, pause.encode(), ())]})
            await self._catch_up()
            return True

    async def past(self, offset: int) -> None:
        while self.end <= offset:
            await self._news.wait()


async def _read_on(cursor: Cursor, contents: Contents) -> float:
    """To the end. Returns the loop's time when the last records were asked for."""
    while True:
        asked = asyncio.get_running_loop().time()
        contents.add(await cursor.read(wait=False))
        if cursor.position >= cursor.end:
            return asked
