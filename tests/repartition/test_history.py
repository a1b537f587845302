"""A repair keeps the order in which a lane ran, through repartitions. Producers' clocks do not tell that order."""

import random

import pytest

import semel
from semel.log.partitioners import PARTITIONERS
from tests.repartition.yard import Yard, order

LANES = [f"lane{n}" for n in range(8)]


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
