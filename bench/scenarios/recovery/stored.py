"""Set many stored events going with one command. Each has a lane of its own."""

from bench.app import App, fresh_orders, upsert
from bench.calls import Calls
from bench.commands import RETRY_ALL, command, timed, wait_until_stored
from bench.lab import Lab, Trial
from bench.orders import Large, Orders
from bench.results import Figures
from bench.stopwatch import Stopwatch
from bench.tables import Table
from bench.worker import Worker

_TAG = "outreach"


def retry_large(lab: Lab, trial: Trial, count: int) -> Figures:
    table, orders = Table(trial.directory / "orders.db"), fresh_orders(lab.scaled(count), repeats=False, kind=Large)
    app = App(trial, upsert(table))
    with app.start() as worker:
        _fail(app, worker, table, orders)
        worker.stop()
    with app.start() as worker:  # a new process, whose peak is not that of failing them
        app.probe(worker)
        before = worker.peak_mb()
        stopwatch = _retry(app, worker, orders)
    table.check(Orders(2 * app.partitions, repeats=False), orders)
    return _figures(stopwatch) | {"peak_mb_before": before}


def retry_lanes(lab: Lab, trial: Trial, count: int) -> Figures:
    table, orders = Table(trial.directory / "orders.db"), fresh_orders(lab.scaled(count), repeats=False)
    app = App(trial, upsert(table))
    with app.start() as worker:
        _fail(app, worker, table, orders)
        stopwatch = _retry(app, worker, orders)
    table.check(Orders(app.partitions, repeats=False), orders)
    return _figures(stopwatch)


def resume_lanes(lab: Lab, trial: Trial, count: int) -> Figures:
    table, calls = Table(trial.directory / "orders.db"), Calls(trial)
    app = App(trial, upsert(table), then=calls.step("awaited", tags=[_TAG]))
    first, orders = fresh_orders(app.partitions, repeats=False), fresh_orders(lab.scaled(count), repeats=False)
    with app.start() as worker:
        app.feed(worker, first)
        command(app, "pause", "--tag", _TAG)
        worker.watch(1)  # a call may start for so long after a pause
        app.send(worker, orders, step_done=orders.count)
        wait_until_stored(app, worker, orders.count)
        with timed(app, worker, "resume", "--tag", _TAG) as stopwatch:
            stopwatch.wait_for(worker, resume=1, completed=orders.count)
        worker.stop()
    table.check(first, orders)
    calls.check(first, orders)
    return _figures(stopwatch)


def _fail(app: App, worker: Worker, table: Table, orders: Orders) -> None:
    app.probe(worker)
    with table.refusing():
        app.send(worker, orders, failed=orders.count)


def _retry(app: App, worker: Worker, orders: Orders) -> Stopwatch:
    with timed(app, worker, *RETRY_ALL) as stopwatch:
        stopwatch.wait_for(worker, retry=orders.count, completed=orders.count)
    return stopwatch


def _figures(stopwatch: Stopwatch) -> Figures:
    figures = stopwatch.figures()
    return {"ms_per_event": 1000 / figures.pop("events_per_s"), **figures}
