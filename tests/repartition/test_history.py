"""Repairs and searches keep a lane in the order in which it ran, through repartitions and whatever its timestamps."""

import random
from collections import Counter
from datetime import timedelta

import pytest

import semel
from semel.log.partitioners import PARTITIONERS
from tests.operations.simulated import show
from tests.repartition.yard import Yard, order

LANES = [f"lane{n}" for n in range(8)]


def repeatable(**options):
    """With no step that must not repeat, a rerun reads the audit from its window alone."""
    app = semel.App("shop", broker="127.0.0.1:1", partitions=options.pop("partitions", 3))
    orders = app.pipeline("orders", **{"topic": "orders", "key": "id", "order_by": "lane", "remember": "1d"} | options)
    for step in "save", "charge", "remind", "email":
        orders.idempotent(step)(print)
    return app


def by_lane(ids):
    return {lane: [id for id in ids if id.startswith(lane)] for lane in LANES}


class Producer:
    """Each event has an earlier timestamp than the one before it."""

    def __init__(self, yard, partition=lambda: None):
        self._yard, self._partition, self._sent = yard, partition, 0

    def send(self, held=()):
        yard, self._sent = self._yard, self._sent + 1
        for lane in LANES:
            if lane in held:
                yard.trouble["charge", f"{lane}-{self._sent}"] = semel.Hold("look")
            event = order(f"{lane}-{self._sent}", lane)
            yard.publish(event, partition=self._partition(), at=yard._world.loop.now() - 1000 * self._sent)
        yard.run()


def release(yard):
    for _, id in [*yard.trouble]:
        del yard.trouble["charge", id]
        yard.release(id)
    yard.run()


def assert_reruns_as_it_ran(yard, events):
    ran = by_lane(yard.saved)
    assert {len(ids) for ids in ran.values()} == {events}
    yard.saved.clear()
    yard.rerun("save")
    release(yard)
    assert by_lane(yard.saved) == ran


@pytest.mark.parametrize("still_open", [False, True])
@pytest.mark.parametrize("counts", [[5], [2], [7, 4, 9]], ids=str)
def test_a_rerun_of_lanes_that_span_source_partitions(counts, still_open):
    chance = random.Random(1)
    with Yard(partitions=3) as yard:
        producer = Producer(yard, lambda: chance.randrange(3))
        for count in counts:
            producer.send()
            producer.send(held=LANES[::2])
            yard.repartition(count)
            release(yard)
        producer.send(held=LANES[::3] if still_open else ())
        assert_reruns_as_it_ran(yard, 2 * len(counts) + 1)


def test_a_rerun_of_events_that_are_open_since_before_the_repartition():
    chance = random.Random(2)
    with Yard(partitions=3) as yard:
        producer = Producer(yard, lambda: chance.randrange(3))
        producer.send()
        producer.send()
        producer.send(held=LANES)
        yard.repartition(5)
        yard.run()
        assert_reruns_as_it_ran(yard, 3)


@pytest.mark.parametrize("routed_afterwards", [False, True])
def test_a_rerun_of_lanes_that_moved_as_their_source_grew(routed_afterwards):
    with Yard(partitions=2, partitioned=True, partitioner=PARTITIONERS["crc32"]) as yard:
        producer = Producer(yard)
        producer.send()
        producer.send(held=LANES[::2])
        yard.stop()
        yard.log.grow("orders", 5)
        yard._pipelines["orders"].partitioned = not routed_afterwards
        yard.repartition(5, partitioner=None if routed_afterwards else "crc32")
        release(yard)
        producer.send()
        assert_reruns_as_it_ran(yard, 3)


@pytest.mark.parametrize("replayed", [False, True])
@pytest.mark.parametrize("first", [0, 1, 2])
def test_a_rerun_whose_window_starts_before_between_or_after_repartitions(first, replayed):
    """A replay in the window has the audit read a second time, from its start."""
    chance, starts = random.Random(3), []
    with Yard(repeatable()) as yard:
        producer = Producer(yard, lambda: chance.randrange(3))
        for count in 5, 2, None:
            yard.advance("6m")
            starts.append(yard.now - timedelta(seconds=1))
            producer.send()
            producer.send()
            if count:
                yard.repartition(count)
        if replayed:
            yard.replay("earliest")
            yard.run()
        ran = by_lane(yard.saved)
        yard.saved.clear()
        yard.rerun("save", since=starts[first])
        yard.run()
        assert by_lane(yard.saved) == {lane: ids[2 * first :] for lane, ids in ran.items()}


def test_lanes_that_were_redefined_since_are_not_ordered_by_unrelated_offsets():
    with Yard(repeatable(partitioned=True)) as yard:
        yard.publish(*(order(f"filler{n}", "a", customer="other") for n in range(10)), partition=0)
        for partition, id in enumerate(["first", "second"]):
            yard.publish(order(id, "ab"[partition], customer="ada"), partition=partition)
            yard.advance("10s")
        yard.stop()
        yard._pipelines["orders"].partitioned = False
        yard.repartition(5)
        yard.deploy(repeatable(partitions=5, order_by="customer", key_version=2))
        yard.run()
        yard.saved.clear()
        yard.rerun("save", where="customer == 'ada'")
        yard.run()
        assert yard.saved == ["first", "second"]


@pytest.mark.parametrize("shown", [1, 3, 5])
def test_an_event_is_shown_between_its_neighbours_from_either_side_of_a_repartition(shown):
    with Yard(partitions=3) as yard:
        producer = Producer(yard)
        for count in None, 5, None, 3, None:
            producer.send()
            yard.advance("1s")
            if count:
                yard.repartition(count)
        for lane in LANES:
            story = yard.wait(show(yard.log, yard._settings, yard._pipelines["orders"], (f"{lane}-{shown}",)))
            assert [member.key[0] for member in story.lane.members] == [f"{lane}-{n}" for n in range(1, 6)]


def test_a_bounded_replay_does_not_count_live_events_of_partitions_that_share_one_of_the_audit():
    with Yard(partitions=2) as yard:
        yard.repartition(16)
        yard.route_only(*(order(f"{lane}-1", lane) for lane in LANES))
        yard.replay("earliest", where="id")
        yard.run()
        outcome = yard.replay_outcome()
        assert sorted(yard.saved) == [f"{lane}-1" for lane in LANES]
        assert (+Counter(outcome.verdicts), outcome.calls["save"]) == ({"duplicate": len(LANES)}, 0)
