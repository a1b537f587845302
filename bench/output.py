"""The topic that orders are emitted to."""

from bench.lab import PARTITIONS, Trial, expect
from bench.orders import Orders, tally


class Output:
    """A new, empty topic."""

    def __init__(self, trial: Trial) -> None:
        self._kafka = trial.kafka
        self.topic = f"{trial.name}-output"
        trial.kafka.create(self.topic, PARTITIONS)

    def check(self, *inputs: Orders) -> None:
        ids = [int(message.key()) for message in self._kafka.read(self.topic)]
        expect("emitted records, and the sum of their keys", (len(ids), sum(ids)), tally(*inputs))
