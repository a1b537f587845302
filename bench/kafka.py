"""The harness's own view of Kafka, through another client than semel's."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Self

from confluent_kafka import (
    Consumer,
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from bench.orders import Message, Orders
from tests.support.waiting import until

_BULK = {"linger.ms": 50, "batch.size": 500_000, "enable.idempotence": True, "queue.buffering.max.messages": 200_000}


class Kafka:
    def __init__(self, address: str) -> None:
        self.address = address
        self._common = {"bootstrap.servers": address, "log_level": 2}
        self._admin = AdminClient(self._common)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        del self._admin

    def warm_up(self, orders: Orders, transactions: int) -> None:
        """Let the broker's JIT compile the paths of writing, transactions and reading."""
        self.create("warm-up", 8)
        producer, records = self._transactional("warm-up"), orders.records(8)
        for _ in range(transactions):
            producer.begin_transaction()
            _produce(producer, "warm-up", islice(records, orders.count // transactions))
            producer.commit_transaction()
        for _ in self.read("warm-up"):
            pass
        self.delete_topics_of("warm-up")

    def create(self, topic: str, partitions: int) -> None:
        self._admin.create_topics([NewTopic(topic, partitions, 1)])[topic].result()
        until(lambda: self.partitions(topic) == partitions, what=f"the topic {topic}")
        until(lambda: self._is_served(topic), what=f"the leaders of {topic}")

    def delete_topics_of(self, name: str) -> None:
        if topics := [topic for topic in self._admin.list_topics(timeout=30).topics if name in topic]:
            for deletion in self._admin.delete_topics(topics).values():
                deletion.result()

    def partitions(self, topic: str) -> int:
        return len(self._admin.list_topics(topic, timeout=30).topics[topic].partitions)

    def producer(self, settings: dict[str, Any]) -> Producer:
        return Producer(self._common | settings)

    def send(self, topic: str, records: Iterable[Message]) -> None:
        _produce(self.producer(_BULK), topic, records)

    def stage(self, topic: str, records: Iterable[Message]) -> Callable[[], None]:
        """Write in a transaction, and return what commits it: a whole backlog then appears at once, at no cost."""
        producer = self._transactional(topic)
        producer.begin_transaction()
        _produce(producer, topic, records)
        return producer.commit_transaction

    def ends(self, topic: str, partitions: int | None = None) -> list[int]:
        """For each partition, the offset below which all is committed or aborted."""
        places = [TopicPartition(topic, number) for number in range(partitions or self.partitions(topic))]
        asked = dict.fromkeys(places, OffsetSpec.latest())
        answers = self._admin.list_offsets(asked, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=60)
        return [answers[place].result().offset for place in places]

    def read(self, topic: str, starts: list[int] | None = None) -> Iterator[Any]:
        """The committed messages, from `starts` to the end."""
        starts = starts or [0] * self.partitions(topic)
        settings = {"group.id": "bench", "enable.auto.commit": False, "enable.partition.eof": True}
        consumer = Consumer(self._common | settings | {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10})
        try:
            consumer.assign([TopicPartition(topic, number, start) for number, start in enumerate(starts)])
            unfinished = set(range(len(starts)))
            while unfinished:
                for message in consumer.consume(10_000, 0.05):
                    if not (error := message.error()):
                        yield message
                    elif error.code() == KafkaError._PARTITION_EOF:
                        unfinished.discard(message.partition())
                    else:
                        raise RuntimeError(f"Reading {topic}: {error}")
        finally:
            consumer.close()

    def members(self, group: str) -> int:
        """How many members a settled group has; -1 during a rebalance."""
        found = self._admin.describe_consumer_groups([group])[group].result()
        return len(found.members) if found.state.name in ("STABLE", "EMPTY") else -1

    def rewind(self, group: str, topic: str) -> None:
        until(lambda: self.members(group) == 0, what=f"the group {group} to be empty")
        starts = [TopicPartition(topic, number, 0) for number in range(self.partitions(topic))]
        self._admin.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(group, starts)])[group].result()

    def _is_served(self, topic: str) -> bool:
        """A new topic is listed a moment before its partitions have their leader."""
        try:
            return bool(self.ends(topic))
        except KafkaException:
            return False

    def _transactional(self, id: str) -> Producer:
        producer = self.producer(_BULK | {"transactional.id": id, "transaction.timeout.ms": 900_000})
        producer.init_transactions(60)
        return producer


def _produce(producer: Producer, topic: str, records: Iterable[Message]) -> None:
    """A record that is lost here shows as a wrong count later."""
    produce = producer.produce
    producer.list_topics(topic, timeout=30)  # or the first batch waits for the client's next look at the cluster
    for partition, key, value in records:
        try:
            produce(topic, value, key, partition)
        except BufferError:
            producer.flush()
            produce(topic, value, key, partition)
    producer.flush()
