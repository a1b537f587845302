"""What the scenarios share: the broker, a scratch directory, and inputs that are produced once."""

import itertools
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from bench.kafka import Kafka
from bench.orders import Orders
from bench.results import Results
from semel.broker import Broker

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / "bench" / ".cache"
PARTITIONS = 8

# Deleted topics leave the disk at once, not during a later contender's turn.
_BROKER = {"log.segment.delete.delay.ms": "0"}


class Failed(Exception):
    """A contender died, stalled or gave a wrong count."""


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failed(f"{what}: found {found}, wanted {wanted}.")


class Trial(NamedTuple):
    """One contender's turn. The names of its group and its topics start with `name`."""

    name: str
    directory: Path
    kafka: Kafka

    @property
    def audit(self) -> str:
        return f"{self.name}-audit"


class Lab:
    def __init__(self, results: Results, scale: float, only: Collection[str]) -> None:
        self._scale = scale
        self._only = only
        self._numbers = itertools.count(1)
        self._inputs: dict[tuple[Orders, int], str] = {}
        self.record = results.record
        self.runs = 1
        #: What is entered here lasts until the last scenario ends.
        self.lasting = ExitStack()

    def __enter__(self) -> Self:
        CACHE.mkdir(exist_ok=True)
        with ExitStack() as stack:
            # Not in /tmp, which may be memory, where a durable write costs nothing.
            self._directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="run-", dir=CACHE)))
            broker = stack.enter_context(Broker(self._directory / "kafka", settings=_BROKER, fast_start=False))
            self.kafka = stack.enter_context(Kafka(broker.address))
            self.kafka.warm_up(Orders(self.scaled(400_000)), transactions=self.scaled(400, least=10))
            self.lasting = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.lasting.close()

    def scaled(self, size: int, least: int = 1) -> int:
        return max(least, round(size * self._scale))

    def wants(self, contender: str) -> bool:
        return not self._only or contender in self._only

    def turns(self, contenders: Collection[str]) -> list[str]:
        """Runs are interleaved, so that a slow spell of the machine falls on all contenders alike."""
        return [name for name in contenders if self.wants(name)] * self.runs

    def input(self, orders: Orders, partitions: int = PARTITIONS) -> str:
        """A topic that holds these orders."""
        if (orders, partitions) not in self._inputs:
            topic = self._inputs[orders, partitions] = f"orders-{len(self._inputs)}"
            self.kafka.create(topic, partitions)
            self.kafka.send(topic, orders.records(partitions))
        return self._inputs[orders, partitions]

    @contextmanager
    def trial(self) -> Iterator[Trial]:
        name = f"trial{next(self._numbers):03}"
        directory = self._directory / name
        directory.mkdir()
        try:
            yield Trial(name, directory, self.kafka)
        finally:
            self.kafka.delete_topics_of(name)
            shutil.rmtree(directory)
