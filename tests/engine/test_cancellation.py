"""A step's own cancellations are its own errors."""

import asyncio
from types import SimpleNamespace

from semel.engine.execute.call import attempt
from tests.engine.rig import order, simulate, step

LIVE = SimpleNamespace(ended=False)  # a tenure's scope


async def fan_out(event=None):
    async def part():
        await asyncio.sleep(0.01)
        raise OSError("refused")

    async with asyncio.TaskGroup() as group:
        group.create_task(part())


async def own_deadline(event=None):
    asyncio.get_running_loop().call_later(0.01, asyncio.current_task().cancel)
    await asyncio.sleep(1)


def test_a_task_group_that_fails_is_the_steps_error():
    _, error = asyncio.run(attempt(LIVE, fan_out(), 5))
    assert isinstance(error, ExceptionGroup)


def test_a_step_that_cancels_its_own_task_has_an_outcome():
    async def main():
        call = asyncio.create_task(attempt(LIVE, own_deadline(), 5))
        await asyncio.wait([call])
        return call.cancelled()

    assert not asyncio.run(main())


def test_a_task_group_that_fails_does_not_stop_the_worker(monkeypatch):
    async def in_the_callers_task(self, work, timeout=None):  # as a real worker does
        return await work

    monkeypatch.setattr("semel.testing.calls.Calls.make", in_the_callers_task)
    with simulate(step("save", fan_out, attempts=2)) as sim:
        sim.send(order("o1"))
        sim.run()
        assert sim.status("o1") == "failed"
