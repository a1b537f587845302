"""A worker on brokers that offer less than Apache Kafka 4, or keep old records elsewhere. A proxy plays them."""

import asyncio

import pytest

from semel.core.errors import ConfigError
from semel.core.settings import Settings
from semel.kafka.connection import connect
from semel.log import TopicPartition
from tests.kafka.conftest import shop as direct_shop  # noqa: F401
from tests.kafka.proxy import Proxy, refuse
from tests.support.waiting import async_until

#: The least that semel can use, as far as Kafka 4 still takes it.
OLDEST = {
    **dict.fromkeys(["Heartbeat", "LeaveGroup", "SyncGroup", "DeleteRecords", "InitProducerId"], 0),
    **dict.fromkeys(["FindCoordinator", "DescribeConfigs"], 1),
    **dict.fromkeys(["ListOffsets", "OffsetCommit", "OffsetFetch", "JoinGroup", "CreateTopics"], 2),
    "Produce": 3,
    "Fetch": 4,
    "Metadata": 4,
}


@pytest.fixture
async def proxy(broker):
    async with Proxy.before(broker) as proxy:
        yield proxy


@pytest.fixture
def shop(direct_shop, proxy):  # noqa: F811
    direct_shop.options["broker"] = proxy.address
    direct_shop.create()
    direct_shop.send([1, 2, 1])
    return direct_shop


def offloaded(topic, needs):
    """As Kafka before 3.8: a read from remote storage is cancelled when the fetch's wait is over (KIP-1018)."""

    def change(answer, request):
        for each in answer["topics"]:
            if each["topics"] == topic and request.max_wait_time < needs:
                each["partitions"][0]["message_set"] = b""

    return change


@pytest.mark.parametrize("newest", [{"Metadata": 9}, OLDEST], ids=["no topic ids", "the oldest of each"])
async def test_a_worker_runs_on_older_versions_and_through_an_upgrade_and_back(shop, proxy, newest):
    for id, offered in enumerate([newest, {}, newest], 3):
        proxy.newest = offered
        shop.send([1, id])
        await shop.work_off()
    assert shop.shipped() == [1, 2, 3, 4, 5]
    assert len(shop.outcomes("duplicate")) == 4  # so nothing was read twice


@pytest.mark.parametrize(
    ("newest", "options", "error"),
    [
        ({"Metadata": 3}, {}, r"Metadata in version 4 or 5 or 10 \(it has 0 to 3\), which semel needs for finding"),
        ({"InitProducerId": None, "EndTxn": None}, {}, "InitProducerId, EndTxn, which semel needs for transactions"),
        ({"Heartbeat": 2}, {"instance": "a"}, "instance: .* Heartbeat in version 3"),
    ],
    ids=["Metadata", "transactions", "static membership"],
)
async def test_a_worker_names_what_its_broker_lacks(shop, proxy, newest, options, error):
    proxy.newest = newest
    with pytest.raises(ConfigError, match=error):
        await shop.work_off(**options)
    assert shop.shipped() == []


@pytest.mark.parametrize("how", ["not offered", "left out"])
async def test_a_worker_runs_where_settings_cannot_be_seen_and_says_so(shop, proxy, how, caplog):
    if how == "not offered":
        proxy.newest["DescribeConfigs"] = None
    else:
        proxy.alter["DescribeConfigs"] = lambda answer, _: answer["resources"][0]["config_entries"].clear()
    await shop.work_off()
    assert shop.shipped() == [1, 2]
    assert f'does not say whether the topic "{shop.seen}" has' in caplog.text


@pytest.mark.parametrize("how", ["not offered", "forbidden"])
async def test_a_topic_that_cannot_be_trimmed_is_reported_once(proxy, kafka, name, how, caplog):
    if how == "not offered":
        proxy.newest["DeleteRecords"] = None
    else:
        proxy.alter["DeleteRecords"] = refuse(44)
    place = TopicPartition(kafka.create(name), 0)
    async with connect(Settings(name, proxy.address)) as log:
        for _ in range(2):
            await log.purge({place: 0})
    assert caplog.text.count(f'"{name}" will grow for ever') == 1


@pytest.mark.parametrize("needs", [100, 3000])
async def test_offloaded_events_are_read(shop, proxy, needs):
    proxy.alter["Fetch"] = offloaded(shop.source, needs)
    await shop.work_off()
    assert shop.shipped() == [1, 2]


async def test_offloaded_commands_are_read_by_a_reader_that_does_not_wait(shop, proxy):
    proxy.alter["Fetch"] = offloaded(shop.source, 100)
    async with connect(Settings(shop.name, proxy.address)) as log:
        cursor = log.cursor(TopicPartition(shop.source, 0), 0)
        assert [record.offset for _ in range(2) for record in await cursor.read(wait=False)] == [0, 1, 2]


async def test_records_that_never_come_are_reported(shop, proxy, caplog):
    proxy.alter["Fetch"] = offloaded(shop.source, 10**9)
    async with connect(Settings(shop.name, proxy.address)) as log:
        reading = asyncio.create_task(log.cursor(TopicPartition(shop.source, 0), 0).read())
        await async_until(lambda: proxy.sent["Fetch"].total() > 10)
        del proxy.alter["Fetch"]
        assert len(await reading) == 3
    assert caplog.text.count(f"sends nothing of {shop.source}/0 from offset 0, though it ends at 3") == 1
