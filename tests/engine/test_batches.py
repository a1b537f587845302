"""Events cross batch steps in their batches, and one that needs more takes only its own lane out of them."""

import asyncio

import pytest

import semel
from semel.steps import BulkStep
from tests.engine.rig import order, said, simulate

ORDERS = [order(f"o{number}", lane=number % 7) for number in range(600)]
IDS = [each["id"] for each in ORDERS]


class Save(BulkStep):
    def __init__(self, *, seconds=0, refuses=(), cannot_read=(), outages=0):
        self.seconds, self.refuses, self.cannot_read, self.outages = seconds, refuses, cannot_read, outages
        self.prepared, self.saved, self.parts = [], [], []

    def prepare(self, events):
        ids = [event.value["id"] for event in events]
        if any(id in self.cannot_read for id in ids):
            raise semel.Reject("unreadable")
        self.prepared += ids
        return ids

    async def write(self, owner, prepared):
        ids = [id for part in prepared for id in part]
        await asyncio.sleep(self.seconds)
        if self.outages:
            self.outages -= 1
            raise semel.Unavailable("away")
        if any(id in self.refuses for id in ids):
            raise semel.Reject("refused")
        self.saved += ids
        self.parts.append(len(prepared))


def by_lane(ids):
    return sorted(ids, key=lambda id: int(id[1:]) % 7)


def outcomes(sim, key=None):
    return [record["outcome"] for record in sim.audit(key)]


def test_events_are_prepared_once_as_they_come_and_written_together():
    with simulate(("save", save := Save(), {}), partitions=1, partitioned=True) as sim:
        sim.send(*ORDERS, *ORDERS[:10])
        sim.run()
        assert (save.prepared, save.saved, save.parts) == (IDS, IDS, [3])
        assert outcomes(sim).count("completed") == 600
        assert sorted(outcomes(sim, "o3")) == ["completed", "duplicate"]
        assert {record["source"]["offset"] for record in sim.audit("o3")} == {3, 603}


@pytest.mark.parametrize("trouble", [{"seconds": 5}, {"outages": 3}], ids=["slower than a commit", "unavailable"])
def test_lanes_keep_their_order_when_their_events_leave_their_batches(trouble):
    with simulate(("save", save := Save(**trouble), {}), partitions=1, partitioned=True) as sim:
        sim.send(*ORDERS, times=2)
        sim.run()
        assert by_lane(save.saved) == by_lane(IDS)
        assert (outcomes(sim).count("completed"), outcomes(sim).count("duplicate")) == (600, 600)


@pytest.mark.parametrize(("where", "error"), [("refuses", "refused"), ("cannot_read", "unreadable")])
def test_one_bad_event_fails_alone_and_blocks_its_lane(where, error):
    with simulate(("save", save := Save(**{where: ["o300"]}), {}), partitions=1, partitioned=True) as sim:
        sim.send(*ORDERS, headers={"trace": "1"})
        sim.run()
        blocked = IDS[300::7]
        assert by_lane(save.saved) == by_lane([id for id in IDS if id not in blocked])
        assert said(sim, "o300", "failed") == error

        sim.send(order("o601", lane=300 % 7))
        sim.run()
        setattr(save, where, ())
        sim.retry("o300")
        sim.run()
        assert save.saved[-len(blocked) - 1 :] == [*blocked, "o601"]


def test_events_that_a_commit_had_to_store_outlast_a_crash():
    with simulate(("save", save := Save(seconds=5), {}), partitions=1, partitioned=True) as sim:
        sim.send(*ORDERS)
        sim.crash("after_effect", "save", keep_disk=False)
        assert sim.status("o599") == "processing"
        save.saved.clear()
        sim.run()
        assert by_lane(save.saved) == by_lane(IDS)
