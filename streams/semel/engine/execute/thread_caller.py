"""Call an idempotent plain function. Quick calls go to a thread in series, as a hand-over costs more than a call."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from semel.core.event import Event
from semel.core.signals import outage_behind
from semel.engine.execute.call import Call
from semel.engine.execute.event_caller import EventCaller
from semel.engine.execute.slots import Slot
from semel.engine.schedule.job import Job
from semel.log import CHUNK
from semel.pipeline.functions import Function, outcome, threads_of
from semel.pipeline.threads import Series

#: A series is meant to take this many seconds. What has not begun after `_PATIENCE` goes back to the queue.
_LENGTH, _PATIENCE = 0.002, 0.05


class ThreadCaller(EventCaller):
    _count = 1

    async def _call(self, slot: Slot, job: Job, started: float) -> float:
        step, threads = self._stage.step, threads_of(self._stage.step)
        assert isinstance(step, Function) and threads is not None
        if job.lane in threads.calls or not self._gate.available:
            return await super()._call(slot, job, started)
        calls = [Call(job, self._services)]
        while len(calls) < self._count and (more := self._take()) is not None:
            if more.lane in threads.calls:
                self._decline(more)
                break
            calls.append(Call(more, self._services))
        series, since = threads.start(partial(_frozen, step.function), calls, _PATIENCE), started
        if len(calls) > 1:
            try:
                await asyncio.wait([series.future], timeout=_PATIENCE)
            except asyncio.CancelledError:
                series.future.cancel()  # no further call starts
                raise
            if count := series.withdraw():
                self._scheduler.put_back([call.job for call in calls[-count:]], first=True)
                del calls[-count:]
            since = self._loop.time()
        last, each = calls.pop(), (series.seconds or _PATIENCE) / (len(calls) + 1)
        for call, result in zip(calls, series.results, strict=False):
            call.result, call.error = result, None
            self._ended(slot, call, started, each)
        last.result, error = await slot.attempt(Series.last_result, series, since, self._stage.timeout)
        last.error, slot.suspended = None if error is None else outage_behind(error) or error, True
        quick = int(_LENGTH * (len(calls) + 1) / max(series.seconds, 1e-6)) if series.ended else 1
        self._count = max(1, min(quick, 2 * (len(calls) + 1), CHUNK))
        return self._ended(slot, last, started, self._loop.time() - since)


def _frozen(function: Callable[[Event], Any], call: Any) -> Any:
    """In the thread, where the next call follows at once."""
    if (result := function(call)) is not None:
        outcome(result)
    call.result = result
    if not call.bare and not inspect.isawaitable(result):
        call.freeze()
    return result
