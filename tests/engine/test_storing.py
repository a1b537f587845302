"""What is stored, and how many commits it takes to get stored events going again."""

import asyncio
import time

import pytest

from semel import Reject
from semel.operations.decisions import Decision, decide
from semel.operations.selection import Selector
from semel.testing.log import _Writer
from tests.engine.rig import changelog, commits, order, receiver, simulate, step

ONE = {"partitions": 1, "partitioned": True}


@pytest.mark.parametrize(("seconds", "lanes"), [(0, 1200), (0, 1), (0.02, 1200)])
def test_healthy_events_are_never_stored(seconds, lanes):
    async def act(event):
        await asyncio.sleep(seconds)
        return {"id": event.value["id"]}

    with simulate(step("act", act), step("then", receiver()), **ONE) as sim:
        sim.send(*(order(number, number % lanes) for number in range(1200)))
        sim.run()
        assert (sim.outcomes().count("completed"), len(changelog(sim))) == (1200, 0)


def test_a_long_lane_comes_back_without_a_commit_for_each_part():
    act = receiver(bad=[Reject("no")])
    with simulate(step("act", act), **ONE) as sim:
        sim.send(order("bad"), *map(order, map(str, range(2000))))
        sim.run()
        before = commits(sim)
        sim.retry("bad")
        sim.run()
        assert act.calls == ["bad", "bad", *map(str, range(2000))]
        assert commits(sim) - before < 10


def test_a_slot_that_follows_a_lane_stops_at_a_failure_and_sees_its_state():
    counts = []

    async def count(event):
        if event.value["id"] == 7:
            raise Reject("no")
        if event.value["id"] % 2:
            counts.append(event.state.get("last"))
            event.state["last"] = event.value["id"]

    with simulate(step("count", count), **ONE) as sim:
        sim.send(*map(order, range(10)))
        sim.run()
        assert counts == [None, 1, 3]
        assert [sim.status(id) for id in (6, 7, 8)] == ["completed", "failed", "received"]


@pytest.mark.parametrize("on_failure", ["block", "continue"])
@pytest.mark.parametrize("crash", [False, True])
def test_a_decision_on_many_large_events_is_committed_in_parts_and_answered_once(on_failure, crash, monkeypatch):
    ids, sizes, commit = [f"o{number}" for number in range(40)], [], _Writer.commit
    act = receiver(**{id: [Reject("no")] for id in ids})

    async def measured(self, records, group, offsets):
        records = {place: list(each) for place, each in records.items()}
        sizes.append(sum(len(value or b"") for each in records.values() for _, value, _ in each))
        return await commit(self, records, group, offsets)

    with simulate(step("act", act), on_failure=on_failure, **ONE) as sim:
        sim.send(*(order(id, id, padding="x" * 400_000) for id in ids))
        sim.run()
        sim.stop()
        world, pipeline = sim._world, sim._pipelines["orders"]
        monkeypatch.setattr(_Writer, "commit", measured)
        world.wait(
            decide(
                world.log,
                world.settings,
                pipeline,
                Selector(statuses=["failed"]),
                Decision("retry"),
                wait=0,
                now=time.time,
            )
        )
        if crash:
            sim.crash("after_commit", nth=4, keep_disk=False)
            assert 0 < sim.outcomes().count("retry") < 40
        sim.run()
        assert [sim.outcomes(id) for id in ids] == [["failed", "retry", "completed"]] * 40
    assert max(sizes) < 2_000_000


def test_an_event_that_was_set_aside_goes_on_though_a_later_one_waits_at_a_paused_step():
    save = receiver(o1=[Reject("no")])
    with simulate(step("save", save), step("mail", receiver(), tags=["mail"]), on_failure="continue") as sim:
        sim.pause(tag="mail")
        sim.send(order("o1"), order("o2"))
        sim.run()
        sim.retry("o1")
        sim.run()
        assert save.calls == ["o1", "o2", "o1"]
