"""Run a long operation on a thread, with its own loop and connection, so that the other pages keep answering."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from typing import TypeVar

from semel.core.errors import SemelError
from semel.core.secrets import scrub
from semel.log import Connect, Log
from semel.operations.copies import OnProgress
from semel.web.console.views import Json

logger = logging.getLogger("semel")

T = TypeVar("T")
Work = Callable[[Log, OnProgress], Awaitable[T]]

_GLANCE = 0.1


class Background:
    """For one piece of work at a time."""

    def __init__(self, connect: Connect) -> None:
        self._connect = connect
        self.progress: Json = {"doing": "Beginning", "done": 0, "total": 0}

    async def run(self, work: Work[T]) -> T:
        """Whatever goes wrong is a `SemelError`. When cancelled, it waits until the work has removed its files."""
        self.progress, stop = {"doing": "Reading the ledger", "done": 0, "total": 0}, threading.Event()
        thread = asyncio.ensure_future(asyncio.to_thread(lambda: asyncio.run(self._until(stop, work))))
        try:
            return await asyncio.shield(thread)
        except asyncio.CancelledError:
            stop.set()
            await asyncio.gather(thread, return_exceptions=True)
            raise
        except SemelError as error:
            raise SemelError(scrub(str(error))) from None
        except Exception as error:
            logger.exception("The console's background work failed.")
            raise SemelError(scrub(f"{type(error).__name__}: {error}")) from None

    async def _until(self, stop: threading.Event, work: Work[T]) -> T:
        def note(doing: str, done: int, total: int) -> None:
            if stop.is_set():  # the work may not reach an `await` for a long time
                raise asyncio.CancelledError
            self.progress = {"doing": doing, "done": done, "total": total}

        with self._connect() as log:
            task = asyncio.ensure_future(work(log, note))
            while not (task.done() or stop.is_set()):
                await asyncio.wait([task], timeout=_GLANCE)
            task.cancel()
            return await task
