"""Let a few of a pipeline's partitions at a time take a batch that is past their budget.

Among hundreds of partitions a budget is small, and so would every call be. Most of them would also hold their events
in memory only to wait in line for the step.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

#: The bytes of records in one.
LARGE_BATCH = 384 << 10
_TURNS = 16
#: Nobody waits for a turn once none has been given for this many seconds, so stuck partitions hold up no others.
_PATIENCE = 1.0


class LargeBatches:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._turns = asyncio.Semaphore(_TURNS)
        self._given_at = self._loop.time()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[bool]:
        """Gives whether it got one."""
        given = await self._wait()
        try:
            yield given
        finally:
            if given:
                self._turns.release()

    async def _wait(self) -> bool:
        timer: asyncio.Handle

        def look() -> None:
            nonlocal timer
            if (left := self._given_at + _PATIENCE - self._loop.time()) > 0.001:
                timer = self._loop.call_later(left, look)
            else:
                limit.reschedule(0)

        timer = self._loop.call_soon(look)
        try:
            async with asyncio.timeout(None) as limit:
                await self._turns.acquire()
        except TimeoutError:
            return False
        finally:
            timer.cancel()
        self._given_at = self._loop.time()
        return True
