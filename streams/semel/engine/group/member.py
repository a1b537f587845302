"""A worker's side of a rebalance: say what it holds, take up its roles, and ask for the next step of each move."""

import asyncio
import math
from collections.abc import Callable, Collection

from semel.engine.group.protocol import UNASSIGNED, Assignment, Copy, Holdings, Role, Subscription
from semel.engine.worker import Worker

_LOOK = 0.1
#: For how long partitions that are ready for their next step wait for the others, so that they share a rebalance.
#: An outgoing one stands still meanwhile.
_PATIENCE: dict[Role, float] = {"outgoing": 1.0, "warming": 10.0}


class Member:
    """`on_disk` gives the partitions of a pipeline that there is a local copy of."""

    def __init__(self, worker: Worker, on_disk: Callable[[str], Collection[int]], *, static: bool = False) -> None:
        self._worker = worker
        self._on_disk = on_disk
        self._static = static
        self._assignment = Assignment({})
        self.generation, self._id = UNASSIGNED, ""
        self._rebalancing = True
        self._stopping = False

    @property
    def _leaving(self) -> bool:
        """A static member that stops is expected back, and its partitions wait for it."""
        return self._stopping and not self._static

    def standing(self, latest: Callable[[], tuple[int, str]]) -> tuple[int, str] | None:
        """The generation and member id that vouch for what this worker holds. `latest` gives those it last joined."""
        if not self._id:
            return None
        generation, id = latest()
        return (generation, id) if id == self._id and self._assignment.cooperative else (self.generation, self._id)

    async def join(self, timeout: float) -> Subscription:
        """A rebalance has begun. If it could take a partition away, they all drain for up to `timeout` seconds."""
        self._rebalancing = True
        self._worker.await_assignment()
        if not self._assignment.cooperative:
            await self._worker.drain(timeout)
        pipelines = {name: Holdings(self._copies(name), sorted(self._on_disk(name))) for name in self._worker.runners}
        return Subscription(pipelines, self.generation, self._leaving)

    def assign(self, assignment: Assignment, generation: int, id: str) -> None:
        # Otherwise another worker may have run its partitions in between, and what is in memory is out of date.
        unbroken = id == self._id and (assignment.cooperative or generation == self.generation + 1)
        self._assignment, self.generation, self._id, self._rebalancing = assignment, generation, id, False
        if self._stopping:
            for name, runner in self._worker.runners.items():
                runner.grant(assignment.roles.get(name, {}))
        else:
            self._worker.assign(assignment.roles, restart=not unbroken)

    async def stop(self, timeout: float) -> None:
        """Drain for good. A rebalance that ends meanwhile starts nothing."""
        self._stopping = True
        await self._worker.drain(timeout)

    async def serve(self, rejoin: Callable[[], None]) -> None:
        """`rejoin` begins a rebalance."""
        time, due = asyncio.get_running_loop().time, math.inf
        while True:
            await asyncio.sleep(_LOOK)
            due = math.inf if self._rebalancing else min(due, time() + self._wait())
            if due <= time():
                self._rebalancing, due = True, math.inf  # it may be over before the next look
                rejoin()

    def _wait(self) -> float:
        """How many seconds from now the next rebalance is wanted."""
        ready: dict[Role, list[bool]] = {"outgoing": [], "warming": []}
        for name, roles in self._assignment.roles.items():
            runner = self._worker.runners[name]
            for number, role in roles.items():
                if role == "outgoing" or (role == "owner" and self._leaving):
                    ready["outgoing"].append(not runner.holds(number))
                elif role == "warming":
                    ready[role].append(number in runner.partitions and runner.partitions[number].warm)
        if self._stopping and (self._static or all(ready["outgoing"])):
            return math.inf  # leaving the group is enough
        return min((0 if all(each) else _PATIENCE[role] for role, each in ready.items() if any(each)), default=math.inf)

    def _copies(self, pipeline: str) -> dict[int, Copy]:
        runner, copies = self._worker.runners[pipeline], {}
        for number, role in self._assignment.roles.get(pipeline, {}).items():
            copy = copies[number] = Copy(role, runner.holds(number))
            if partition := runner.partitions.get(number):
                copy.warm, copy.offsets = partition.warm, partition.offsets
        return copies
