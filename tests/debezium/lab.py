"""The servers that the stories need."""

from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from semel.broker import Broker
from tests.support.kafka import BROKER_SETTINGS, Kafka
from tests.support.postgres import Postgres
from tests.support.registry import RegistryServer

PARTITIONS = 3


class Lab(NamedTuple):
    directory: Path
    kafka: Kafka
    registry: RegistryServer
    postgres: Postgres


@contextmanager
def laboratory(directory):
    settings = BROKER_SETTINGS | {"auto.create.topics.enable": "true", "num.partitions": str(PARTITIONS)}
    broker = Broker(directory / "broker", settings=settings)
    broker.start()
    try:
        with RegistryServer() as registry, Postgres(wal_level="logical") as postgres:
            yield Lab(directory, Kafka(broker.address), registry, postgres)
    finally:
        broker.kill()
