"""Call an idempotent plain function. Quick calls go to a thread in series, as a hand-over costs more than a call."""

import asyncio

from semel.core.signals import outage_behind
from semel.engine.execute.call import Call
from semel.engine.execute.event_caller import EventCaller
from semel.engine.execute.slots import Slot
from semel.engine.schedule.job import Job
from semel.log import CHUNK
from semel.pipeline.functions import Function, threads_of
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
        series = threads.start(step.function, calls, _PATIENCE)
        if len(calls) > 1:
            await asyncio.wait([series.future], timeout=_PATIENCE)
            if count := series.withdraw():
                self._scheduler.put_back([call.job for call in calls[-count:]], first=True)
                del calls[-count:]
            started = self._loop.time()
        last, each = calls.pop(), series.seconds / (len(calls) + 1)
        for call, result in zip(calls, series.results, strict=False):
            call.result, call.error = result, None
            self._ended(slot, call, self._loop.time() - each)
        last.result, error = await slot.attempt(Series.last_result, series, started, self._stage.timeout)
        last.error, slot.suspended = None if error is None else outage_behind(error) or error, True
        quick = int(_LENGTH * (len(calls) + 1) / max(series.seconds, 1e-6)) if series.ended else 1
        self._count = max(1, min(quick, 2 * (len(calls) + 1), CHUNK))
        return self._ended(slot, last, started)
