"""The throughput job with 20 million keys remembered and expiry running, against an empty ledger."""

import itertools
import shutil
from contextlib import closing
from pathlib import Path

from bench.app import App, fresh_orders, upsert
from bench.grown import REMEMBER, GrownLedger, grown_ledger
from bench.lab import Failed, Lab
from bench.orders import Orders
from bench.results import Figures
from bench.stopwatch import Stopwatch
from bench.tables import Table
from semel.ledger.rocks import RocksStore
from tests.support.waiting import until

RUNS = 5
EVENTS = 1_000_000
CONTENDERS = ["grown", "empty"]
RATIOS = [("events_per_s", "grown", "empty")]

_numbers = itertools.count()


def run(lab: Lab) -> None:
    for name in lab.turns(CONTENDERS):
        orders = fresh_orders(lab.scaled(EVENTS))
        lab.record(name, _grown(grown_ledger(lab), orders) if name == "grown" else _empty(lab, orders))


def _empty(lab: Lab, orders: Orders) -> Figures:
    with lab.trial() as trial:
        table = Table(trial.directory / "orders.db")
        app = App(trial, upsert(table))
        with app.start() as worker:
            app.probe(worker)
            stopwatch = app.feed(worker, orders)
        table.check(Orders(app.partitions, repeats=False), orders)
    return stopwatch.figures()


def _grown(ledger: GrownLedger, orders: Orders) -> Figures:
    app, kafka = ledger.app, ledger.app.trial.kafka
    if turn := next(_numbers):
        ledger.add_due()
    with app.start(remember="forever") as worker:  # restores, so that the next process only does the job
        app.probe(worker)
        worker.stop()

    table = Table(app.trial.directory / f"orders-{turn}.db")
    app.step = upsert(table)
    with app.start(remember=f"{REMEMBER}s") as worker:
        app.probe(worker)
        before, release, stopwatch = kafka.ends(ledger.seen), app.stage(orders), Stopwatch(app.trial)
        # The expiry clock moves once a minute, and not while a backlog waits. So the orders wait for the sweep.
        until(lambda: worker.check() or kafka.ends(ledger.seen) != before, timeout=180, what="expiry to begin")
        stopwatch.start(worker)
        release()
        stopwatch.wait(worker, orders)
        worker.stop()
    table.check(Orders(app.partitions, repeats=False), orders)
    expiry = _expiry(ledger, before, stopwatch.first.at, stopwatch.last.at)
    return stopwatch.figures() | expiry | _disk(app.trial.directory / "data")


def _expiry(ledger: GrownLedger, offsets: list[int], began: float, ended: float) -> Figures:
    """What the changelog's tombstones show of expiry during the timed stretch."""
    written = ledger.app.trial.kafka.read(ledger.seen, offsets)
    times = [message.timestamp()[1] / 1000 for message in written if message.value() is None]
    if not (meanwhile := sum(began <= at <= ended for at in times)):
        raise Failed("No key expired while the rate was measured. Raise --scale, so that the sweep lasts longer.")
    return {
        "keys_expired": meanwhile,
        "percent_of_time_expiring": 100 * (min(max(times), ended) - began) / (ended - began),
    }


def _disk(data: Path) -> Figures:
    """Compacts a copy, so that the next run finds the ledger as a worker left it."""
    copy, keys = shutil.copytree(data, data.with_name("compacted")), 0
    for current in copy.rglob("CURRENT"):
        # Opened as a worker opens it. With the options that it has stored, compaction would drop its filters.
        with closing(RocksStore(current.parent)) as store:
            store._db.compact_range(None, None)
            keys += store._db.property_int_value("rocksdb.estimate-num-keys")  # exact, once compacted
    compacted = _size(copy)
    shutil.rmtree(copy)
    return {"keys": keys, "bytes_per_key": compacted / keys, "bytes_per_key_uncompacted": _size(data) / keys}


def _size(directory: Path) -> int:
    return sum(file.stat().st_size for file in directory.rglob("*") if file.is_file())
