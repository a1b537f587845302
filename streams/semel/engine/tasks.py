"""The asyncio tasks that work one partition, and how far they are from their end."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any


class Tasks:
    def __init__(self) -> None:
        #: Calls and sends that are under way. A drain waits for them.
        self.busy: set[asyncio.Task[None]] = set()
        #: Gets the first error that any of them raises.
        self.failure: asyncio.Future[BaseException] = asyncio.Future()
        #: Nothing new may start.
        self.draining = False
        #: What still runs is being cancelled.
        self.ended = False

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run something that a drain waits for."""
        task = self.watch(work)
        self.busy.add(task)
        task.add_done_callback(self.busy.discard)
        return task

    def watch(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        task.add_done_callback(self._ended)
        return task

    @contextmanager
    def guard(self) -> Iterator[None]:
        """For the partition's work where none of these tasks does it."""
        try:
            yield
        except Exception as error:
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_result(error)

    def _ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)
