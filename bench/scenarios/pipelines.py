"""The throughput job's orders through other kinds of pipeline, against the lone upsert."""

import time
from itertools import islice

from bench.app import PIPELINE, App, BatchApp, emit, upsert
from bench.calls import Calls
from bench.functions import Paid
from bench.lab import Lab, Trial
from bench.orders import Kept, Orders
from bench.output import Output
from bench.peers import launch
from bench.results import Figures
from bench.scenarios.throughput import EVENTS, FIRST
from bench.stopwatch import feed
from bench.tables import Table
from semel.core.settings import Settings

RUNS = 3
#: It pays for a claim with each call, so it gets the first so many orders of the same input.
PREFIXES = {"keyed": 250_000}
CONTENDERS = [
    "upsert",
    "emit",
    "kafka-streams-emit",
    "flink-emit",
    "upsert-emit",
    "async",
    "plain",
    "keyed",
    "model",
    "batch",
    "when-compare",
    "routed",
]
RATIOS = [
    *(("events_per_s", name, "upsert") for name in CONTENDERS[1:]),
    ("events_per_s", "emit", "kafka-streams-emit"),
    ("events_per_s", "emit", "flink-emit"),
]

_FUNCTIONS = {
    "async": {"function": "awaited"},
    "plain": {"function": "plain"},
    "keyed": {"function": "awaited", "kind": "keyed", "window": "24h"},
    "model": {"function": "typed"},
}


def run(lab: Lab) -> None:
    for name in lab.turns(CONTENDERS):
        orders = Kept(min(lab.scaled(EVENTS), PREFIXES.get(name, lab.scaled(EVENTS))))
        try:
            with lab.trial() as trial:
                if name in launch.PEERS:
                    peer = launch.PEERS[name]()
                    lab.record(name, _peer(trial, peer, orders), version=peer.version)
                else:
                    lab.record(name, measure(trial, name, orders))
        except launch.Missing as missing:
            print(f"  {name} is skipped: {missing}")


def _app(trial: Trial, name: str) -> tuple[App, list[Table | Output | Calls]]:
    """A contender, and what receives its effects."""
    if name in _FUNCTIONS:
        calls = Calls(trial)
        model = {"model": "functions:Paid"} if name == "model" else {}
        return App(trial, calls.step(**_FUNCTIONS[name]), **model), [calls]
    if name == "batch":
        return BatchApp(trial, {}), [Calls(trial)]
    if name == "emit":
        output = Output(trial)
        return App(trial, emit(output.topic)), [output]
    table = Table(trial.directory / "orders.db")
    if name == "upsert-emit":
        output = Output(trial)
        return App(trial, upsert(table), then=emit(output.topic)), [table, output]
    if name == "when-compare":
        return App(trial, upsert(table) | {"when": "order.status == 'paid'"}, compare="order"), [table]
    return App(trial, upsert(table), partitioned=name != "routed"), [table]


def measure(trial: Trial, name: str, orders: Orders) -> Figures:
    app, receivers = _app(trial, name)
    changelog = Settings(trial.name).open_topic(PIPELINE)
    with app.start() as worker:
        app.feed(worker, FIRST)
        before = sum(trial.kafka.ends(changelog))
        figures = app.feed(worker, orders).figures()
        written = sum(trial.kafka.ends(changelog)) - before  # each commit adds its positions and its marker
        worker.stop()
    for receiver in receivers:
        receiver.check(FIRST, orders)
    if name == "model":
        figures["bare_validation_us"] = _validation(orders)
    return figures | {"open_records_per_event": written / orders.distinct}


def _validation(orders: Orders) -> float:
    """What Pydantic alone takes, spread over the deliveries as the worker's CPU is. Only new events need it."""
    values = [value for _, _, value in islice(orders.records(1), 50_000)]
    began = time.process_time()
    for value in values:
        Paid.model_validate_json(value)
    return 1e6 * (time.process_time() - began) / len(values) * orders.distinct / orders.count


def _peer(trial: Trial, peer: launch.Peer, orders: Orders) -> Figures:
    topic, output = f"{trial.name}-orders", Output(trial)
    with peer.start(trial, topic, output.topic) as worker:
        feed(trial, topic, worker, FIRST)
        figures = feed(trial, topic, worker, orders).figures()
    output.check(FIRST, orders)
    return figures
