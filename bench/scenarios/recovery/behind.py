"""Whether expiry keeps up on a worker that never catches up with its input."""

import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from bench.app import PIPELINE, App, fresh_orders, upsert
from bench.lab import Failed, Lab, Trial
from bench.orders import Message, Orders
from bench.results import Figures
from bench.stopwatch import Stopwatch
from bench.tables import Table
from bench.worker import Worker
from semel.core.settings import Settings
from semel.ledger.formats import SEEN

REMEMBER = 20
ROUNDS = 4  # of `remember`
#: Not scaled: it must exceed what a worker reads between two commits.
BACKLOG = 300_000

_CHUNK = 5000


class Sample(NamedTuple):
    at: float
    seen: list[int]  # the changelog's ends


class Pacer:
    """Keeps a backlog ahead of a worker, and notes where its `seen` changelog stands half way and at the end."""

    def __init__(self, app: App, worker: Worker, stopwatch: Stopwatch) -> None:
        self._kafka, self._worker, self._stopwatch = app.trial.kafka, worker, stopwatch
        self._source = fresh_orders(10**9, repeats=False).records(app.partitions)
        self.seen = Settings(app.trial.name).seen_topic(PIPELINE)
        self.sent = 0
        self.least_backlog = BACKLOG
        self.samples: list[Sample] = []

    def take(self, count: int) -> Iterator[Message]:
        self.sent += count
        return islice(self._source, count)

    def keep_ahead(self, seconds: float) -> Iterator[Message]:
        began = time.time()
        for due in (began + seconds / 2, began + seconds):
            while time.time() < due:
                backlog = self.sent - self._stopwatch.poll(self._worker)
                self.least_backlog = min(self.least_backlog, backlog)
                if backlog < BACKLOG:
                    yield from self.take(_CHUNK)
                else:
                    time.sleep(0.05)
            self._stopwatch.poll(self._worker)
            self.samples.append(Sample(time.time(), self._kafka.ends(self.seen)))


def measure(lab: Lab, trial: Trial) -> Figures:
    table, remember = Table(trial.directory / "orders.db"), lab.scaled(REMEMBER, least=5)
    app = App(trial, upsert(table))
    with app.start(remember=f"{remember}s") as worker:
        app.probe(worker)
        stopwatch = Stopwatch(trial)
        pacer = Pacer(app, worker, stopwatch)
        release = trial.kafka.stage(app.topic, pacer.take(BACKLOG))
        stopwatch.start(worker)
        release()
        trial.kafka.send(app.topic, pacer.keep_ahead(ROUNDS * remember))
        stopwatch.wait_for(worker, completed=pacer.sent)
    table.check(Orders(app.partitions + pacer.sent, repeats=False))
    if pacer.least_backlog < BACKLOG / 10:
        raise Failed(f"The producer did not stay ahead: the backlog fell to {pacer.least_backlog}.")
    live = _live_keys(trial, pacer.seen, pacer.samples)
    recent = [stopwatch.judged_by(each.at) - stopwatch.judged_by(each.at - remember) for each in pacer.samples]
    if not all(recent):
        raise Failed(f"The worker completed nothing for {remember} s.")
    # A key must stay until the records that arrived within its `remember` have been read, so the backlog counts too.
    return {
        "live_to_needed": live[1] / (recent[1] + BACKLOG),
        "live_to_needed_half_way": live[0] / (recent[0] + BACKLOG),
        "live_keys": live[1],
        "least_backlog": pacer.least_backlog,
        **stopwatch.figures(),
    }


def _live_keys(trial: Trial, topic: str, samples: list[Sample]) -> list[int]:
    """At each sample. A key can be written more than once, so records are not enough to go by."""
    live, counts = set(), [0] * len(samples)
    for message in trial.kafka.read(topic):
        if (key := message.key()).startswith(SEEN):
            before = len(live)
            (live.discard if message.value() is None else live.add)(key)
            for number, sample in enumerate(samples):
                if message.offset() < sample.seen[message.partition()]:
                    counts[number] += len(live) - before
    return counts
