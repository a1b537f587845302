"""Events that wait an hour, each in a lane of its own: their memory, and how late they fire."""

import time
from typing import NamedTuple

from bench.app import App, fresh_orders
from bench.calls import Calls
from bench.functions import UNTIMED, WAIT
from bench.lab import Lab, Trial
from bench.orders import Orders
from bench.results import Figures
from bench.stopwatch import Stopwatch
from bench.worker import Worker
from tests.support.waiting import until


class Case(NamedTuple):
    option: str
    waiting: int
    finished: int = 0  # before those, which fills RocksDB's buffers and cache as they do


RUNS = 3
CONTENDERS = {
    "thousand": Case("delay", 1000),
    "thousand-after-million": Case("delay", 1000, 999_000),
    "million": Case("delay", 1_000_000),
    "million-debounced": Case("debounce", 1_000_000),
}
RATIOS = [
    (figure, "million", other)
    for figure in ("python_blocks", "peak_mb", "restarted_mb")
    for other in ("thousand", "thousand-after-million")
]

#: So many events come due in a second, and the first after time to store them at this rate and to restart.
_DUE, _STORED, _RESTART = 5000, 8000, 40


def run(lab: Lab) -> None:
    for name in lab.turns(CONTENDERS):
        option, waiting, finished = CONTENDERS[name]
        with lab.trial() as trial:
            lab.record(name, _measure(trial, Case(option, lab.scaled(waiting, 1000), lab.scaled(finished, 0))))


def _measure(trial: Trial, case: Case) -> Figures:
    calls = Calls(trial)
    app = App(trial, calls.step("timed", **{case.option: WAIT}), partitioned=case.option == "delay")
    old, orders = Orders(case.finished + app.partitions, False, UNTIMED), fresh_orders(case.waiting, repeats=False)
    with app.start() as worker:
        stopwatch = Stopwatch(trial)
        _send(app, old, time.time() - 2 * WAIT)
        stopwatch.wait(worker, old)
        first_due, cpu = time.time() + case.waiting / _STORED + _RESTART, worker.cpu()
        _send(app, orders, first_due - WAIT)
        _wait_until_read(app, worker)
        figures = {"events": case.waiting, "cpu_us_to_park": 1e6 * (worker.cpu() - cpu) / case.waiting}
        figures |= {"python_blocks": calls.live_blocks(worker), "peak_mb": worker.peak_mb()}
        worker.stop()
    calls.check(old)
    with app.start() as worker:
        stopwatch = Stopwatch(trial)
        worker.watch(max(first_due - time.time() - 1, 0))
        if time.time() > first_due or time.time() < worker.started + 15:
            raise worker.failure("had not stored the events in time")
        figures["restarted_mb"], cpu = worker.peak_mb(), worker.cpu()
        worker.watch(case.waiting / _DUE)
        stopwatch.wait(worker, orders)
        figures |= {"cpu_us_to_fire": 1e6 * (worker.cpu() - cpu) / case.waiting, "firing_mb": worker.peak_mb()}
        worker.stop()
    calls.check(orders)
    return figures | calls.lateness()


def _send(app: App, orders: Orders, first: float) -> None:
    producer = app.trial.kafka.producer({"linger.ms": 20, "compression.type": "lz4"})
    for number, (partition, key, value) in enumerate(orders.records(app.partitions)):
        producer.produce(app.topic, value, key, partition, timestamp=int(1000 * (first + number / _DUE)))
        if not number % 50_000:
            producer.flush()
    producer.flush()


def _wait_until_read(app: App, worker: Worker) -> None:
    """A parked event has no audit record, but the ledger stops growing."""
    changelog, last = f"{app.trial.name}-orders-open-changelog", None

    def is_quiet() -> bool:
        nonlocal last
        worker.watch(2)
        before, last = last, app.trial.kafka.ends(changelog)
        return before == last

    until(is_quiet, timeout=900, what="the events to be stored")
