"""A rerun's speed and memory at two sizes, and the latency of live events beside one."""

import json
import time
from statistics import quantiles

from bench.app import PIPELINE, App, fresh_orders, http, upsert
from bench.commands import command
from bench.lab import Failed, Lab, expect
from bench.receiver import receiving
from bench.results import Figures
from bench.scenarios.latency import produce_steadily
from bench.tables import Table
from bench.worker import Worker

RUNS = 3
SIZES = {"upsert": 100_000, "upsert-tenfold": 1_000_000}
#: The options of the rerun that live events meet.
BESIDE = {"live-alone": None, "live-beside-paced": ["--rate", "500/s"], "live-beside-unpaced": []}
CONTENDERS = [*SIZES, *BESIDE]
RATIOS = [
    *((figure, "upsert-tenfold", "upsert") for figure in ("worker_peak_mb", "command_peak_mb")),
    *((figure, name, "live-alone") for name in list(BESIDE)[1:] for figure in ("p50_ms", "p99_ms")),
]

_RERUN = "rerun", PIPELINE, "--step", "effect", "--from", "earliest", "--wait", "0s"
_HISTORY, _LIVE_RATE, _SECONDS, _WARM_UP = 100_000, 500, 15, 5


def run(lab: Lab) -> None:
    for name in lab.turns(CONTENDERS):
        lab.record(name, _upsert(lab, SIZES[name]) if name in SIZES else _live(lab, BESIDE[name]))


def _upsert(lab: Lab, size: int) -> Figures:
    """The rerun fills an empty table, on a worker that has done nothing else."""
    orders = fresh_orders(lab.scaled(size))
    with lab.trial() as trial:
        app = App(trial, upsert(Table(trial.directory / "first.db")))
        with app.start() as worker:
            first = app.feed(worker, orders).figures()
            worker.stop()
        began = time.time()
        with Worker(app.command(*_RERUN), trial.directory) as planner:
            peak = planner.peak_mb_at_end()
        planning = time.time() - began
        app.step = upsert(table := Table(trial.directory / "again.db"))
        with app.start() as worker:
            while not table.count():
                worker.watch(0.05)
            began, cpu, before = time.time(), worker.cpu(), table.count()
            while table.count() < orders.distinct:
                worker.watch(0.2)
            took, timed = time.time() - began, orders.distinct - before
            figures = {"events_per_s": timed / took, "cpu_us_per_event": 1e6 * (worker.cpu() - cpu) / timed}
            figures["worker_peak_mb"] = worker.peak_mb()
        table.check(orders)
    planned = {"planned_per_s": orders.distinct / planning, "command_peak_mb": peak}
    return {"events": orders.distinct, **figures, **planned, "first_run_per_s": first["events_per_s"]}


def _live(lab: Lab, options: list[str] | None) -> Figures:
    """The history is backfilled into an `http_put` that the live events call too."""
    history, first = fresh_orders(lab.scaled(_HISTORY, least=30_000), repeats=False), fresh_orders(200, repeats=False)
    untimed = _WARM_UP * _LIVE_RATE
    orders = fresh_orders(untimed + _LIVE_RATE * lab.scaled(_SECONDS, least=3), repeats=False)
    with lab.trial() as trial, receiving(trial, delay=0) as receiver:
        app = App(trial, upsert(Table(trial.directory / "orders.db")), partitioned=False)
        with app.start() as worker:
            app.feed(worker, history)
            worker.stop()
        app.step = http("http_put", receiver.url)
        with app.start() as worker:
            trial.kafka.send(app.topic, first.records(app.partitions))
            receiver.wait_for_first(worker, first.count)
            if options is not None:
                command(app, *_RERUN, *options)
            due, _ = produce_steadily(app, orders, _LIVE_RATE)
            if options is not None and json.loads(command(app, "repairs", "--json"))["state"] != "running":
                raise Failed("The rerun ended before the live events did. Raise --scale.")
            worker.watch(2)
            worker.stop()
            arrivals = receiver.arrivals()
    live = {id: at for id, at in arrivals if id in orders.ids}
    expect("live requests", sum(id in orders.ids for id, _ in arrivals), orders.count)
    percentiles = quantiles([1000 * (live[id] - at) for id, at in due[untimed:]], n=100, method="inclusive")
    since, until = due[untimed][1], due[-1][1]
    rerun = sum(id in history.ids and since <= at <= until for id, at in arrivals) / (until - since)
    return {"p50_ms": percentiles[49], "p99_ms": percentiles[98], "rerun_per_s": rerun}
