"""One of a supervisor's places for a worker, which it fills again whenever that ends."""

import asyncio
import logging
import math
from functools import partial

from semel.cli.supervisor.child import Child
from semel.cli.supervisor.link import Orders
from semel.core.errors import ConfigError, SemelError
from semel.waiting import set_within

logger = logging.getLogger("semel")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
#: A worker that was ready this long before it ended starts a new count.
_WELL = 60.0
#: After so many ends in a row, starting it again does not seem to help.
_HOPELESS = 5


class Seat:
    def __init__(self, number: int, orders: Orders, limit: float) -> None:
        self.number = number
        self._new_child = partial(Child, number, orders, limit)
        self._stopping = asyncio.Event()
        self._in_a_row = 0
        self._last_end = ""
        self._was_ready = False
        self.child = self._new_child()
        self.restarts = 0

    @property
    def has_been_ready(self) -> bool:
        return self._was_ready or self.child.ready_at is not None

    @property
    def hopeless(self) -> str | None:
        """Why, if it keeps ending and is not ready now."""
        if self._in_a_row < _HOPELESS or self.child.unready is None:
            return None
        return f"Worker {self.number} has ended {self._in_a_row} times in a row. The last one {self._last_end}"

    async def keep(self, *, until_idle: bool) -> None:
        """Until `stop`. Raises what would have ended a lone worker, where starting again is no answer to it."""
        start_time = math.inf  # only a start that has succeeded shows how long one may take
        while not self._stopping.is_set():
            child, began = self.child, asyncio.get_running_loop().time()
            ending = await child.live()
            if child.ready_at is not None:
                start_time = 2 * (child.ready_at - began)
            self._count(child, ending or "was stopped.")
            if failure := child.failure:
                if failure.is_configuration:
                    raise ConfigError(failure.text)
                if until_idle or self._stopping.is_set() or not self.has_been_ready:
                    raise SemelError(failure.text)
            if self._stopping.is_set():
                if ending:
                    raise SemelError(f"Worker {self.number} {ending}")
                return
            if until_idle and self.hopeless:
                raise SemelError(self.hopeless)
            pause = min(_FIRST_PAUSE * 2 ** min(self._in_a_row - 1, 10), _LONGEST_PAUSE)
            level = logging.ERROR if ending else logging.WARNING
            how = f"failed: {failure.text}" if failure else self._last_end
            logger.log(level, "Worker %d starts again in %g s. It %s", self.number, pause, how)
            self.child = self._new_child(start_time)
            self.restarts += 1
            await set_within(self._stopping, pause)

    def stop(self) -> None:
        self._stopping.set()
        self.child.stop()

    def _count(self, child: Child, ending: str) -> None:
        if child.ready_at is not None:
            self._was_ready = True
            if asyncio.get_running_loop().time() - child.ready_at >= _WELL:
                self._in_a_row = 0
        self._in_a_row += 1
        self._last_end = ending
