"""Decide when a step may start a call on this worker: its concurrency, its rate, and its receiver's health."""

import asyncio
import math
from collections.abc import Callable

from semel.core.commands import covers
from semel.engine.control.lease import Lease, Purge
from semel.engine.execute.timings import Timings
from semel.engine.execute.waiters import Waiters
from semel.engine.outages import FIRST_PROBE, SLOWEST_PROBE
from semel.pipeline.stage import Stage
from semel.pipeline.threads import Series
from semel.waiting import set_within

_GLANCE = 0.1


class Gate:
    """One for each step, shared by the worker's partitions."""

    def __init__(self, pipeline: str, stage: Stage, lease: Lease) -> None:
        self.stage = stage
        self.timings = Timings()
        self.waiters = Waiters()
        #: Called when an outage ends.
        self.on_recovery: list[Callable[[], None]] = []
        #: Called when a pause ends the wait that the step had asked for.
        self.on_cut_short: list[Callable[[], None]] = []
        #: How many partitions wait for a slot.
        self.waiting = 0
        #: How many of its slots repairs may use, so that live events find the rest free.
        self.spare_slots = 1 if stage.rate else max(1, stage.concurrency // 2)
        self.spare = asyncio.Semaphore(self.spare_slots)
        self._pipeline = pipeline
        self._lease = lease
        self._slots = asyncio.Semaphore(stage.concurrency)
        self._taken = 0
        self._hung = 0
        self._time = asyncio.get_running_loop().time
        self._next_call = -math.inf  # by the rate
        self._next_probe = -math.inf
        self._down_since = -math.inf
        self._probe_gap = FIRST_PROBE
        self._up = asyncio.Event()
        self._up.set()
        self._recovering = False  # whether the next answer is news

    @property
    def permitted(self) -> bool:
        return self._lease.allows(self._pipeline, self.stage)

    @property
    def available(self) -> bool:
        return self._up.is_set()

    @property
    def idle(self) -> bool:
        return not self._taken

    @property
    def next_probe_in(self) -> float:
        return max(0, max(self._next_probe, self._next_call) - self._time())

    @property
    def crowded(self) -> bool:
        """Whether more of its slots are in use than repairs may have."""
        return self._taken > self.spare_slots

    @property
    def paused(self) -> bool:
        return self._lease.paused(self._pipeline, self.stage)

    @property
    def working(self) -> bool:
        return self.available and not self.paused

    def purge(self, born: int) -> Purge | None:
        """The latest `resume --discard-older` of this step, since the control topic's offset `born`."""
        for purge in reversed(self._lease.purges):
            if purge.offset >= born and covers(purge.switch, self._pipeline, self.stage.tags):
                return purge
        return None

    async def enter(self) -> None:
        """Take a slot, once a call may start. Follow with `charge`, and with `leave` in the end."""
        self.waiting += 1
        try:
            await self._slots.acquire()
        finally:
            self.waiting -= 1
        self._taken += 1
        try:
            while True:
                if not self.permitted:
                    if self._lease.paused_by_hand(self._pipeline, self.stage):
                        self._cut_short()
                    await self._lease.renewed()
                elif (delay := self._next_call - self._time()) > 0:
                    await asyncio.sleep(delay)
                elif self.available:
                    return
                elif (delay := self._next_probe - self._time()) > 0:
                    await set_within(self._up, min(delay, 1))
                else:
                    self._probe_gap = min(2 * self._probe_gap, SLOWEST_PROBE)
                    self._next_probe = self._time() + self._probe_gap
                    return
        except BaseException:
            self.leave()
            raise

    def charge(self, events: int) -> float:
        """Count a call against the rate, and return when it started."""
        now = self._time()
        if self.stage.rate:
            # Timers fire a little late; forgiving that much keeps a high rate from falling short.
            self._next_call = max(self._next_call, now - 0.002) + events / self.stage.rate
        return now

    def leave(self) -> None:
        self._taken -= 1
        self._slots.release()

    def leave_after(self, thread: Series) -> bool:
        """A call that is past its timeout keeps its slot for as long as it runs. Returns whether all slots are so."""

        def look() -> None:
            if not thread.ended:
                asyncio.get_running_loop().call_later(_GLANCE, look)
            else:
                if self._hung == self.stage.concurrency and not self.available:
                    self._recover()
                self._hung -= 1
                self.leave()

        self._hung += 1
        look()
        return self._hung == self.stage.concurrency

    def answered(self, started: float, took: float) -> None:
        """A call got through. Only one that started after the outage did shows that it is over."""
        self.timings.add(took)
        if self._recovering and started > self._down_since:
            self._recover()

    def expect_recovery(self) -> None:
        """Another owner met an outage. Calls go on, and the first that gets through counts as a recovery."""
        self._recovering = True

    def unavailable(self, after: float | None) -> bool:
        """Pause the step. Returns whether that is news."""
        news = self.available
        if news:
            self._up.clear()
            self._recovering = True
            self._down_since, self._probe_gap = self._time(), FIRST_PROBE
            self._next_probe = self._time() + FIRST_PROBE
        self._next_probe = max(self._next_probe, self._time() + (after or 0))
        return news

    def _cut_short(self) -> None:
        """A pause is an operator's way to end a wait that outlasts restarts."""
        asked, self._next_probe = self._next_probe > self._time() + SLOWEST_PROBE, -math.inf
        for tell in self.on_cut_short if asked else ():
            tell()

    def _recover(self) -> None:
        self._up.set()
        self._recovering = False
        for recovered in self.on_recovery:
            recovered()
