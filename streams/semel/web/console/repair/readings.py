"""Keep readings that take too long for a request to wait for."""

import asyncio
import time
from collections.abc import Hashable

from semel.core.errors import SemelError
from semel.log import Connect
from semel.web.console.repair.background import Background, Work
from semel.web.console.views import Json

#: In seconds: how long a request waits, a reading's shortest rest, and how long it is kept after its rest.
_PATIENCE, _REST, _KEPT = 0.5, 5.0, 60.0
_AT_ONCE, _MOST = 2, 16


class _Reading:
    def __init__(self, connect: Connect) -> None:
        self.background = Background(connect)
        self.task: asyncio.Task[None] | None = None
        self.view: Json = {"found": None, "at": None, "error": None}
        self.began = self.due = 0.0
        self.forgetting: asyncio.TimerHandle | None = None


class Readings:
    """One is made again when it is asked for after a rest, which is ten times as long as it took."""

    def __init__(self, connect: Connect) -> None:
        self._connect = connect
        self._readings: dict[Hashable, _Reading] = {}  # the one that was asked for longest ago comes first
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._tasks: set[asyncio.Task[None]] = set()
        self._changed = 0.0

    async def get(self, name: Hashable, work: Work[Json]) -> Json:
        """What was last `found` and `at` what time, any `error` since, and the `progress` of one that is being made."""
        reading = self._readings[name] = self._readings.pop(name, _Reading(self._connect))
        if len(self._readings) > _MOST:
            self._forget(next(iter(self._readings)))
        if reading.task is None and (time.monotonic() >= reading.due or self._changed >= reading.began):
            if reading.forgetting:
                reading.forgetting.cancel()
            task = reading.task = asyncio.create_task(self._read(name, reading, work))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            await asyncio.wait([task], timeout=_PATIENCE)
        return reading.view | {"progress": reading.task and reading.background.progress}

    def expire(self) -> None:
        """Something has changed, so no reading that began before now will do for long."""
        self._changed = time.monotonic()

    async def close(self) -> None:
        for name in list(self._readings):
            self._forget(name)
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _read(self, name: Hashable, reading: _Reading, work: Work[Json]) -> None:
        async with self._turns:
            reading.began, at, rest = time.monotonic(), time.time(), _REST
            try:
                reading.view = {"found": await reading.background.run(work), "at": at, "error": None}
                rest = max(rest, 10 * (time.monotonic() - reading.began))
            except SemelError as error:  # what it found before may have been erased since
                reading.view = {"found": None, "at": at, "error": str(error)}
        reading.task, reading.due = None, time.monotonic() + rest
        reading.forgetting = asyncio.get_running_loop().call_later(rest + _KEPT, self._forget, name)

    def _forget(self, name: Hashable) -> None:
        reading = self._readings.pop(name)
        for each in (reading.task, reading.forgetting):
            if each:
                each.cancel()
