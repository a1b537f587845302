"""Say that something is wrong once, not at every attempt, and say when it is over."""

import asyncio
import logging
import math

from semel.core.audit import printable

logger = logging.getLogger("semel")

_REMINDER = 60.0


class Trouble:
    def __init__(self) -> None:
        self._time = asyncio.get_running_loop().time
        self._said: dict[type, float] = {}
        self._open = False

    def report(self, error: Exception) -> None:
        if self._time() - self._said.get(type(error), -math.inf) >= _REMINDER:
            self._said[type(error)] = self._time()
            self._open = True
            logger.warning("%s. Trying again.", printable(str(error)).rstrip("."))

    def over(self) -> None:
        if self._open:
            self._open = False
            logger.info("Working again.")
