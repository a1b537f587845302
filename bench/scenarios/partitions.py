"""256 partitions on one worker, against 8."""

from bench.app import App, fresh_orders, upsert
from bench.lab import Lab
from bench.orders import Orders
from bench.tables import Table

RUNS = 3
EVENTS = 500_000
#: Whether it is partitioned, and its partitions.
CONTENDERS = {"partitioned-256": (True, 256), "routed-256": (False, 256), "routed-8": (False, 8)}
RATIOS = [("events_per_s", "routed-256", "partitioned-256"), ("events_per_s", "routed-256", "routed-8")]


def run(lab: Lab) -> None:
    for name in lab.turns(CONTENDERS):
        partitioned, partitions = CONTENDERS[name]
        orders = fresh_orders(lab.scaled(EVENTS))
        with lab.trial() as trial:
            table = Table(trial.directory / "orders.db")
            app = App(trial, upsert(table), partitioned=partitioned, partitions=partitions)
            with app.start() as worker:
                start = app.probe(worker) - worker.started  # a first start, which also makes the topics
                figures = app.feed(worker, orders).figures()
                worker.watch(2)  # so that what follows its last commit does not count as idling
                figures |= {
                    "seconds_to_start": start,
                    "sockets": len(worker.process.net_connections()),
                    "descriptors": worker.process.num_fds(),
                    "idle_percent_of_core": worker.watch(5),
                }
            table.check(Orders(partitions, repeats=False), orders)
            lab.record(name, figures)
