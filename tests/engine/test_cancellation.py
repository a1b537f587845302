"""Calls share lasting tasks, and each still gets what a task of its own would give it."""

import asyncio
import contextvars

import pytest

from tests.engine.rig import order, said, simulate, step


@pytest.fixture(autouse=True)
def _in_the_callers_task(monkeypatch):
    async def as_a_real_worker_does(self, work, timeout=None):
        return await work

    monkeypatch.setattr("semel.testing.calls.Calls.make", as_a_real_worker_does)


async def fan_out():
    async def part():
        await asyncio.sleep(0.01)
        raise OSError("refused")

    async with asyncio.TaskGroup() as group:
        group.create_task(part())


async def own_deadline():
    asyncio.get_running_loop().call_later(0.01, asyncio.current_task().cancel)
    await asyncio.sleep(1)


async def own_timeout():
    async with asyncio.timeout(0.01):
        await asyncio.sleep(1)


async def too_slow():
    await asyncio.sleep(60)


async def cancel_and_return():
    asyncio.current_task().cancel()


@pytest.mark.parametrize("kind", ["idempotent", "keyed", "unsafe"])
@pytest.mark.parametrize(
    ("trouble", "error"),
    [
        (fan_out, "ExceptionGroup"),
        (own_deadline, "CancelledError"),
        (own_timeout, "TimeoutError"),
        (too_slow, "no answer within 5s"),
        (cancel_and_return, None),
    ],
)
def test_a_cancellation_is_the_trouble_of_one_call_alone(trouble, error, kind):
    async def act(event):
        await (trouble() if event.key == ("o1",) else asyncio.sleep(0.1))

    with simulate(step("act", act, kind, attempts=1, concurrency=1, timeout="5s"), partitions=1) as sim:
        sim.send(order("o1"), order("o2", "b"), order("o3", "c"))
        sim.run()
        assert [sim.status("o2"), sim.status("o3")] == ["completed"] * 2
        assert error in said(sim, "o1", sim.status("o1")) if error else sim.status("o1") == "completed"


@pytest.mark.parametrize("waits", [False, True])
def test_a_context_variable_lasts_for_its_call(waits):
    tenant, seen, tasks = contextvars.ContextVar("tenant", default=None), [], set()

    async def act(event):
        before = tenant.get()
        tenant.set(event.key)
        if waits:
            await asyncio.sleep(0.001)
        seen.append((before, tenant.get() == event.key))
        tasks.add(asyncio.current_task())

    with simulate(step("act", act, concurrency=2), partitions=1) as sim:
        sim.send(*(order(number, number) for number in range(20)))
        sim.run()
    assert seen == [(None, True)] * 20
    assert len(tasks) < 20


def test_each_call_has_its_whole_timeout():
    async def act(event):
        await asyncio.sleep(4)

    with simulate(step("act", act, concurrency=2, timeout="5s"), partitions=1) as sim:
        sim.send(*(order(number, number) for number in range(6)))
        sim.run()
        assert sim.outcomes() == ["completed"] * 6
