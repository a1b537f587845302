"""A ledger of millions of keys, written straight to its changelog while no worker runs."""

import functools
import random
import time
from collections.abc import Iterator

from bench.app import PIPELINE, App, upsert
from bench.lab import Lab
from bench.orders import Message
from bench.tables import Table
from semel.core.settings import Settings
from semel.ledger import expiry
from semel.ledger.formats import PROGRESS, SEEN, Progress, stamp

KEYS = 20_000_000
REMEMBER = 30 * 86400

_STEP = expiry.step(REMEMBER)


class GrownLedger:
    """Seven eighths of its keys are within `REMEMBER`, and one eighth are due to expire."""

    def __init__(self, lab: Lab) -> None:
        trial = lab.lasting.enter_context(lab.trial())
        self._kafka = trial.kafka
        self._open = Settings(trial.name).open_topic(PIPELINE)
        self.seen = Settings(trial.name).seen_topic(PIPELINE)
        self.keys = lab.scaled(KEYS)
        self.app = App(trial, upsert(Table(trial.directory / "seeding.db")))
        with self.app.start() as worker:  # makes the topics and the manifest
            self.app.probe(worker)
            worker.stop()
        self.add(self.keys - self.keys // 8)
        self.add_due()

    def add(self, count: int) -> None:
        """Keys that are still remembered."""
        newest = expiry.sighting(time.time(), _STEP)
        self._kafka.send(self.seen, self._keys(count, random.Random(), [newest - n * _STEP for n in range(7)]))

    def add_due(self) -> None:
        """Always the same keys, so this puts back what has expired."""
        due = expiry.sighting(time.time() - REMEMBER, _STEP) - 2 * _STEP
        self._kafka.send(self.seen, self._keys(self.keys // 8, random.Random(0), [due]))
        # A partition sweeps only if its progress says that it has old stamps.
        latest = {each.partition(): each.value() for each in self._kafka.read(self._open) if each.key() == PROGRESS}
        marks = {number: Progress.decode(value) for number, value in latest.items()}
        for progress in marks.values():
            progress.oldest = due
        self._kafka.send(self._open, [(number, PROGRESS, progress.encode()) for number, progress in marks.items()])

    def _keys(self, count: int, chance: random.Random, seconds: list[int]) -> Iterator[Message]:
        stamps, partitions = [stamp(second) for second in seconds], self.app.partitions
        return ((n % partitions, SEEN + chance.randbytes(16), stamps[n % len(stamps)]) for n in range(count))


#: Seeding and restoring take minutes, so scenarios share one ledger and its local copy.
grown_ledger = functools.cache(GrownLedger)
