"""Whatever a user's function raises is its event's trouble alone."""

import asyncio
import functools

import pytest

import semel
from tests.engine.rig import order, receiver, simulate, step


@pytest.mark.parametrize("where", ["order_by", "when"])
def test_a_function_that_raises_cancelled_error_loses_nothing(where):
    def lane(event):
        if event.value["id"] == "bad":
            raise asyncio.CancelledError  # as `result()` of a cancelled future does
        return "a"

    save = receiver()
    with simulate(step("save", save), **{where: lane}) as sim:
        sim.send(order("o1"), order("bad"), order("o2"))
        world = sim._world

        async def a_moment():
            world.machine.arm(None)
            await world.machine.run_for(2)

        world.wait(a_moment())
        sim.send(order("o3"))
        sim.run()
    assert save.calls == ["o1", "o2", "o3"]


def test_each_event_is_an_object_of_its_own_to_a_key_function():
    content = functools.cache(lambda event: event.value)
    with simulate(step("save", save := receiver()), key=lambda event: content(event)["id"], partitioned=True) as sim:
        sim.send(*map(order, "abc"), key="one")
        sim.run()
        assert save.calls == ["a", "b", "c"]


@pytest.mark.parametrize("partitioned", [True, False])
def test_a_lane_function_sees_the_key_wherever_it_runs(partitioned):
    def lane(event):
        return event.value.get("parent") or event.key[0]

    with simulate(step("save", save := receiver()), order_by=lane, partitioned=partitioned) as sim:
        sim.send({"id": "o1"}, {"id": "pay", "parent": "o1"}, {"id": "ship", "parent": "o1"}, key="one")
        sim.run()
    assert save.calls == ["o1", "pay", "ship"]


@pytest.mark.parametrize("kind", ["idempotent", "unsafe"])
def test_a_coroutine_that_is_returned_without_await_is_run(kind):
    send = receiver()

    async def forgetful(event):
        return send(event)

    with simulate(step("mail", forgetful, kind)) as sim:
        sim.send(order("x"))
        sim.run()
        assert (send.calls, sim.status("x")) == (["x"], "completed")


@pytest.mark.parametrize("signal", [semel.Reject("no"), semel.Reject])
@pytest.mark.parametrize("plain", [True, False])
def test_a_signal_that_is_returned_counts_as_raised(signal, plain):
    async def refuse(event):
        return signal

    with simulate(step("mail", (lambda event: signal) if plain else refuse)) as sim:
        sim.send(order("x"))
        sim.run()
        assert [(each.status, each.step, each.results) for each in sim.open_events()] == [("failed", "mail", {})]
