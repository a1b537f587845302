"""The throughput job on Avro from a schema registry, against the same orders as JSON."""

import json

import orjson

from bench.app import App, upsert
from bench.avro import SCHEMA, SCHEMA_ID, AvroOrders
from bench.lab import PARTITIONS, Lab, Trial, expect
from bench.orders import Kept, Orders
from bench.results import Figures
from bench.scenarios.throughput import EVENTS
from bench.tables import Table
from tests.support.registry import RegistryServer

RUNS = 3
CONTENDERS = ["json", "avro", "json-partitioned", "avro-partitioned"]
RATIOS = [("events_per_s", "avro", "json"), ("events_per_s", "avro-partitioned", "json-partitioned")]


def run(lab: Lab) -> None:
    with RegistryServer() as registry:
        expect("the schema's id", registry.memory.register("orders-value", {"schema": json.dumps(SCHEMA)}), SCHEMA_ID)
        for name in lab.turns(CONTENDERS):
            with lab.trial() as trial:
                lab.record(name, _semel(trial, name, lab.scaled(EVENTS), registry.url))


def _semel(trial: Trial, name: str, count: int, registry: str) -> Figures:
    is_avro = name.startswith("avro")
    kind = AvroOrders if is_avro else Kept
    first, orders = kind(PARTITIONS, repeats=False, series=1), kind(count)
    table = Table(trial.directory / "orders.db", decimal=is_avro)
    options = {"format": "registry", "registry": registry} if is_avro else {}
    app = App(trial, upsert(table), partitioned=name.endswith("partitioned"), **options)
    with app.start() as worker:
        app.feed(worker, first)
        figures = app.feed(worker, orders).figures()
        worker.stop()
    table.check(first, orders)
    table.check_cents(_cents(first) + _cents(orders))
    return figures


def _cents(orders: Orders) -> int:
    return sum(orjson.loads(value)["order"]["cents"] for _, _, value in set(Orders.records(orders, 1)))
