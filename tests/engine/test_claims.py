"""How many commits claims take, and what becomes of those that are made ahead."""

import asyncio

import pytest

from semel import Reject, Unavailable
from tests.engine.rig import commits, order, receiver, run_until, simulate, step

ONE = {"partitions": 1, "partitioned": True}
ORDERS = [order(number, number) for number in range(800)]


def claimed(sim):
    return {int(entry.key[0]) for entry in sim._world.entries("orders") if entry.claims}


def slow(calls, trouble=lambda id: None):
    async def act(event):
        calls.append(event.value["id"])
        await asyncio.sleep(0.01)
        trouble(event.value["id"])

    return act


@pytest.mark.parametrize(("kind", "most"), [("keyed", 20), ("unsafe", 800 / 16 + 10)])
def test_claims_share_commits(kind, most):
    with simulate(step("act", act := receiver(), kind), **ONE) as sim:
        sim.send(*ORDERS)
        sim.run()
        assert sorted(act.calls) == list(range(800))
        assert commits(sim) < most


@pytest.mark.parametrize("why", ["stop", "pause", "outage"])
def test_claims_that_were_made_ahead_are_taken_back(why):
    calls, down = [], []

    def trouble(id):
        if down:
            raise Unavailable("away", after=600)

    with simulate(step("act", slow(calls, trouble), "keyed"), **ONE) as sim:
        sim.send(*ORDERS)
        run_until(sim, lambda: len(calls) > 200 and len(claimed(sim) - {*calls}) > 30)
        {"stop": sim.stop, "pause": sim.pause, "outage": lambda: down.append(True)}[why]()
        if why != "stop":
            run_until(sim, lambda: not claimed(sim), seconds=5)
        assert len(calls) < 800
        assert claimed(sim) == set()


def test_nor_does_an_event_keep_one_when_its_lane_is_blocked():
    calls = []

    async def last(event):
        if event.value["id"] == "first":
            await asyncio.sleep(0.3)
            raise Reject("no")

    with simulate(step("act", slow(calls), "keyed", concurrency=1), step("last", last), **ONE) as sim:
        sim.send(order("first", 99), *ORDERS[:100])
        sim.run()
        assert (sim.status("first"), claimed(sim)) == ("failed", set())


def test_under_a_short_window_a_crash_leaves_no_more_claims_than_slots():
    with simulate(step("act", slow([]), "keyed", window=3600, concurrency=4), **ONE) as sim:
        sim.send(*ORDERS[:400])
        sim.crash("after_effect", "act", nth=300)
        assert 0 < len(claimed(sim)) <= 4
