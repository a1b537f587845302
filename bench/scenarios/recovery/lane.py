"""All events on one lane."""

from bench.app import App, fresh_orders, upsert
from bench.calls import Calls
from bench.commands import RETRY_ALL, timed, wait_until_stored
from bench.lab import Lab, Trial
from bench.orders import OneLane, Orders
from bench.results import Figures
from bench.scenarios.throughput import FIRST
from bench.tables import Table

BACKLOG = 50_000  # stored behind the event that failed
LATER = 150_000
CALLS = 20_000


def healthy(lab: Lab, trial: Trial) -> Figures:
    table, orders = Table(trial.directory / "orders.db"), _changes(1 + lab.scaled(BACKLOG) + lab.scaled(LATER))
    app = App(trial, upsert(table))
    with app.start() as worker:
        app.probe(worker)
        figures = app.feed(worker, orders).figures()
    table.check_last(orders)
    return figures


def retried(lab: Lab, trial: Trial) -> Figures:
    """The later events appear with the retry, and come as fast as the worker reads: a paced producer would cap it."""
    table = Table(trial.directory / "orders.db")
    app, backlog, later = App(trial, upsert(table)), _changes(lab.scaled(BACKLOG)), _changes(lab.scaled(LATER))
    with app.start() as worker:
        app.probe(worker)
        with table.refusing():
            app.send(worker, _changes(1), failed=1)
        trial.kafka.send(app.topic, backlog.records(app.partitions))
        wait_until_stored(app, worker, 1 + backlog.count)
        release = app.stage(later)
        with timed(app, worker, *RETRY_ALL) as stopwatch:
            release()
            stopwatch.wait_for(worker, retry=1, completed=1 + backlog.count + later.count)
    table.check_last(later)
    return stopwatch.figures()


def function(lab: Lab, trial: Trial) -> Figures:
    calls, orders = Calls(trial), _changes(lab.scaled(CALLS))
    app = App(trial, calls.step("awaited"))
    with app.start() as worker:
        app.feed(worker, FIRST)
        figures = app.feed(worker, orders).figures()
        worker.stop()
    calls.check(FIRST, orders)
    return figures


def _changes(count: int) -> Orders:
    return fresh_orders(count, repeats=False, kind=OneLane)
