"""The independent client tells the truth about Kafka."""

import pytest
from confluent_kafka import Consumer, Producer

from tests.support.waiting import until


def test_records_come_back_as_they_were_produced(kafka, name):
    assert kafka.read(name) == []
    kafka.create(name, 3, retention_ms=-1)
    values = [{"id": 1}, b"\xff", None, "text"]
    kafka.produce(name, values, partition=lambda index, _: index % 2, key="k", headers={"h": b"1"}, timestamp=7)
    messages = kafka.read(name)
    assert [(message.partition, message.offset, message.value) for message in messages] == [
        (0, 0, b'{"id": 1}'),
        (0, 1, None),
        (1, 0, b"\xff"),
        (1, 1, b"text"),
    ]
    assert {(message.key, message.headers["h"], message.timestamp) for message in messages} == {(b"k", b"1", 7)}


def test_a_record_that_the_broker_refuses_fails_the_test(kafka, name):
    kafka.create(name)
    kafka.alter(name, max_message_bytes=1000, min_cleanable_dirty_ratio=0)
    with pytest.raises(AssertionError, match="too large"):
        until(lambda: kafka.produce(name, [b"x" * 2000]), what="a refusal")


def test_aborted_and_open_transactions_are_not_read(kafka, name):
    kafka.create(name)
    producer = Producer(kafka.config | {"transactional.id": name})
    producer.init_transactions()

    def begin(value):
        producer.begin_transaction()
        producer.produce(name, value)
        producer.flush()

    begin(b"1")
    producer.abort_transaction()
    kafka.produce(name, [2], transactional_id=f"{name}-other", compression_type="zstd")
    begin(b"3")
    assert until(lambda: kafka.json(name)) == [2]
    producer.commit_transaction()
    until(lambda: kafka.json(name) == [2, 3])


def test_offsets_are_reset_and_records_and_topics_deleted(kafka, name):
    kafka.create(name, 2)
    kafka.produce(name, range(5), partition=0)
    assert kafka.committed(name, name) == {}
    kafka.reset(name, name, {0: 4})
    assert kafka.committed(name, name) == {0: 4}
    kafka.delete_records(name, 0, 3)
    assert (kafka.bounds(name, 0), kafka.json(name)) == ((3, 5), [3, 4])
    kafka.delete_records(name, 0, 5)
    assert kafka.json(name) == []
    kafka.delete(name)
    kafka.create(name)
    kafka.produce(name, ["9"])
    assert (kafka.bounds(name, 0), kafka.json(name)) == ((0, 1), [9])


def test_members_join_and_leave(kafka, name):
    kafka.create(name)
    assert kafka.members(name) == []
    consumer = Consumer(kafka.config | {"group.id": name, "client.id": "reader"})
    consumer.subscribe([name])
    [member] = until(lambda: consumer.poll(0) or kafka.members(name))
    assert member.client_id == "reader"
    until(lambda: consumer.poll(0) or consumer.assignment())
    consumer.close()
    until(lambda: not kafka.members(name))
