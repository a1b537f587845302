"""Lasting threads for a plain function's calls.

Waking a thread costs more than a quick call does. So a thread takes one call after another, and just one more thread is
on its way, in case a call blocks. They are no `ThreadPoolExecutor`, whose threads hold up the exit.
"""

import asyncio
import contextvars
import inspect
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from semel.core.event import Event
from semel.core.signals import Unavailable

_IDLE_LIFE = 30.0


class Series:
    """Calls that one thread makes one after another. It stops after one that raises, or returns an awaitable."""

    __slots__ = ("context", "ended", "error", "first", "function", "future", "rest", "results", "seconds", "until")

    def __init__(self, function: Callable[[Event], Any], events: Sequence[Event], patience: float) -> None:
        self.function = function
        self.first, self.rest = events[0], deque(events[1:])
        self.until = time.monotonic() + patience  # none of the rest starts later
        self.context = contextvars.copy_context()
        self.future: asyncio.Future[None] = asyncio.Future()
        self.results: list[Any] = []
        self.error: BaseException | None = None
        self.seconds = 0.0
        self.ended = False

    def withdraw(self) -> int:
        """Take back the calls that have not begun, and return their number."""
        count = 0
        with suppress(IndexError):
            while self.rest.pop() is not None:
                count += 1
        return count

    async def last_result(self) -> Any:
        await self.future
        if self.error is not None:
            raise self.error
        result = self.results[-1]
        return await result if result is not None and inspect.isawaitable(result) else result


class Threads:
    """There are as many as calls run at once, which is for the caller to limit."""

    def __init__(self) -> None:
        #: By lane, the calls that have not ended.
        self.calls: dict[tuple[str, ...], Series] = {}
        self._waiting: deque[Series] = deque()
        self._ended: deque[Series] = deque()
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._lock = threading.Lock()
        self._idle = 0
        self._summoned = False

    def start(self, function: Callable[[Event], Any], events: Sequence[Event], patience: float = 0) -> Series:
        series = self.calls[events[0].lane] = Series(function, events, patience)
        self._waiting.append(series)
        if not self._summoned and not self._summon():
            with suppress(ValueError):  # unless a thread that was running has taken it
                self._waiting.remove(series)
                del self.calls[events[0].lane]
                series.error = Unavailable("no thread can be started. Raise the limit on them, or lower concurrency.")
                series.future.set_result(None)
        return series

    def _summon(self) -> bool:
        with self._lock:
            if self._idle:
                self._idle -= 1
                self._summoned = True
                self._bell.put(None)
                return True
        with suppress(RuntimeError):
            self._summoned = True
            threading.Thread(target=self._serve, name="semel-step", daemon=True).start()
            return True
        self._summoned = False
        return False

    def _serve(self) -> None:
        while True:
            self._summoned = False
            self._report()
            with suppress(IndexError):
                while True:
                    self._run(self._waiting.popleft())
            self._report()
            if not self._rest():
                return

    def _run(self, series: Series) -> None:
        if not self._summoned and (self._waiting or self._ended) and not self._summon():
            self._report()
        event, began = series.first, time.monotonic()
        with suppress(IndexError):
            while self._call(series, event) and time.monotonic() < series.until:
                event = series.rest.popleft()
        series.seconds, series.ended = time.monotonic() - began, True
        self._ended.append(series)

    def _call(self, series: Series, event: Event) -> bool:
        """Returns whether the next may follow."""
        self.calls[event.lane] = series
        try:
            if series.future.cancelled():
                return False
            series.results.append(result := series.context.copy().run(series.function, event))
            return result is None or not inspect.isawaitable(result)
        except BaseException as error:
            series.error = error
            return False
        finally:
            self.calls.pop(event.lane, None)

    def _report(self) -> None:
        by_loop: dict[asyncio.AbstractEventLoop, list[Series]] = {}
        with suppress(IndexError):
            while series := self._ended.popleft():
                by_loop.setdefault(series.future.get_loop(), []).append(series)
        for loop, ended in by_loop.items():
            with suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(_resolve, ended)

    def _rest(self) -> bool:
        """Returns whether it was summoned again."""
        with self._lock:
            self._idle += 1
        try:
            self._bell.get(timeout=_IDLE_LIFE)
        except Empty:
            with self._lock:
                if self._idle:
                    self._idle -= 1
                    return False
            self._bell.get()
        return True


def _resolve(ended: list[Series]) -> None:
    for series in ended:
        if not series.future.done():
            series.future.set_result(None)
