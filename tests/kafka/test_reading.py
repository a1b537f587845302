"""Whatever other producers write can be read, and nothing that they aborted."""

import asyncio
import random

import pytest
from aiokafka.record._crc32c import crc as crc32c
from aiokafka.record.memory_records import MemoryRecords
from confluent_kafka import Producer

from semel.kafka import records
from semel.kafka.writing import Sender
from semel.log import EARLIEST, LATEST, OutOfRange, TopicPartition, partition_for, read_until
from tests.kafka.compaction import leave_empty_control_batch
from tests.support.waiting import async_until, until


async def read(log, topic, offset=0, **options):
    place = TopicPartition(topic, 0)
    end = (await log.offsets([place], LATEST))[place]
    async with asyncio.timeout(30):
        return [record async for batch in read_until(log.cursor(place, offset, **options), end) for record in batch]


def odd_headers(log, topic):
    """Write a batch with a header name that is not UTF-8, between two others. No client library will."""
    [(batch, count)] = records.encode([(b"k", b'{"id": 2}', [("a??", b"v")])], 1000, records.Producer(), 0)
    batch = batch.replace(b"a??", b"a\xff\xfe")
    batch = batch[:17] + crc32c(batch[21:]).to_bytes(4) + batch[21:]
    return Sender(log.cluster, {}).send({TopicPartition(topic, 0): [(batch, count)]})


@pytest.mark.parametrize(("codec", "number"), [("gzip", 1), ("snappy", 2), ("lz4", 3), ("zstd", 4)])
@pytest.mark.parametrize("by", ["producer", "broker"])  # They frame snappy and lz4 differently.
async def test_compressed_records_are_read(log, broker, kafka, name, codec, number, by):
    kafka.create(name, compression_type=codec if by == "broker" else "producer")
    sent = [b"%100d" % index for index in range(3000)]
    kafka.produce(name, sent, compression_type=codec if by == "producer" else "none", linger_ms=100)
    [segment] = (broker.directory / "data" / f"{name}-0").glob("*.log")
    assert MemoryRecords(segment.read_bytes()).next_batch().compression_type == number
    assert [record.value for record in await read(log, name)] == sent
    assert [record.value for record in await read(log, name, 1234, size=100)] == sent[1234:]


@pytest.mark.parametrize("size", [1, 2**20])
async def test_aborted_and_open_transactions_are_hidden_from_every_offset(log, kafka, name, size):
    kafka.create(name)
    chance, committed, writing = random.Random(1), set(), {}
    producers = [Producer(kafka.config | {"transactional.id": f"{name}-{n}", "linger.ms": 0}) for n in range(3)]
    for producer in producers:
        producer.list_topics(name)
        producer.init_transactions()

    def end(producer, commit):
        (producer.commit_transaction if commit else producer.abort_transaction)()
        values = writing.pop(producer)
        committed.update(values if commit else ())

    def write(producer, value):
        if producer not in writing:
            producer.begin_transaction()
        writing.setdefault(producer, []).append(value)
        producer.produce(name, value)
        producer.flush()

    for index in range(24):
        write(producer := chance.choice(producers), b"%d" % index)
        if chance.random() < 0.5:
            end(producer, commit=chance.random() < 0.5)
    for producer in list(writing):
        end(producer, commit=True)
    write(producers[0], b"open")

    until(lambda: {message.value for message in kafka.read(name)} == committed)
    expected = [(message.offset, message.value) for message in kafka.read(name)]
    assert 0 < len(expected) < 24
    for offset in range(expected[-1][0] + 1):
        found = [(record.offset, record.value) for record in await read(log, name, offset, size=size)]
        assert found == [pair for pair in expected if pair[0] >= offset]


async def test_a_record_larger_than_the_fetch_is_read_whole(log, kafka, name):
    kafka.create(name, max_message_bytes=30 * 2**20)
    sent = [b"before", bytes(20 * 2**20), b"after"]
    kafka.produce(name, sent)
    assert [len(record.value) for record in await read(log, name, size=1000)] == list(map(len, sent))


async def test_a_large_record_reaches_a_waiting_cursor_beside_a_busy_one(log, kafka, name):
    kafka.create(name, 2)
    cursors = [log.cursor(TopicPartition(name, number), 0, size=100) for number in (0, 1)]
    waiting = [asyncio.create_task(cursor.read()) for cursor in cursors]
    await async_until(lambda: log._fetcher._polls)
    kafka.produce(name, [b"small", bytes(500_000)], partition=lambda index, _: index)
    found = await asyncio.wait_for(asyncio.gather(*waiting), 30)
    assert [len(record.value) for [record] in found] == [5, 500_000]


async def test_two_cursors_wait_on_one_partition(log, kafka, name):
    kafka.create(name)
    waiting = [asyncio.create_task(log.cursor(TopicPartition(name, 0), 0).read()) for _ in range(2)]
    await async_until(lambda: log._fetcher._polls)
    kafka.produce(name, [b"1"])
    assert [record.value for [record] in await asyncio.wait_for(asyncio.gather(*waiting), 30)] == [b"1", b"1"]


async def test_an_offset_outside_the_log_is_refused_and_not_reset(log, kafka, name):
    place = TopicPartition(kafka.create(name), 0)
    kafka.produce(name, range(5))
    kafka.delete_records(name, 0, 3)
    assert await log.offsets([place], EARLIEST) == {place: 3}
    for offset in (2, 6):
        with pytest.raises(OutOfRange):
            await log.cursor(place, offset).read()


async def test_a_time_finds_its_first_offset_or_the_end(log, kafka, name):
    place = TopicPartition(kafka.create(name, retention_ms=-1), 0)
    kafka.produce(name, range(3), timestamp=lambda index, _: 1000 * (index + 1))
    assert [(await log.offsets([place], at))[place] for at in (0, 1500, 9000)] == [0, 1, 3]


async def test_keys_go_where_kafkas_own_producer_puts_them(log, kafka, name):
    kafka.create(name, 3)
    kafka.produce(name, range(50), key=lambda index, _: "é" * index, partitioner="murmur2")
    messages = kafka.read(name)
    assert [partition_for(message.key, 3) for message in messages] == [message.partition for message in messages]


async def test_odd_records_stop_neither_the_router_nor_the_pipeline(shop, log):
    shop.create(max_message_bytes=8 * 2**20)
    shop.send([1], compression_type="zstd", transactional_id=shop.name)
    await odd_headers(log, shop.source)
    shop.kafka.produce(shop.source, [None], key="tombstone")
    shop.kafka.produce(shop.source, [{"id": 3, "padding": "x" * 900_000}, {"id": -1, "padding": "x" * 6_000_000}])
    shop.send([4], headers={"empty": None})
    assert [record.headers for record in await read(log, shop.source)][1] == [("a\ufffd\ufffd", b"v")]
    await shop.work_off()
    assert shop.shipped() == [1, 2, 3, 4]
    audited = {record["source"]["offset"] for record in shop.kafka.json(shop.audit)}
    assert audited == {message.offset for message in await read(log, shop.source)}


async def test_a_compacted_source_is_read_by_a_pipeline_and_a_plain_agent(shop, broker):
    shop.create(cleanup_policy="compact")
    shop.send([1], key="first")
    leave_empty_control_batch(broker, shop.kafka, shop.source, b"filler", b'{"id": 2}')
    shop.send([3], key="last")
    async with shop.running(plain=True, partitions=1):
        await async_until(lambda: 3 in shop.shipped() and 3 in dict(shop.lines("counted")))
    assert shop.shipped() == [1, 2, 3]
    assert set(dict(shop.lines("counted"))) == {1, 2, 3}
