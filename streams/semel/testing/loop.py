"""An event loop whose time jumps over waits, and on which whole processes can be frozen or killed."""

import asyncio
import contextvars
import heapq
import math
import selectors
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

#: In this many seconds, a worker's frequent chores all come round.
CHORE_CYCLE = 61.0

_current: contextvars.ContextVar["Process | None"] = contextvars.ContextVar("process", default=None)


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, epoch: float) -> None:
        self._time = 0.0
        self._epoch = epoch
        self._long_timers: list[asyncio.TimerHandle] = []  # a heap
        #: While this is true, the loop really waits, because threads or sockets may be about to answer.
        self.in_real_time: Callable[[], bool] = lambda: False
        super().__init__(_Selector(self))

    def time(self) -> float:
        return self._time

    def now(self) -> float:
        """The wall clock."""
        return self._epoch + self._time

    def skip(self, seconds: float) -> None:
        """Move the clock at once. Timers that it passes fire late, as after a sleep of the machine."""
        self._time += seconds

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> asyncio.Handle:  # type: ignore[override]
        return super().call_soon(_unless_frozen, callback, args, context=context)

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> asyncio.TimerHandle:  # type: ignore[override]
        timer = super().call_at(when, _unless_frozen, callback, args, context=context)
        if when > self._time + CHORE_CYCLE:
            self.next_long_timer()  # drops those that are over
            heapq.heappush(self._long_timers, timer)
        return timer

    def next_long_timer(self) -> float:
        """When the first timer fires that was set more than a cycle of chores ahead."""
        timers = self._long_timers
        while timers and (timers[0].cancelled() or timers[0].when() <= self._time):
            heapq.heappop(timers)
        return timers[0].when() if timers else math.inf

    def create_task(self, coro: Any, **options: Any) -> "asyncio.Task[Any]":
        task = super().create_task(coro, **options)
        if (process := _current.get()) is not None:
            process.tasks[task] = None
            task.add_done_callback(process.tasks.pop)
        return task


class Process:
    """The tasks and timers that descend from `spawn`."""

    def __init__(self) -> None:
        self.tasks: dict[asyncio.Task[Any], None] = {}
        self.frozen = False
        self.dead = False
        self.held: list[tuple[Callable[..., object], tuple[Any, ...], contextvars.Context]] = []

    @staticmethod
    def current() -> "Process | None":
        return _current.get()

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        context = contextvars.copy_context()
        context.run(_current.set, self)
        return context.run(asyncio.ensure_future, work)

    def thaw(self) -> None:
        self.frozen = False
        held, self.held = self.held, []
        for callback, args, context in held:
            asyncio.get_running_loop().call_soon(callback, *args, context=context)

    def kill(self) -> None:
        """Its tasks still unwind, so whatever they can reach must refuse a process that is `dead`."""
        self.dead = True
        self.thaw()
        for task in list(self.tasks):
            task.cancel()


def _unless_frozen(callback: Callable[..., object], args: tuple[Any, ...]) -> None:
    process = _current.get()
    if process is not None and process.frozen:
        process.held.append((callback, args, contextvars.copy_context()))
    else:
        callback(*args)


class _Selector(selectors.DefaultSelector):
    def __init__(self, loop: VirtualLoop) -> None:
        super().__init__()
        self._loop = loop

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0:
            return super().select(0)
        if timeout is None or self._loop.in_real_time():
            began = time.monotonic()
            ready = super().select(timeout)
            self._loop.skip(time.monotonic() - began)
            return ready
        if not (ready := super().select(0)):
            self._loop.skip(timeout + 1e-6)  # a little more, or rounding could leave a timer just out of reach
        return ready
