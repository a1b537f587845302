"""A transaction commits whole or not at all, and every call ends."""

import asyncio
import os
import signal

import psutil
import pytest
from aiokafka.protocol.transaction import EndTxnRequest
from aiokafka.record.memory_records import MemoryRecords

from semel.kafka import cluster
from semel.kafka.records import Producer
from semel.kafka.writing import Sender
from semel.log import LATEST, GroupOffset, LogError, TopicPartition
from tests.support.waiting import async_until, until


def records(*values):
    return [(b"key", value, []) for value in values]


def values(kafka, topic):
    return [message.value for message in kafka.read(topic)]


@pytest.fixture
def place(kafka, name):
    return TopicPartition(kafka.create(name), 0)


async def test_records_and_offsets_commit_together(log, kafka, name, place):
    writer = await log.fence(name)
    assert await writer.commit({place: records(b"1", b"2")}, name, {place: 7}) == {place: 2}
    await async_until(lambda: kafka.committed(name, name) == {0: 7})
    await async_until(lambda: values(kafka, name) == [b"1", b"2"])
    assert await log.group_offsets(name, [place]) == {place: GroupOffset(7, ours=True)}


@pytest.mark.parametrize(
    ("config", "refused", "error"),
    [
        ({"max_message_bytes": 1000}, (b"key", bytes(2000), []), "MESSAGE_SIZE_TOO_LARGE"),
        ({"cleanup_policy": "compact"}, (None, b"no key", []), "INVALID_RECORD|error 87"),
    ],
)
async def test_a_failed_send_commits_neither_records_nor_offsets(log, kafka, name, place, config, refused, error):
    picky = TopicPartition(kafka.create(f"{name}-picky", **config), 0)
    writer = await log.fence(name)
    with pytest.raises(LogError, match=error):
        await writer.commit({place: records(b"lost"), picky: [refused]}, name, {place: 7})
    assert kafka.bounds(name) == (0, 1)  # The other send did arrive.
    with pytest.raises(LogError, match="did not end"):
        await writer.commit({}, name, {place: 8})

    await (await log.fence(name)).commit({place: records(b"next")}, name, {})
    assert await async_until(lambda: values(kafka, name)) == [b"next"]
    assert kafka.committed(name, name) == {}


@pytest.mark.parametrize("writes", ["records", "offsets"])
async def test_a_fenced_writer_commits_nothing(log, kafka, name, place, writes):
    old = await log.fence(name)
    await old.commit({place: records(b"old")}, name, {place: 1})
    new = await log.fence(name)
    with pytest.raises(LogError, match="another worker took over"):
        await old.commit({place: records(b"stale")} if writes == "records" else {}, name, {place: 2})
    await new.commit({place: records(b"new")}, name, {})
    await async_until(lambda: values(kafka, name) == [b"old", b"new"])
    assert kafka.committed(name, name) == {0: 1}


async def test_a_writer_fenced_just_before_its_commit_leaves_nothing(log, kafka, name, place, monkeypatch):
    writer, send = await log.fence(name), log.cluster.send

    async def fence_first(address, request, channel=None):
        if isinstance(request, EndTxnRequest):
            await log.fence(name)
        return await send(address, request, channel)

    monkeypatch.setattr(log.cluster, "send", fence_first)
    with pytest.raises(LogError, match="another worker took over"):
        await writer.commit({place: records(b"stale")}, name, {place: 1})
    await async_until(lambda: kafka.bounds(name) == (0, 2), what="the abort marker")
    assert (values(kafka, name), kafka.committed(name, name)) == ([], {})


async def test_a_commit_with_no_answer_ends_and_the_log_decides(log, broker, kafka, name, place, monkeypatch):
    writer, send, persist, ends = await log.fence(name), log.cluster.send, log.cluster.persist, []

    def hurry_the_end(ask, *, unless_unanswered=False):
        if unless_unanswered:
            patch.setattr(cluster, "DEADLINE", 1)
        return persist(ask, unless_unanswered=unless_unanswered)

    async def freeze_first(address, request, channel=None):
        if isinstance(request, EndTxnRequest):
            ends.append(request)
            os.kill(broker.pid, signal.SIGSTOP)
            until(lambda: psutil.Process(broker.pid).status() == psutil.STATUS_STOPPED)
        return await send(address, request, channel)

    with monkeypatch.context() as patch:
        patch.setattr(log.cluster, "send", freeze_first)
        patch.setattr(log.cluster, "persist", hurry_the_end)
        try:
            with pytest.raises(LogError, match="did not answer"):
                await asyncio.wait_for(writer.commit({place: records(b"unknown")}, name, {place: 1}), 30)
        finally:
            os.kill(broker.pid, signal.SIGCONT)
    assert len(ends) == 1
    with pytest.raises(LogError, match="did not end"):
        await writer.commit({place: records(b"later")}, name, {})

    await (await log.fence(name)).commit({place: records(b"next")}, name, {})
    found = await async_until(lambda: b"next" in (read := values(kafka, name)) and read)
    assert (found, kafka.committed(name, name)) in [([b"unknown", b"next"], {0: 1}), ([b"next"], {})]


async def test_a_send_whose_answer_is_lost_is_written_once(log, kafka, name, place, monkeypatch):
    writer, send, lost = await log.fence(name), log.cluster.send, []

    async def lose_one(address, request, channel=None):
        response = await send(address, request, channel)
        if request.API_KEY == 0 and not lost:
            lost.append(response)
            raise cluster.Passing("no answer")
        return response

    monkeypatch.setattr(log.cluster, "send", lose_one)
    assert await writer.commit({place: records(b"once")}, name, {}) == {place: 1}
    assert lost
    assert await async_until(lambda: values(kafka, name)) == [b"once"]


async def test_a_transaction_of_many_batches_stays_under_the_topics_limit_and_in_order(log, kafka, name):
    place = TopicPartition(kafka.create(name, max_message_bytes=20_000), 0)
    await log.config(name)
    sent = [b"%500d" % number for number in range(1000)]
    assert await (await log.fence(name)).commit({place: records(*sent)}, name, {}) == {place: 1000}
    assert await async_until(lambda: values(kafka, name)) == sent


def test_sequence_numbers_wrap_to_zero():
    place, sender = TopicPartition("topic", 0), Sender(None, {"topic": 1}, "id", Producer(1, 0))
    sender._sequences[place] = 2**31 - 2
    batches = [batch for count in (3, 1) for batch, _ in sender.encode({place: records(*[b""] * count)})[place]]
    assert [MemoryRecords(batch).next_batch().base_sequence for batch in batches] == [2**31 - 2, 2**31 - 1, 0, 1]


async def test_the_broker_accepts_a_wrapped_sequence(log, kafka, name, place):
    writer = await log.fence(name)
    writer._sender._sequences[place] = 2**31 - 2  # A broker takes any number from a producer that is new to it.
    await writer.commit({place: records(b"1", b"2", b"3")}, name, {})
    await writer.commit({place: records(b"4")}, name, {})
    await async_until(lambda: values(kafka, name) == [b"1", b"2", b"3", b"4"])


async def test_a_cursor_passes_the_marker_at_the_end(log, name, place):
    await (await log.fence(name)).commit({place: records(b"1")}, name, {})
    await async_until(lambda: _ends_at(log, place, 2))
    cursor = log.cursor(place, 1)
    assert (await cursor.read(), cursor.position) == ([], 2)


async def _ends_at(log, place, offset):
    return await log.offsets([place], LATEST) == {place: offset}
