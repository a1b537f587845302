"""The faults. A seed fixes their kinds, order, targets and sizes; where each one lands is up to the machine."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import KafkaException, Producer, TopicPartition

from tests.chaos.load import PARTITIONS, TOPIC
from tests.chaos.world import WORKERS


class Fault(NamedTuple):
    cause: Callable
    target: str  # Faults with one target take turns. The others overlap.
    pick: int  # Which worker or partition.
    size: float  # From 0 to 1.

    @property
    def kind(self):
        return self.cause.__name__.replace("_", " ")


def worker_killed(world, fault):
    _crash(world, fault, lambda machine: fault.size < 0.3 and machine.back_up())


def disk_lost(world, fault):
    _crash(world, fault, lambda machine: shutil.rmtree(machine.disk))


def disk_stale(world, fault):
    def restore(machine):
        shutil.rmtree(machine.disk)
        shutil.copytree(machine.backup, machine.disk)

    _crash(world, fault, restore)


def worker_frozen(world, fault):
    worker = _at_work(world, fault).worker
    worker.freeze()
    time.sleep(3 + 3 * fault.size)  # Past the session timeout.
    worker.thaw()


def broker_stopped(world, fault):
    world.restart_broker(world.broker.stop)


def broker_killed(world, fault):
    world.restart_broker(world.broker.kill)


def database_down(world, fault):
    _outage(world.postgres, fault)


def http_down(world, fault):
    _outage(world.api, fault)


def smtp_down(world, fault):
    _outage(world.mailbox, fault)


def http_replies_lost(world, fault):
    """Each method loses its own. A lane's PUT comes before its POST, so the PUTs could use up a common count."""
    repeated = world.api.repeated_charges
    at_desks = dict.fromkeys(world.api.desk_losses.values(), 1 + int(2 * fault.size))  # One is for many events.
    _lose(world, dict.fromkeys(world.api.losses.values(), 1 + int(10 * fault.size)) | at_desks)
    world.until(lambda: world.api.repeated_charges > repeated or world.all_charged, "a POST to come again")


def smtp_replies_lost(world, fault):
    _lose(world, {world.mailbox.losses: 1 + int(2 * fault.size)})


def rewound(world, fault):
    """Set a live group's offset back, which only a transaction may do, and see that a worker takes it up."""
    partition = fault.pick % PARTITIONS

    def resets():
        mark = f"{TOPIC}/{partition} was reset"
        return sum(life.log.count(mark) for machine in world.machines for life in machine.lives)

    def read_to_the_end():
        committed = world.committed(TOPIC, partition)
        return committed == world.feed.ends[partition] and committed

    def rewind():
        with world.broker_lock, suppress(KafkaException):  # The broker may still be loading.
            if committed := read_to_the_end():  # Never forward, which would skip events.
                _commit(world, partition, int(committed * fault.size**0.25))
        time.sleep(0.5)
        return resets() > before

    world.until(lambda: world.feed.ends[partition], "a record to rewind over")
    before = resets()
    # While records arrive, the owner's next commit would overwrite the offset before anybody read it.
    with world.feed.locks[partition]:
        world.until(rewind, f"a worker to take up the rewind of partition {partition}")


# Each kind's target, and its share of a long run.
KINDS = {
    worker_killed: ("worker", 18),
    worker_frozen: ("worker", 12),
    disk_lost: ("worker", 7),
    disk_stale: ("worker", 7),
    broker_stopped: ("broker", 2),
    broker_killed: ("broker", 3),
    database_down: ("database", 8),
    http_down: ("http", 8),
    smtp_down: ("smtp", 8),
    http_replies_lost: ("http replies", 10),
    smtp_replies_lost: ("smtp replies", 10),
    rewound: ("group", 7),
}


def plan(random, count):
    """`count` faults, with every kind among them if there is room."""
    causes = list(KINDS)[:count]
    causes += random.choices(list(KINDS), [share for _, share in KINDS.values()], k=count - len(causes))
    random.shuffle(causes)
    faults = []
    for cause in causes:
        target, pick = KINDS[cause][0], random.randrange(WORKERS * PARTITIONS)
        faults.append(
            Fault(cause, f"worker {pick % WORKERS + 1}" if target == "worker" else target, pick, random.random())
        )
    return faults


def _at_work(world, fault):
    machine = world.machines[fault.pick % WORKERS]
    world.until(lambda: machine.joined, f"{fault.target} to join the group")
    return machine


def _crash(world, fault, meanwhile):
    machine = _at_work(world, fault)
    machine.supervise()  # Or the kill could hide that it had just died by itself.
    with machine.lock:
        machine.kill()
        meanwhile(machine)
        machine.start()


def _outage(server, fault):
    server.stop()
    time.sleep(0.5 + 2.5 * fault.size)
    server.start()


def _lose(world, counts):
    before = {losses: losses.count for losses in counts}
    for losses, count in counts.items():
        losses.due = count
    world.until(lambda: all(each.count > lost for each, lost in before.items()) or world.all_charged, "a reply to lose")


def _commit(world, partition, offset):
    producer = Producer(world.kafka.config | {"transactional.id": "rewinder", "transaction.timeout.ms": 10_000})
    producer.init_transactions(10)
    producer.begin_transaction()
    offsets = [TopicPartition(TOPIC, partition, offset)]
    producer.send_offsets_to_transaction(offsets, world.outsider.consumer_group_metadata(), 10)
    producer.commit_transaction(10)
