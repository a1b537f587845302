"""The console's copy of the `open` changelogs."""

import random

import pytest

from semel.log import TopicPartition
from semel.log.following import Following
from semel.operations.ledgers import read_latest
from semel.testing.log import MemoryLog

PLACE = TopicPartition("open", 0)


class Topic:
    def __init__(self, budget=1 << 20):
        self.now, self.starts = 1e9, []
        self.log = MemoryLog(lambda: self.now)
        self.following, cursor = Following(self.log, budget, lambda: self.now), self.log.cursor
        self.log.cursor = lambda place, offset, *size: self.starts.append(offset) or cursor(place, offset, *size)

    def write(self, **values):
        self.log.write({PLACE: [(key.encode(), value, ()) for key, value in values.items()]})

    async def read(self):
        await self.following.catch_up(PLACE.topic)
        latest = {each.key.decode(): each.value async for some in read_latest(self.following, PLACE) for each in some}
        return {key: value for key, value in latest.items() if value is not None}


@pytest.mark.parametrize("budget", [2000, 1 << 20])
async def test_it_gives_what_the_topic_has_within_its_budget_or_past_it(budget):
    topic, chance, truth = Topic(budget), random.Random(1), {}
    await topic.log.create(PLACE.topic, 1, None, {})
    for number in range(200):
        change = {chance.choice("abcdefghij"): chance.choice([None, b"%d" % number])}
        topic.write(**change)
        truth |= change
        topic.now += 20
        assert await topic.read() == {key: value for key, value in truth.items() if value is not None}
        assert len(await topic.following.latest(PLACE) or ()) <= budget // 300
    assert (topic.starts.count(0) == 1) == (budget > 2000)


async def test_a_copy_that_may_have_missed_a_tombstone_is_read_again():
    topic = Topic()
    await topic.log.create(PLACE.topic, 1, None, {})
    topic.write(a=b"1")
    await topic.read()
    topic.now += 3600
    await topic.read()
    assert topic.starts == [0, 0]


async def test_a_copy_does_not_outlive_the_start_of_its_topic():
    topic = Topic()
    await topic.log.create(PLACE.topic, 1, None, {})
    topic.write(a=b"1")
    assert await topic.read() == {"a": b"1"}
    topic.write(a=None, b=b"2")
    await topic.log.purge({PLACE: 2})
    assert await topic.read() == {"b": b"2"}
