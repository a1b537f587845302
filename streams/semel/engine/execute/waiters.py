"""Call a step again for the events that it answered with `NotYet`, as soon as that may be worth it."""

import asyncio
from collections.abc import Callable, Iterable
from typing import NamedTuple

from semel.engine.event import Name
from semel.engine.schedule.job import Job


class _Waiter(NamedTuple):
    awaited: Name | None
    wake: Callable[[Job], None]
    alarm: asyncio.TimerHandle


class Waiters:
    """One for each step, shared by the worker's partitions. Only an alarm finds what another worker has done."""

    def __init__(self) -> None:
        self._waiters: dict[Job, _Waiter] = {}
        self._by_awaited: dict[Name | None, dict[Job, None]] = {}
        self._progressed = False  # since the last look of all

    def add(self, job: Job, awaited: Name | None, delay: float, wake: Callable[[Job], None]) -> None:
        if job in self._waiters:  # a person has let it go on
            self._remove(job)
        self._waiters[job] = _Waiter(awaited, wake, asyncio.get_running_loop().call_later(delay, self._wake, job))
        self._by_awaited.setdefault(awaited, {})[job] = None

    def passed(self, lanes: Iterable[Name]) -> None:
        """Events of these lanes have done the step. To wake all for that would take calls by the square."""
        self._progressed = True
        for lane in lanes if self._waiters else ():
            for job in list(self._by_awaited.get(lane, ())):
                self._wake(job)

    def last_look(self) -> bool:
        """For a worker with nothing else to do. Returns whether any has been woken, which takes some progress."""
        jobs = list(self._waiters) if self._progressed else []
        self._progressed = False
        for job in jobs:
            self._wake(job)
        return bool(jobs)

    def _wake(self, job: Job) -> None:
        self._remove(job).wake(job)

    def _remove(self, job: Job) -> _Waiter:
        waiter = self._waiters.pop(job)
        waiter.alarm.cancel()
        del self._by_awaited[waiter.awaited][job]
        if not self._by_awaited[waiter.awaited]:
            del self._by_awaited[waiter.awaited]
        return waiter
