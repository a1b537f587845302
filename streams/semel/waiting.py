"""Two ways to wait."""

import asyncio
from contextlib import suppress


class Turns:
    """Lets one long computation into each round of the event loop.

    With a backlog on every partition a round would take most of a second, and a commit needs a dozen of them.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def __aenter__(self) -> None:
        await self._lock.acquire()

    async def __aexit__(self, *_: object) -> None:
        asyncio.get_running_loop().call_soon(self._lock.release)


async def set_within(event: asyncio.Event, seconds: float) -> bool:
    """Not by `asyncio.wait_for`, which before Python 3.12 can swallow a cancellation."""
    if not event.is_set():
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
    return event.is_set()
