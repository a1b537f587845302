"""Whatever keeps a repair from its records makes the repair wait, and never the live events."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from semel.core.audit import printable
from semel.core.errors import ConfigError, SemelError
from semel.engine.outages import SLOWEST_PROBE, Fetching
from semel.ledger.store import Damaged, Unwritable
from semel.log import OutOfRange

T = TypeVar("T")


class Stopped(Exception):
    """A repair cannot go on, however long it waits."""


class Patience:
    """`waits` is told why the repair waits, and None when it no longer does."""

    def __init__(self, waits: Callable[[str | None], None]) -> None:
        self._waits = waits
        #: Whether it waits for a person, as for an ACL.
        self.refused = False

    async def __call__(self, attempt: Callable[[], Awaitable[T]], lost: str = "") -> T:
        """`lost` says what it means if the records have been deleted."""
        while True:
            try:
                result = await attempt()
            except OutOfRange:
                raise Stopped(lost) from None
            except Fetching as fetching:
                await asyncio.sleep(fetching.wait)
            except (Damaged, Unwritable):
                raise
            except SemelError as error:
                self.refused = isinstance(error, ConfigError)
                self._waits(printable(str(error)))
                await asyncio.sleep(SLOWEST_PROBE / 5)
            else:
                self.refused = False
                self._waits(None)
                return result
