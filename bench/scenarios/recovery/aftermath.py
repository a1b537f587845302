"""The lone upsert's rate once something has happened that should no longer cost anything."""

from bench.app import App, fresh_orders, upsert
from bench.commands import command
from bench.lab import Lab, Trial
from bench.orders import Kept
from bench.results import Figures
from bench.scenarios.throughput import FIRST
from bench.tables import Table
from bench.worker import Worker

EVENTS = 500_000
#: A `resume --discard-older` ends within a minute of its backlog having been read.
DISCARD_LASTS = 65


def untouched(lab: Lab, trial: Trial) -> Figures:
    table = Table(trial.directory / "orders.db")
    app = App(trial, upsert(table))
    with app.start() as worker:
        app.feed(worker, FIRST)
        return _rate(lab, app, worker, table)


def set_aside(lab: Lab, trial: Trial) -> Figures:
    """One failure on each partition, or those that had none would hide what it costs."""
    table = Table(trial.directory / "orders.db")
    app = App(trial, upsert(table), on_failure="continue")
    with app.start() as worker:
        app.feed(worker, FIRST)
        with table.refusing():
            app.send(worker, fresh_orders(app.partitions, repeats=False), failed=app.partitions)
        return _rate(lab, app, worker, table)


def discard_older(lab: Lab, trial: Trial, wait: float = 1) -> Figures:
    """No order is old enough to be discarded."""
    table = Table(trial.directory / "orders.db")
    app = App(trial, upsert(table))
    with app.start() as worker:
        app.feed(worker, FIRST)
        command(app, "pause")
        command(app, "resume", "--discard-older", "1h")
        worker.watch(wait)
        return _rate(lab, app, worker, table)


def _rate(lab: Lab, app: App, worker: Worker, table: Table) -> Figures:
    orders = Kept(lab.scaled(EVENTS))
    figures = app.feed(worker, orders).figures()
    table.check(FIRST, orders)
    return figures
