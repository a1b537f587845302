"""Reading under quotas that would take a real broker minutes to show, with a model of one in virtual time."""

import asyncio
from types import SimpleNamespace

import pytest

from semel.core.settings import MIB
from semel.kafka import cluster
from semel.kafka.log import KafkaLog
from semel.kafka.records import Producer, encode
from semel.log import LogError, TopicPartition
from semel.testing.loop import VirtualLoop

WINDOW, END = 10, 20
[(BATCH, _)] = encode([(None, bytes(1000), ())], MIB, Producer(), 0)


class Rationing:
    """Past its quota it answers a fetch with nothing, and reads no more from that connection for a while.

    A request counts even if it is turned away, and bytes only if they are sent. Each partition has `END` batches.
    """

    def __init__(self, requests=float("inf"), size=float("inf")):
        self.limits = requests * WINDOW, size * WINDOW
        self.recent = []

    async def connect(self, *_, **__):
        turn, time, muted_until = asyncio.Lock(), asyncio.get_running_loop().time, 0

        async def send(request):
            nonlocal muted_until
            async with turn:
                await asyncio.sleep(max(muted_until - time(), 0.001))
                answer = self.answer(request, time())
                muted_until = time() + answer.throttle_time_ms / 1000
                return answer

        return SimpleNamespace(send=send, connected=lambda: True, close=lambda: None, _versions={1: (4, 4)})

    def answer(self, request, now):
        [(topic, asked)] = request.topics
        rows = [(n, 0, END, END, [], self.batches(offset, size)) for n, offset, size in asked]
        self.recent = [each for each in self.recent if each[0] > now - WINDOW]
        sent = sum(len(row[-1]) for row in rows)
        used = len(self.recent) + 1, sent + sum(size for _, size in self.recent)
        over = max(have / most - 1 for have, most in zip(used, self.limits, strict=True))
        self.recent.append((now, 0 if over > 0 else sent))
        if over > 0:
            return SimpleNamespace(API_VERSION=4, throttle_time_ms=min(1000, 1 + over * WINDOW * 1000), topics=[])
        return SimpleNamespace(API_VERSION=4, throttle_time_ms=0, topics=[(topic, rows)])

    def batches(self, offset, size):
        return b"".join(at.to_bytes(8) + BATCH[8:] for at in range(offset, END)[: max(1, size // len(BATCH))])


@pytest.fixture
def run(monkeypatch):
    async def leader(*_):
        return "broker", 1

    def run(broker, work):
        async def main():
            async with asyncio.timeout(1800):
                return await work(KafkaLog(cluster.Cluster("broker:1")))

        monkeypatch.setattr(cluster, "create_conn", broker.connect)
        monkeypatch.setattr(cluster.Cluster, "leader", leader)
        with asyncio.Runner(loop_factory=lambda: VirtualLoop(0)) as runner:
            return runner.run(main())

    return run


async def offsets(log, number, size):
    cursor, read = log.cursor(TopicPartition("orders", number), 0, size), []
    while cursor.position < END:
        read += [record.offset for record in await cursor.read()]
    return read


def test_fetches_that_are_turned_away_do_not_use_up_a_request_quota(run):
    async def work(log):
        time, fresh = asyncio.get_running_loop().time, 0
        reading = asyncio.gather(*(offsets(log, number, 1) for number in range(16)))
        switches = log.cursor(TopicPartition("control", 0), END)
        while not reading.done():  # as a worker follows its control topic
            asked = time()
            await switches.read(wait=False)
            fresh += time() - asked < 0.95
            await asyncio.sleep(0.1)
        return reading.result(), fresh, time()

    read, fresh, seconds = run(Rationing(requests=3), work)
    assert read == [list(range(END))] * 16
    assert seconds < 500  # the quota alone makes it 107
    assert fresh > seconds / 2  # so that calls can start


def test_a_fetch_shrinks_to_what_a_byte_quota_allows(run):
    assert run(Rationing(size=300), lambda log: offsets(log, 0, MIB)) == list(range(END))


def test_a_batch_that_no_fetch_can_get_names_the_quota(run):
    with pytest.raises(LogError, match=r"orders/0.*Raise consumer_byte_rate"):
        run(Rationing(size=50), lambda log: offsets(log, 0, MIB))
