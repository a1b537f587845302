"""Lasting threads for a plain function's calls.

Waking a thread costs more than a quick call does. So a thread takes one call after another, and just one more thread is
on its way, in case a call blocks. They are no `ThreadPoolExecutor`, whose threads hold up the exit.
"""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from semel.core.event import Event
from semel.core.signals import Unavailable

_IDLE_LIFE = 30.0

Outcome = tuple[Any, BaseException | None]


class ThreadCall:
    __slots__ = ("context", "event", "function", "future", "outcome")

    def __init__(self, function: Callable[[Event], Any], event: Event) -> None:
        self.function = function
        self.event = event
        self.context = contextvars.copy_context()
        self.future: asyncio.Future[Outcome] = asyncio.Future()
        #: None until the function has ended.
        self.outcome: Outcome | None = None


class Threads:
    """There are as many as calls run at once, which is for the caller to limit."""

    def __init__(self) -> None:
        #: By lane, the calls that have not ended.
        self.calls: dict[tuple[str, ...], ThreadCall] = {}
        self._waiting: deque[ThreadCall] = deque()
        self._ended: deque[ThreadCall] = deque()
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._lock = threading.Lock()
        self._idle = 0
        self._summoned = False

    def call(self, function: Callable[[Event], Any], event: Event) -> asyncio.Future[Outcome]:
        call = self.calls[event.lane] = ThreadCall(function, event)
        self._waiting.append(call)
        if not self._summoned and not self._summon():
            with suppress(ValueError):  # unless a thread that was running has taken it
                self._waiting.remove(call)
                del self.calls[event.lane]
                raise Unavailable("no thread can be started. Raise the limit on processes, or lower concurrency.")
        return call.future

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

    def _run(self, call: ThreadCall) -> None:
        if not self._summoned and (self._waiting or self._ended):
            self._summon()
        try:
            result = None if call.future.cancelled() else call.context.run(call.function, call.event)
            outcome: Outcome = result, None
        except BaseException as error:
            outcome = None, error
        self.calls.pop(call.event.lane, None)
        call.outcome = outcome
        self._ended.append(call)

    def _report(self) -> None:
        by_loop: dict[asyncio.AbstractEventLoop, list[ThreadCall]] = {}
        with suppress(IndexError):
            while call := self._ended.popleft():
                by_loop.setdefault(call.future.get_loop(), []).append(call)
        for loop, calls in by_loop.items():
            with suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(_resolve, calls)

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


def _resolve(calls: list[ThreadCall]) -> None:
    for call in calls:
        if call.outcome and not call.future.done():
            call.future.set_result(call.outcome)
