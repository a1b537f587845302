"""One process's way to the in-memory log and to its disk. Calls take time, fail, or succeed and say they failed."""

import asyncio

from semel.log import LogError
from semel.testing.store import MemoryStore


class Network:
    def __init__(self, world, process):
        self._world = world
        self._process = process
        self.failed = False
        self.cut_until = 0

    def __getattr__(self, name):
        return lambda *args: self.request(lambda: getattr(self._world.log, name)(*args))

    async def request(self, action):
        await self._leg()
        result = await action()
        await self._leg()
        return result

    async def append(self, records):
        async def action():
            ends = await self._world.log.append(records)
            self._world.watch.wrote(records, ends)
            return ends

        return await self.request(action)

    async def fence(self, id):
        return _Writer(self._world, self._process, self, await self.request(lambda: self._world.log.fence(id)))

    def cursor(self, place, offset, size=1000):
        return _Cursor(self, self._world.log.cursor(place, offset, min(size, 1000)))

    async def _leg(self):
        world = self._world
        await asyncio.sleep(world.random.choice([0, 0.002, 0.02]) if world.random.random() < 0.99 else 0.5)
        if self._process.dead:
            raise asyncio.CancelledError
        if world.loop.time() < max(world.outage_until, self.cut_until) or world.random.random() < world.flakiness:
            self.failed = True
            raise LogError("no answer")


class _Writer:
    def __init__(self, world, process, network, writer):
        self._world, self._process, self._network, self._writer = world, process, network, writer

    async def commit(self, records, group, offsets):
        records = {place: list(batch) for place, batch in records.items()}

        async def action():
            try:
                ends = await self._writer.commit(records, group, offsets)
            except LogError:
                self._network.failed = True
                raise
            self._world.watch.wrote(records, ends)
            self._world.watch.committed(self._process, records, offsets)
            return ends

        return await self._network.request(action)


class _Cursor:
    def __init__(self, network, cursor):
        self._network, self._cursor = network, cursor
        self.position = self.end = cursor.position

    async def read(self, *, wait=True):
        self._cursor.position = self.position
        records = await self._network.request(lambda: self._cursor.read(wait=wait))
        self.position, self.end = self._cursor.position, self._cursor.end
        return records

    async def pieces(self):
        records = await self.read()
        return iter([([record], record.offset + 1) for record in records[:2]] + [(records[2:], self.position)])


class Disk(MemoryStore):
    def __init__(self, world, number):
        super().__init__()
        self._world, self._number = world, number

    def write(self, changes):
        super().write(changes)
        self._world.watch.stored(self, self._number)
