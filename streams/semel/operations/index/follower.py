"""Keep the index up with the audit topic, on a thread with its own loop and connection."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from semel.core.errors import SemelError
from semel.log import Connect
from semel.log.trouble import Trouble
from semel.operations.index.extent import Extent
from semel.operations.index.shelves import Shelves

logger = logging.getLogger("semel")

_INTERVAL, _GLANCE = 1.0, 0.05
#: It leaves fewer offsets than this to the next search, so that a trickle does not rewrite files all day.
_LEAST = 2_000
#: After so many offsets of a backlog, it looks for new records again.
_ROUND = 500_000


@asynccontextmanager
async def following(
    connect: Connect, topic: str, shelves: Shelves, searching: Callable[[], bool]
) -> AsyncIterator[None]:
    stop = threading.Event()

    async def give_way() -> None:
        if searching():  # each of a search's reads would wait for this thread to let go of the interpreter
            await asyncio.sleep(_GLANCE)

    async def keep_up() -> None:
        trouble = Trouble()
        while True:
            try:
                with connect() as log:
                    while True:
                        extent = await Extent.survey(log, topic, shelves)
                        if (behind := extent.behind) >= _LEAST:
                            await extent.take_in(_ROUND, give_way)
                        trouble.over()
                        await asyncio.sleep(_INTERVAL if behind <= _ROUND else _GLANCE)
            except SemelError as error:
                trouble.report(error)
                await asyncio.sleep(_INTERVAL)

    async def until_stopped() -> None:
        task = asyncio.ensure_future(keep_up())
        while not (task.done() or stop.is_set()):
            await asyncio.wait([task], timeout=_GLANCE)
        if task.done():
            logger.error("The audit's index has stopped following.", exc_info=task.exception())

    thread = threading.Thread(target=lambda: asyncio.run(until_stopped()), name="audit-index", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        await asyncio.to_thread(thread.join)
