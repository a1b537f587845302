"""Run users' code call after call in one lasting task, with one timer for all of a step's deadlines.

A call keeps what a task of its own would give it: it is cancelled at its timeout, and it has its own context variables.
"""

import asyncio
import math
import types
from collections.abc import Awaitable, Callable, Generator
from contextvars import copy_context
from typing import Any, TypeVar

from semel.engine.tasks import Tasks

T = TypeVar("T")


class Deadlines:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._next = math.inf
        self.by_slot: dict[Slot, float] = {}

    def add(self, slot: "Slot", deadline: float) -> None:
        self.by_slot[slot] = deadline
        if deadline < self._next:
            if self._timer is not None:
                self._timer.cancel()
            self._next, self._timer = deadline, self._loop.call_at(deadline, self._ring)

    def _ring(self) -> None:
        now, self._next = max(self._next, self._loop.time()), math.inf
        for slot, deadline in list(self.by_slot.items()):
            if deadline > now:
                self.add(slot, deadline)
            else:
                del self.by_slot[slot]
                slot.expired = True
                slot.task.cancel()


class Slot:
    """Make it in the task that makes the calls."""

    def __init__(self, deadlines: Deadlines, tasks: Tasks) -> None:
        task = asyncio.current_task()
        assert task is not None
        self.task = task
        self._deadlines = deadlines
        self._tasks = tasks
        #: Whether other tasks have run since this was last cleared.
        self.suspended = False
        self.expired = False

    @types.coroutine
    def attempt(
        self, run: Callable[[T], Awaitable[Any]], argument: T, started: float, timeout: float
    ) -> Generator[Any, Any, tuple[Any, BaseException | None]]:
        """The result of a user's code, or whatever it raised. Only our own cancellation gets through."""
        inside, steps, self.expired = copy_context().run, None, False
        try:
            steps = inside(run, argument).__await__()
            awaited = inside(steps.send, None)
            self.suspended = True
            self._deadlines.add(self, started + timeout)
            try:
                while True:
                    try:
                        yield awaited
                    except GeneratorExit:
                        steps.close()
                        raise
                    except BaseException as interruption:
                        awaited = inside(steps.throw, interruption)
                    else:
                        awaited = inside(steps.send, None)
            finally:
                self._deadlines.by_slot.pop(self, None)
        except BaseException as error:
            if steps is not None and type(error) is StopIteration:
                return error.value, None
            # Not `task.cancelling()`, which a step's own TaskGroup can leave set.
            if isinstance(error, GeneratorExit) or self._tasks.ended:
                raise
            if not self.expired:
                return None, error
            # A step that turns its cancellation into `Retry` cannot know that nothing happened.
            return None, TimeoutError(f"no answer within {timeout:.3g}s").with_traceback(error.__traceback__)
