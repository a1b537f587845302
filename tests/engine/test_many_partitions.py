"""Where a partition's share of memory is small, a few at a time take a backlog in large batches."""

import asyncio
import json

import pytest

import semel
from semel.engine import worker
from semel.log import TopicPartition
from semel.steps import BatchStep
from tests.engine.rig import changelog, order, run_until, simulate

PARTITIONS, EACH, BUDGET = 24, 700, 16 << 10


class Save(BatchStep):
    def __init__(self, *, outages=0, refuses=None):
        self.outages, self.refuses, self.batches = outages, refuses, []

    async def run_batch(self, events):
        ids = [event.value["id"] for event in events]
        await asyncio.sleep(0.01)
        if self.outages and self.batches:
            self.outages -= 1
            raise semel.Unavailable("away")
        if self.refuses in ids:
            raise semel.Reject("refused")
        self.batches.append(ids)

    def of(self, partition):
        return [id for ids in self.batches for id in ids if id.startswith(f"{partition}-")]


def ids(partition):
    return [f"{partition}-{number}" for number in range(EACH)]


def append(sim, partitions, *, one_lane=True):
    for partition in partitions:
        orders = [order(id, partition if one_lane else id, partition=partition) for id in ids(partition)]
        records = [(None, json.dumps(each).encode(), ()) for each in orders]
        sim._world.wait(sim._world.log.append({TopicPartition("orders", partition): records}))


def started(save, own=None, **options):
    sim = simulate(
        ("save", save, {"concurrency": 1, **(own or {})}), partitions=PARTITIONS, partitioned=True, **options
    )
    sim.run()
    return sim


def backlog(save, **options):
    sim = started(save, **options)
    sim.stop()
    append(sim, range(PARTITIONS))
    return sim


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    monkeypatch.setattr(worker, "_LEAST", BUDGET)
    monkeypatch.setattr(worker, "_MOST", BUDGET)


@pytest.mark.parametrize("outages", [0, 1])
def test_only_sixteen_large_batches_are_in_memory(outages):
    def key(event):
        read.append(event.value["id"])
        ahead.append(len(read) - sum(map(len, save.batches)))
        return read[-1]

    read, ahead = [], []
    with backlog(save := Save(outages=outages), key=key) as sim:
        sim.run()
    assert 16 * EACH <= max(ahead) <= 16 * EACH + outages * 8 * EACH // 4


def test_a_backlog_is_taken_in_large_batches():
    with backlog(save := Save()) as sim:
        sim.run()
    assert sorted(save.batches) == sorted(map(ids, range(PARTITIONS)))


@pytest.mark.parametrize("outages", [1, 4])
def test_an_outage_loses_and_reorders_nothing(outages):
    with backlog(save := Save(outages=outages)) as sim:
        sim.run()
    assert save.outages == 0
    assert [save.of(partition) for partition in range(PARTITIONS)] == list(map(ids, range(PARTITIONS)))


def test_partitions_that_are_stuck_give_up_their_turns():
    def key(event):
        partition, number = map(int, event.value["id"].split("-"))
        if partition < 18 and number == 300:
            raise semel.Unavailable("the look-up is down")
        return event.value["id"]

    with backlog(save := Save(refuses="20-5"), key=key) as sim:
        sim.run(patience="20s")
    expected = [ids(each)[: 300 if each < 18 else 5 if each == 20 else EACH] for each in range(PARTITIONS)]
    assert [save.of(partition) for partition in range(PARTITIONS)] == expected


def test_partitions_that_keep_their_turns_hold_up_no_other():
    def when(event):
        if event.value["partition"] < 16:
            raise semel.Unavailable("the look-up is down")
        return True

    with started(save := Save(), {"when": when}) as sim:
        append(sim, range(16), one_lane=False)
        run_until(sim, lambda: len(changelog(sim)) >= 16 * EACH)
        append(sim, [16])
        assert run_until(sim, lambda: save.of(16) == ids(16), 20) < 2


def test_a_step_with_a_rate_gets_no_more_than_a_budget_from_each():
    with started(save := Save(), {"rate": "200/s"}) as sim:
        append(sim, range(17))
        run_until(sim, lambda: save.of(16), 5)
        assert len(changelog(sim)) < 17 * EACH // 4
