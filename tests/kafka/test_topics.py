"""Topics change under an app: semel follows where that is safe, and stops where it is not."""

import pytest
from confluent_kafka.admin import NewPartitions

from semel import ConfigError, SemelError
from semel.engine import runner
from tests.support.waiting import async_until, until


@pytest.fixture(autouse=True)
def quick_chores(monkeypatch):
    monkeypatch.setattr(runner, "_CHORES", 0.2)


def widen(kafka, topic, partitions):
    kafka.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result(60)
    until(lambda: kafka.topics()[topic] == partitions)


def make_anew(kafka, topic):
    kept = ("cleanup.policy", "retention.ms", "max.message.bytes")
    config = {setting: value for setting, value in kafka.settings(topic).items() if setting in kept}
    kafka.delete(topic)
    kafka.create(topic, **config)


@pytest.fixture
async def used(shop):
    shop.create()
    shop.send([1, 2, 3])
    await shop.work_off()
    assert shop.shipped() == [1, 2, 3]


@pytest.mark.parametrize("ids", [[4], [4, 5, 1, 6, 7]], ids=["shorter", "longer"])
async def test_a_source_made_anew_is_read_from_its_start(shop, used, ids):
    make_anew(shop.kafka, shop.source)
    shop.send(ids)
    await shop.work_off()
    assert shop.shipped() == sorted({1, 2, 3, *ids})


async def test_a_source_made_anew_under_a_worker_is_read_from_its_start(shop, used):
    async with shop.running():
        shop.send([4])
        await async_until(lambda: 4 in shop.shipped())
        make_anew(shop.kafka, shop.source)
        shop.send([5, 6, 7, 8, 1, 9])
        await async_until(lambda: len(shop.shipped()) >= 9)
    assert shop.shipped() == list(range(1, 10))


async def test_a_lane_topic_made_anew_is_reported(shop, used):
    shop.kafka.delete(shop.lanes)
    with pytest.raises(SemelError, match=shop.lanes):
        await shop.work_off()


@pytest.mark.parametrize("changelog", ["seen", "open"])
async def test_half_a_ledger_is_refused(shop, used, changelog):
    topic = getattr(shop, changelog)
    shop.kafka.delete(topic)
    shop.send([1])
    with pytest.raises(SemelError, match=topic):
        await shop.work_off()
    assert shop.shipped() == [1, 2, 3]


async def test_a_changelog_made_anew_stops_a_running_worker(shop, used):
    async with shop.running() as app:
        shop.send([4])
        await async_until(lambda: 4 in shop.shipped())
        make_anew(shop.kafka, shop.seen)
        assert shop.seen in str(await async_until(lambda: app.crash_reason))


async def test_partitions_added_to_a_source_are_read(shop, used):
    async with shop.running():
        shop.send([4])
        await async_until(lambda: 4 in shop.shipped())
        widen(shop.kafka, shop.source, 3)
        shop.send([1, 2, 5, 6], partition=lambda index, _: 1 + index % 2)
        await async_until(lambda: {5, 6} <= set(shop.shipped()))
    assert shop.shipped() == [1, 2, 3, 4, 5, 6]


async def test_partitions_added_to_a_partitioned_source_are_refused(shop):
    shop.create()
    await shop.work_off(partitioned=True)
    widen(shop.kafka, shop.source, 2)
    with pytest.raises(ConfigError, match="looked up in the wrong place"):
        await shop.work_off(partitioned=True)


async def test_the_lane_topic_is_purged_of_what_is_committed(shop, used):
    async with shop.running():
        await async_until(lambda: shop.kafka.bounds(shop.lanes) == (3, 3))


async def test_an_outside_reset_of_the_lane_topic_loses_nothing(shop, monkeypatch):
    monkeypatch.setattr(runner, "_CHORES", 600)  # No purge, because a routed record is needed as a model.
    shop.create()
    shop.send([1, 2, 3, 4])
    await shop.work_off()
    # As another partition's owner would have routed it, while this one had no owner.
    shop.kafka.produce(shop.lanes, [{"id": 5}], key=shop.kafka.read(shop.lanes)[-1].key)
    shop.kafka.reset(shop.name, shop.lanes, shop.kafka.bounds(shop.lanes)[1])
    await shop.work_off()
    assert shop.shipped() == [1, 2, 3, 4, 5]


async def test_an_outside_reset_of_the_source_is_followed(shop, used):
    shop.kafka.reset(shop.name, shop.source, 0)
    await shop.work_off()
    assert (shop.shipped(), len(shop.outcomes("duplicate"))) == ([1, 2, 3], 3)


async def test_records_deleted_before_they_were_read_are_reported(shop, used):
    shop.send([4, 5, 6])
    shop.kafka.delete_records(shop.source, 0, 5)
    with pytest.raises(SemelError, match=shop.source):
        await shop.work_off()
    assert shop.shipped() == [1, 2, 3]


@pytest.mark.parametrize(
    ("suffix", "config", "setting"),
    [
        ("orders-seen-changelog", {"cleanup_policy": "delete"}, "cleanup.policy=compact"),
        ("orders-open-changelog", {"cleanup_policy": "compact,delete"}, "cleanup.policy=compact"),
        ("orders-open-changelog", {"cleanup_policy": "compact", "max_message_bytes": 1000}, "max.message.bytes="),
        ("orders-lanes", {"retention_ms": 60_000}, "retention.ms=-1"),
        ("orders-lanes", {"retention_ms": -1, "retention_bytes": 1000}, "retention.bytes=-1"),
        ("control", {"retention_ms": 60_000}, "retention.ms=-1"),
    ],
)
async def test_a_setting_that_would_lose_state_is_refused(shop, suffix, config, setting):
    shop.create()
    topic = shop.kafka.create(f"{shop.name}-{suffix}", **{"max_message_bytes": 8 * 2**20} | config)
    with pytest.raises(ConfigError, match=f"{topic}.*Set {setting}"):
        await shop.work_off()


@pytest.mark.parametrize(
    ("options", "error"), [({"replicas": 3}, "replicas: .*Lower"), ({"create_topics": False}, "does not exist")]
)
async def test_a_topic_that_cannot_be_made_is_named(shop, options, error):
    shop.create()
    with pytest.raises(ConfigError, match=error):
        await shop.work_off(**options)
