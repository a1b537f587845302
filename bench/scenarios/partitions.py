"""256 partitions on one worker."""

from bench.app import App, fresh_orders, upsert
from bench.lab import Lab
from bench.orders import Orders
from bench.tables import Table

RUNS = 1
PARTITIONS = 256
EVENTS = 500_000
CONTENDERS = {"partitioned-256": True, "routed-256": False}
RATIOS = [("events_per_s", "routed-256", "partitioned-256")]


def run(lab: Lab) -> None:
    for name in lab.turns(CONTENDERS):
        orders = fresh_orders(lab.scaled(EVENTS))
        with lab.trial() as trial:
            table = Table(trial.directory / "orders.db")
            app = App(trial, upsert(table), partitioned=CONTENDERS[name], partitions=PARTITIONS)
            with app.start() as worker:
                start = app.probe(worker) - worker.started  # a first start, which also makes the topics
                figures = app.feed(worker, orders).figures() | {
                    "seconds_to_start": start,
                    "sockets": len(worker.process.net_connections()),
                    "descriptors": worker.process.num_fds(),
                    "idle_percent_of_core": worker.watch(5),
                }
            table.check(Orders(PARTITIONS, repeats=False), orders)
            lab.record(name, figures)
