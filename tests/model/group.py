"""Workers, and a consumer group that behaves as Kafka's: it waits for the living and expels the silent."""

import asyncio

from semel.engine import Host, Worker
from semel.testing.loop import Process
from tests.model.network import Disk, Network

SESSION_TIMEOUT, PARTITIONS = 3.0, 2


class Member:
    def __init__(self, world, disk):
        self.world, self.disk, self.process = world, disk, Process()
        self.network = Network(world, self.process)
        self.worker = None
        self.generation = None
        self.expelled = False
        self.silent_since = None
        self.do(self._run)

    async def _run(self):
        world = self.world
        host = Host(self.network, self._open_store, world.loop.now, f"run-{len(world.group.members)}")
        while self.worker is None:
            worker = Worker(host, world.settings, [world.pipeline], self._is_member)
            try:
                await worker.start()
            except world.transient:
                await asyncio.sleep(0.5)
            else:
                self.worker = worker
        world.group.changed.set()
        await asyncio.gather(worker.serve(), worker.runners["p"].serve())

    async def _guarded(self, work, *args):
        try:
            await work(*args)
        except Exception as error:
            if not self.process.dead:
                self.world.crashes.append(error)

    def _open_store(self, _, number):
        return self.disk.setdefault(number, Disk(self.world, number))

    async def _is_member(self):
        async def answer():
            return self.generation == self.world.group.generation

        return await self.network.request(answer)

    def do(self, work, *args):
        return self.process.spawn(self._guarded(work, *args))


class Group:
    def __init__(self, world):
        self.world = world
        self.members = []
        self.generation = 0
        self.changed = asyncio.Event()
        self.stable = True

    @property
    def living(self):
        return [member for member in self.members if not member.process.dead]

    def join(self, disk):
        self.members.append(Member(self.world, disk))

    def silence(self, member):
        """It died or froze. The group notices after the session timeout."""
        member.silent_since = self.world.loop.time()
        self.world.loop.call_later(SESSION_TIMEOUT, self.changed.set)

    async def coordinate(self):
        while True:
            await self.changed.wait()
            self.changed.clear()
            self.stable = False
            joined = [member for member in self.living if member.worker]
            drains = {member: member.do(member.worker.drain, 17) for member in joined}
            while not all(self._ready(member, drains.get(member)) for member in self.members if member.worker):
                await asyncio.sleep(0.1)
                if any(member.worker and member not in drains for member in self.living):
                    break
            else:
                self._assign([member for member in drains if member.silent_since is None and drains[member].done()])

    def _ready(self, member, drain):
        if member.silent_since is not None:
            return self.world.loop.time() >= member.silent_since + SESSION_TIMEOUT
        return drain is None or drain.done()

    def _assign(self, members):
        self.generation += 1
        owners = [self.world.random.choice(members) for _ in range(PARTITIONS)] if members else []
        for member in members:
            member.generation = self.generation
            owned = [number for number, owner in enumerate(owners) if owner is member]
            standing_by = [number for number in range(PARTITIONS) if number not in owned and self.generation % 2]
            member.do(member.worker.assign, {"p": owned}, {"p": standing_by})
        self.stable = True
