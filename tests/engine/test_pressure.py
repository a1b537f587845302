"""Events that only wait do not keep other lanes from being read."""

import pytest

from semel import Retry
from tests.engine.rig import order, simulate, step


@pytest.mark.parametrize(
    "waiting",
    [
        [order(f"s{n}", "slow", pad="x" * 300_000) for n in range(8)],
        [order(f"s{n}", f"slow{n}", pad="x" * 20_000) for n in range(160)],
    ],
    ids=["one lane", "many lanes"],
)
def test_lanes_that_back_off_do_not_stop_another(waiting):
    done = []

    async def save(event):
        if event.value["lane"].startswith("slow"):
            raise Retry(after=3600)
        done.append(event.value["id"])

    with simulate(step("save", save)) as sim:
        world = sim._world

        async def run_for(seconds):  # `sim.run` would wait the hour out
            world.machine.arm(None)
            await world.machine.run_for(seconds)

        sim.send(*waiting)
        world.wait(run_for(5))
        sim.send(order("quick", "other"))
        world.wait(run_for(60))
    assert done == ["quick"]
