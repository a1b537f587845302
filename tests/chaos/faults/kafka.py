"""Faults of the brokers, of who leads what, of quotas, and of the group's offsets."""

import time
from contextlib import closing, suppress

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

from semel.broker import Broker
from semel.kafka import cluster
from tests.chaos.load import PARTITIONS, TOPIC
from tests.chaos.world import GROUP

#: Where each begins. It is halved until it bites, since a wait grows with the excess, and could last for minutes.
_QUOTAS = {"producer_byte_rate": 32_000, "consumer_byte_rate": 32_000, "request_percentage": 8}


def broker_stopped(world, fault):
    return _restart(world, fault.choose(list(world.brokers.nodes)), Broker.stop)


def broker_killed(world, fault):
    return _restart(world, fault.choose(list(world.brokers.nodes)), Broker.kill)


def group_coordinator_killed(world, fault):
    return _restart(world, world.admin.coordinator(cluster.GROUP, GROUP), Broker.kill)


def transaction_coordinator_killed(world, fault):
    id = f"{GROUP}-orders-{fault.choose(range(world.partitions))}"
    return _restart(world, world.admin.coordinator(cluster.TRANSACTION, id), Broker.kill)


def leaders_moved(world, fault):
    """Of every partition of the source and of semel's topics."""
    return _move(world, fault, lambda topic: not topic.startswith("__"))


def coordinators_moved(world, fault):
    return _move(world, fault, lambda topic: topic.startswith("__"))


def quota_imposed(world, fault):
    name, slowed = fault.choose(list(_QUOTAS)), world.listen("A quota of Kafka .* is slowing")
    struck = any(world.admin.quota(name, _QUOTAS[name] / 2**n) and world.within(1.5, slowed) for n in range(6))
    time.sleep(3 * fault.size)
    world.until(lambda: world.admin.quota(name, None), "the quota to be lifted")
    return struck


def rewound(world, fault):
    """Set a live group's offset back, which only a transaction may do, and see that a worker takes it up."""
    partition = fault.pick % PARTITIONS
    taken_up = world.listen(f"{TOPIC}/{partition} was reset")

    def rewind():
        with world.broker_lock, suppress(KafkaException):  # The broker may still be loading.
            committed = world.kafka.committed(GROUP, TOPIC).get(partition)
            if committed and committed == world.feed.ends[partition]:  # Never forward, which would skip events.
                _commit(world, partition, int(committed * fault.size**0.25))
        time.sleep(0.5)
        return taken_up()

    # While records arrive, the owner's next commit would overwrite the offset before anybody read it.
    with world.feed.locks[partition]:
        return world.within(60, rewind)


def _restart(world, id, end):
    """Among several, it stays down until others lead all that it led. It then catches up, and leads again."""
    admin = world.admin

    def led():
        return {place for place, partition in admin.partitions().items() if partition.leader == id}

    if not (places := led()) or id not in world.brokers.nodes:
        return False
    broker = world.brokers.nodes[id]
    if not world.replicated:
        with world.without_kafka():
            end(broker)
            broker.start()
        return True
    end(broker)
    world.until(lambda: all(each.leader not in (id, -1) for each in admin.partitions().values()), "new leaders")
    broker.start()
    world.until(lambda: all(len(each.in_sync) == 3 for each in admin.partitions().values()), f"broker {id} to catch up")
    admin.elect(places)
    return True


def _move(world, fault, is_meant):
    admin, turn = world.admin, fault.choose([1, 2])
    before = {place: each.leader for place, each in admin.partitions().items() if is_meant(place[0])}
    admin.prefer({place: [(leader - 1 + turn + n) % 3 + 1 for n in range(3)] for place, leader in before.items()})

    def moved():
        admin.elect(before)
        time.sleep(0.4)
        return all(
            each.leader not in (before[place], -1) for place, each in admin.partitions().items() if place in before
        )

    return world.within(10, moved)


def _commit(world, partition, offset):
    producer = Producer(world.kafka.config | {"transactional.id": "rewinder", "transaction.timeout.ms": 10_000})
    producer.init_transactions(10)
    producer.begin_transaction()
    offsets = [TopicPartition(TOPIC, partition, offset)]
    with closing(Consumer(world.kafka.config | {"group.id": GROUP})) as outsider:  # It never joins.
        producer.send_offsets_to_transaction(offsets, outsider.consumer_group_metadata(), 10)
    producer.commit_transaction(10)
