"""Three real brokers, of which one is killed."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from confluent_kafka import Producer

from semel.broker.ports import HOST
from semel.core.settings import Settings
from semel.kafka.cluster import GROUP, TRANSACTION
from semel.kafka.connection import connect
from tests.faults.rig import Rig, once
from tests.kafka.shop import Shop
from tests.support.brokers import Brokers
from tests.support.kafka import BROKER_SETTINGS, Kafka
from tests.support.waiting import until


@pytest.fixture
def brokers(tmp_path, monkeypatch):
    monkeypatch.setenv("_JAVA_OPTIONS", "-Xmx256m")
    with Brokers(tmp_path, 3, BROKER_SETTINGS | {"min.insync.replicas": 1}) as cluster:  # Kafka's default
        yield {(HOST, broker.port): broker for broker in cluster.nodes.values()}


def load(kafka, topic, stop, done):
    """Send each event twice, to two partitions, until `stop` is set. It keeps 30 ahead of `done()`.

    Returns the ids.
    """
    failures = []
    config = {"enable.idempotence": True, "on_delivery": lambda error, _: error and failures.append(error)}
    producer = Producer(kafka.config | config)
    for id in itertools.count():
        for copy in range(2):
            producer.produce(topic, f'{{"id": {id}}}', partition=(id + copy) % 3)
        while id > done() + 30 and not stop.wait(0.02):
            pass
        if stop.is_set():
            assert (producer.flush(60), failures) == (0, [])
            return range(id + 1)
    raise AssertionError


@pytest.mark.long
async def test_killing_one_of_three_brokers_under_load_loses_and_doubles_nothing(brokers, tmp_path):
    kafka, stop = Kafka(",".join(broker.address for broker in brokers.values())), threading.Event()
    with Rig(kafka, tmp_path) as rig, ThreadPoolExecutor(1) as pool, ExitStack() as exits:
        exits.callback(stop.set)
        rig.until(lambda: len(kafka.admin.list_topics(timeout=60).brokers) == 3)
        source, copies = (kafka.create(f"{rig.name}-{name}", 3, replicas=3) for name in ("in", "out"))
        rig.pipeline("mail", rig.unsafe("mail"), {"name": "copy", "type": "emit", "topic": copies}, topic=source)
        worker = rig.start()
        rig.until_owned()
        for name, topic in kafka.admin.list_topics(timeout=60).topics.items():
            assert {len(partition.replicas) for partition in topic.partitions.values()} == {3}, name
        assert kafka.settings(rig.changelog("mail"))["min.insync.replicas"] == "2"

        sending = pool.submit(load, kafka, source, stop, lambda: len(rig.sink.applied))
        rig.until(lambda: len(rig.effects("mail")) > 30)
        # The victim coordinates the group, leads a third of all partitions, and coordinates some transactions.
        async with connect(Settings(rig.name, kafka.address)) as log:
            victim = await log.cluster.coordinator(GROUP, rig.name)
            coordinators = [await log.cluster.coordinator(TRANSACTION, f"{rig.name}-mail-{n}") for n in range(3)]
            assert victim in coordinators
            brokers[victim].kill()
            before = len(rig.effects("mail"))
            rig.until(lambda: len(rig.effects("mail")) > before + 100, "the worker to go on")
            stop.set()
            ids = sending.result()

        rig.until_audited("completed", mail=len(ids))
        rig.until_audited("duplicate", mail=len(ids))
        rig.stop(worker)
        assert rig.effects("mail") == once(ids)
        assert sorted(event["id"] for event in kafka.json(copies)) == list(ids)
        assert rig.outcomes("mail").keys() == {"completed", "duplicate"}


@pytest.mark.long
@pytest.mark.parametrize(("replicas", "up"), [(None, 3), (None, 2), (3, 2)])
def test_topics_are_not_left_short_by_a_broker_that_is_down(brokers, name, tmp_path, workers, replicas, up):
    victim, *others = brokers.values()
    shop = Shop(kafka := Kafka(",".join(broker.address for broker in others)), name, tmp_path, workers)
    until(lambda: len(kafka.admin.list_topics(timeout=60).brokers) == 3)
    shop.create(3, replicas=3)
    shop.send([1], transactional_id=name)  # Kafka makes its own two topics when they are first needed.
    until(lambda: shop.owners() == [] and "__consumer_offsets" in kafka.topics())
    before = kafka.topics()
    kafka.reconnect()  # librdkafka can abort when it loses a coordinator that its admin client has asked.
    if up == 2:
        victim.kill()
    until(lambda: len(kafka.admin.list_topics(timeout=60).brokers) == up)

    shop.spawn(plain=True, partitions=3, replicas=replicas)
    shop.wait_for([1])
    until(lambda: shop.lines("counted"))
    made = {name: topic for name, topic in kafka.admin.list_topics(timeout=60).topics.items() if name not in before}
    assert made.keys() >= {shop.seen, shop.lanes, shop.audit, f"{name}-counts-changelog"}
    for topic, found in made.items():
        assert {frozenset(each.replicas) for each in found.partitions.values()} == {frozenset({1, 2, 3})}, topic
        assert kafka.settings(topic)["min.insync.replicas"] == "2", topic
    assert kafka.settings(f"{name}-counts-changelog")["cleanup.policy"] == "compact"
