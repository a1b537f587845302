"""Peak memory with 5 million events waiting, and with a receiver that is down, against a small backlog."""

import socket

from bench.app import App, http, upsert
from bench.lab import Lab, Trial, expect
from bench.orders import Orders
from bench.results import Figures
from bench.stopwatch import Stopwatch
from bench.tables import Table
from semel.broker.ports import HOST
from tests.support.waiting import until

RUNS = 3
OUTAGE = 90
CONTENDERS = {"small": 250_000, "large": 5_000_000, "receiver-down": 5_000_000}
RATIOS = [("peak_mb", "large", "small"), ("peak_mb", "receiver-down", "small")]


def run(lab: Lab) -> None:
    for name in lab.turns(CONTENDERS):
        orders = Orders(lab.scaled(CONTENDERS[name], least=50_000))
        with lab.trial() as trial:
            lab.record(name, (_outage if name == "receiver-down" else _work_off)(lab, trial, orders))


def _work_off(lab: Lab, trial: Trial, orders: Orders) -> Figures:
    table = Table(trial.directory / "orders.db")
    app, stopwatch = App(trial, upsert(table), lab.input(orders)), Stopwatch(trial)
    with app.start() as worker:
        stopwatch.wait(worker, orders)
    table.check(orders)
    return stopwatch.figures() | {"peak_mb_half_way": stopwatch.half_way.peak_mb}


def _outage(lab: Lab, trial: Trial, orders: Orders) -> Figures:
    seconds, kafka = lab.scaled(OUTAGE, least=10), trial.kafka
    with socket.socket() as closed:  # holds a port without listening, so every connection is refused
        closed.bind((HOST, 0))
        app = App(trial, http("http_put", f"http://{HOST}:{closed.getsockname()[1]}"), lab.input(orders))
        with app.start() as worker:
            until(lambda: worker.check() or "is unavailable" in worker.output, what="the step to find the outage")
            worker.watch(seconds / 2)
            half_way = worker.peak_mb()
            share = worker.watch(seconds / 2)
            figures = {"peak_mb": worker.peak_mb(), "peak_mb_half_way": half_way, "percent_of_core": share}
    ended = sum(b'"completed"' in each.value() or b'"failed"' in each.value() for each in kafka.read(trial.audit))
    expect("events that ended during the outage", ended, 0)
    return {"events": orders.count, "seconds": seconds, **figures}
