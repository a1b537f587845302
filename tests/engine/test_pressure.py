"""Events that only wait do not keep other lanes from being read."""

import pytest

from semel import Reject, Retry
from tests.engine.rig import order, receiver, run_until, simulate, step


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


def test_a_retry_of_more_than_memory_holds_comes_to_rest_at_a_paused_step():
    ids = [f"o{number}" for number in range(20)]
    save = receiver(**{id: [Reject("no")] for id in ids})
    with simulate(step("save", save), on_failure="continue", partitions=1) as sim:
        sim.send(*[order(id, id, pad="x" * 400_000) for id in ids])
        sim.run()
        sim.pause()
        for id in ids:
            sim.retry(id)
        run_until(sim, lambda: sim.outcomes(ids[-1])[-1] == "retry")
        [task] = sim._world.machine._worker.runners["orders"].tasks
        run_until(sim, lambda: task.idle, seconds=10)
        sim.resume()
        sim.run()
    assert sorted(save.calls) == sorted(ids * 2)
