"""Whether this worker may start calls at all: it is in its group, has just read the switches, and knows the time.

The first two are leases. A worker that was frozen or cut off finds them run out, and starts nothing until it has
heard from Kafka again, by which time it knows of a pause or of having lost its partitions.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from semel.core.commands import Command, Switch, covers
from semel.engine.clock import Clock
from semel.pipeline.stage import Stage

#: Asks the group's coordinator whether this worker's assignment still stands.
Membership = Callable[[], Awaitable[bool]]


class Purge(NamedTuple):
    """A `resume` that drops the events which had gone stale while their step was paused."""

    switch: Switch
    offset: int
    command: Command

    def reaches(self, timestamp: int) -> bool:
        return timestamp < (self.command.discard_before or 0) * 1000


class Lease:
    def __init__(self, is_member: Membership, session_timeout: float, clock: Clock) -> None:
        self._clock = clock
        self._is_member = is_member
        self._session_timeout = session_timeout
        self._time = asyncio.get_running_loop().time
        self._member_until = -math.inf
        self._switches_until = -math.inf
        self._renewal = asyncio.Event()
        self._off: frozenset[Switch] = frozenset()
        self.purges: list[Purge] = []

    def allows(self, pipeline: str, stage: Stage) -> bool:
        now = self._time()
        fresh = now < self._member_until and now < self._switches_until and not self._clock.jumped
        return fresh and not self.paused(pipeline, stage)

    def paused(self, pipeline: str, stage: Stage) -> bool:
        return bool(self._off) and any(covers(switch, pipeline, stage.tags) for switch in self._off)

    async def renewed(self) -> None:
        await self._renewal.wait()

    async def confirm_membership(self) -> bool:
        asked = self._time()
        member = await self._is_member()
        self._member_until = asked + 0.9 * self._session_timeout if member else -math.inf
        self._announce()
        return member

    def switches_read(self, off: frozenset[Switch], asked: float) -> None:
        """`off` is what was paused as of the loop's time `asked`."""
        self._off = off
        self._switches_until = asked + 0.95
        self._announce()

    def _announce(self) -> None:
        self._renewal.set()
        self._renewal = asyncio.Event()
