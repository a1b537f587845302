"""A worker with nothing to read, routed by lane."""

from bench.app import App, upsert
from bench.lab import Lab
from bench.tables import Table

RUNS = 3
SECONDS = 30
CONTENDERS = ["idle"]
RATIOS = []


def run(lab: Lab) -> None:
    for name in lab.turns(CONTENDERS):
        with lab.trial() as trial:
            app = App(trial, upsert(Table(trial.directory / "orders.db")), partitioned=False)
            with app.start() as worker:
                app.probe(worker)
                share = worker.watch(lab.scaled(SECONDS, least=5))
                lab.record(name, {"percent_of_core": share, "peak_mb": worker.peak_mb()})
