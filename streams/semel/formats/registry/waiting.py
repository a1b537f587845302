"""Wait for a schema that is on its way. Reading never blocks, so whoever reads chooses how to wait."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from semel.core.errors import Invalid
from semel.core.signals import Unavailable

T = TypeVar("T")


class Pending(Unavailable):
    """A request has yet to be answered, which is no outage so far. Ask again in `pause` seconds."""

    def __init__(self, message: str, pause: float) -> None:
        super().__init__(message)
        self.pause = pause


def pending_behind(error: BaseException | None) -> Pending | None:
    while isinstance(error, Invalid):
        error = error.__cause__
    return error if isinstance(error, Pending) else None


def waited(work: Callable[[], T]) -> T:
    """For a command. It blocks until the registry has answered or failed to."""
    while True:
        try:
            return work()
        except (Invalid, Pending) as error:
            if not (pending := pending_behind(error)):
                raise
        time.sleep(pending.pause)


async def awaited(work: Callable[[], T]) -> T:
    while True:
        try:
            return work()
        except (Invalid, Pending) as error:
            if not (pending := pending_behind(error)):
                raise
        await asyncio.sleep(pending.pause)
