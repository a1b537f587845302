"""The time and peak memory of `semel repartition` at two sizes, from 8 partitions to 16."""

import os
import random
import re
import time
from unittest.mock import patch

from bench.app import PIPELINE, App, emit
from bench.lab import Lab, Trial, expect
from bench.output import Output
from bench.results import Figures
from bench.worker import Worker
from semel.core.settings import Settings
from semel.ledger.formats import SEEN, stamp

RUNS = 3
#: How many finished keys the ledger has.
CONTENDERS = {"tenth": 100_000, "whole": 1_000_000}
RATIOS = [(figure, "whole", "tenth") for figure in ("seconds", "peak_mb")]


def run(lab: Lab) -> None:
    for name in lab.turns(CONTENDERS):
        with lab.trial() as trial:
            lab.record(name, _measure(trial, lab.scaled(CONTENDERS[name])))


def _measure(trial: Trial, keys: int) -> Figures:
    app = App(trial, emit(Output(trial).topic), partitioned=False)
    with app.start() as worker:
        app.probe(worker)
        worker.stop()
    chance, now = random.Random(keys), stamp(int(time.time()))
    records = ((n % app.partitions, SEEN + chance.randbytes(16), now) for n in range(keys - app.partitions))
    trial.kafka.send(Settings(trial.name).seen_topic(PIPELINE), records)

    command = app.command("repartition", PIPELINE, f"--partitions={2 * app.partitions}", "--yes", "--json")
    began = time.monotonic()
    with patch.dict(os.environ, TMPDIR=str(trial.directory)), Worker(command, trial.directory) as process:
        peak = process.peak_mb_at_end()
    seconds = time.monotonic() - began
    expect("keys", re.findall(r'"keys": ?(\d+)', process.output), [str(keys)])
    return {"keys": keys, "seconds": seconds, "peak_mb": peak}
