"""An erasure gets through whatever its lane is doing, and the other lanes lose nothing by it."""

import asyncio
import random
from collections import Counter

import pytest

import semel
from semel.testing import Simulation
from tests.engine.rig import order, run_until
from tests.erasure.rig import ANN, holders


@pytest.mark.parametrize("hindrance", ["none", "pause", "outage", "rate", "failures"])
@pytest.mark.parametrize("kind", ["idempotent", "keyed", "unsafe"])
@pytest.mark.parametrize("batched", [False, True], ids=["single", "batched"])
def test_no_call_starts_after_an_erasure(kind, hindrance, batched):
    chance, calls, effects, down = random.Random(kind + hindrance), [], Counter(), []
    app = semel.App("shop", broker="127.0.0.1:1", partitions=2)
    orders = app.pipeline("orders", topic="orders", key="id", order_by="lane", remember="2d", start="earliest")

    async def call(events):
        calls.extend(event.value["id"] for event in events)
        await asyncio.sleep(chance.random() / 2)
        if down:
            raise semel.Unavailable("it is down")
        if hindrance == "failures" and chance.random() < 0.3:
            raise semel.Retry("not now")
        effects.update(event.value["id"] for event in events)

    async def call_one(event):
        await call([event])

    @orders.idempotent("first")
    async def first(event):
        event.state["last"] = event.value

    options = {"attempts": 50} | ({"window": "1d"} if kind == "keyed" else {})
    options |= {"rate": "4/s"} if hindrance == "rate" else {}
    if batched:
        orders.batch("send", kind=kind, size=4, linger="1s", **options)(call)
    else:
        getattr(orders, kind.replace("unsafe", "unsafe_to_repeat"))("send", **options)(call_one)

    others = [f"z{n}" for n in range(20)]
    with Simulation(app) as sim:
        sim.run()
        sim.send(*(each for n, id in enumerate(others) for each in (order(f"a{n}", ANN), order(id, str(n % 3)))))
        run_until(sim, lambda: any(id.startswith("a") for id in calls))
        if hindrance == "pause":
            sim.pause()
        down += [True] * (hindrance == "outage")
        sim.erase(lane=ANN)
        sim.send(order("new", ANN))
        run_until(sim, lambda: sim.outcomes().count("erase") == 2, seconds=30)
        calls.clear()
        down.clear()
        sim.resume()
        sim.run()
        assert not [id for id in calls if id.startswith("a")]
        assert {id: count for id, count in effects.items() if id[0] != "a"} == dict.fromkeys([*others, "new"], 1)
        assert sum(id[0] == "a" for id in effects) < 20
        sim.erase(lane=ANN)
        sim.advance("1d")
        assert (sim.open_events(), holders(sim)) == ([], set())
