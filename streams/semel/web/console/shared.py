"""Let every open page share one reading of Kafka."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from semel.core.errors import SemelError

T = TypeVar("T")


class Shared(Generic[T]):
    """A reading is kept for a second, or for four times as long as it took, so that a slow one is made seldom."""

    def __init__(self, read: Callable[[], Awaitable[T]]) -> None:
        self._read = read
        self._lock = asyncio.Lock()
        self._latest: T | SemelError
        self._until = self._changed = self._began = 0.0

    async def get(self) -> T:
        async with self._lock:
            if time.monotonic() >= self._until or self._changed >= self._began:
                began = time.monotonic()
                try:
                    self._latest = await self._read()
                    rest = min(max(1, 4 * (time.monotonic() - began)), 30)
                except SemelError as error:  # kept too, or each page in the queue would wait out its own deadline
                    self._latest, rest = error, 1
                self._began, self._until = began, time.monotonic() + rest
            if isinstance(self._latest, SemelError):
                raise self._latest
            return self._latest

    def expire(self) -> None:
        """Something has changed, so no reading that began before now will do."""
        self._changed = time.monotonic()
