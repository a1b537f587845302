"""How long until every partition of a ledger of 20 million keys works again.

Each time runs until an order on every partition has been committed, and includes the start of the process.
"""

import shutil
import time

from bench.app import App, fresh_orders
from bench.grown import GrownLedger, grown_ledger
from bench.lab import Lab
from bench.results import Figures
from semel.core.settings import Settings
from tests.support.waiting import until

RUNS = 3
CONTENDERS = ["no-disk", "with-disk", "standby"]
RATIOS = [("seconds", "no-disk", "with-disk"), ("seconds", "no-disk", "standby")]

_NO_EXPIRY = "forever"


def run(lab: Lab) -> None:
    ledger = grown_ledger(lab)
    app, disk = ledger.app, ledger.app.trial.directory / "data"
    for name in lab.turns(CONTENDERS):
        if name == "no-disk":
            shutil.rmtree(disk)
            figures = _start(app)
            figures["keys_per_s"] = ledger.keys / figures["seconds"]
        else:
            _start(app)  # brings the disk up to date
            figures = _with_disk(ledger) if name == "with-disk" else _standby(app, lab.scaled(400_000))
        lab.record(name, {"keys": ledger.keys, **figures})


def _start(app: App) -> Figures:
    with app.start(remember=_NO_EXPIRY) as worker:
        seconds = app.probe(worker) - worker.started
        figures = {"seconds": seconds, "cpu_seconds": worker.cpu(), "peak_mb": worker.peak_mb()}
        worker.stop()
    return figures


def _with_disk(ledger: GrownLedger) -> Figures:
    missed = ledger.keys // 100
    ledger.add(missed)
    return {"keys_missed": missed, **_start(ledger.app)}


def _standby(app: App, events: int) -> Figures:
    """Two workers start with equal disks and share a load. One is killed, and the other has its partitions."""
    trial = app.trial
    shutil.copytree(trial.directory / "data", trial.directory / "other")
    with (
        app.start(remember=_NO_EXPIRY, standbys=1) as survivor,
        app.start(remember=_NO_EXPIRY, standbys=1, data_dir="other") as victim,
    ):
        until(lambda: victim.check() or trial.kafka.members(trial.name) == 2, what="both workers to join")
        app.feed(survivor, fresh_orders(events))
        victim.check()
        killed = time.time()
        victim.kill()
        seconds = app.probe(survivor) - killed
        survivor.stop()
    shutil.rmtree(trial.directory / "other")
    return {"seconds": seconds, "of_which_session_timeout": Settings(trial.name).session_timeout}
