"""Give a worker the steps in `functions.py`, and count their calls."""

import json
import shutil
import signal
from itertools import accumulate
from typing import Any

from bench.lab import ROOT, Trial, expect
from bench.orders import Orders, tally
from bench.results import Figures
from bench.worker import Worker
from tests.support.waiting import until


class Calls:
    def __init__(self, trial: Trial) -> None:
        self._directory = trial.directory
        shutil.copy(ROOT / "bench" / "functions.py", trial.directory)

    def step(self, function: str, kind: str = "idempotent", **options: Any) -> dict[str, Any]:
        return {"type": "python", "function": f"functions:{function}", "kind": kind, **options}

    def check(self, *inputs: Orders) -> None:
        """Stop the worker first: it reports as it exits."""
        report = self._directory / "calls"
        found = tuple(map(int, report.read_text().split())) if report.exists() else (0, 0)
        expect("calls, and the sum of their ids", found, tally(*inputs))

    def lateness(self) -> Figures:
        """How long after their time the calls of `timed` came."""
        hundredths, counts = zip(*json.loads((self._directory / "late").read_text()), strict=True)
        expect("calls before their time", [each for each in hundredths if each < 0], [])
        ranks = list(zip(accumulate(counts), hundredths, strict=True))
        shares = {"late_p50_ms": 0.5, "late_p99_ms": 0.99, "late_max_ms": 1}
        return {
            name: next(10 * (h + 1) for n, h in ranks if n >= share * sum(counts)) for name, share in shares.items()
        }

    def live_blocks(self, worker: Worker) -> int:
        """How many objects Python holds in a worker that has called `timed`."""
        report = self._directory / "blocks"
        worker.process.send_signal(signal.SIGUSR2)
        until(lambda: report.exists() and report.read_text().endswith("\n"), what="the count of blocks")
        return int(report.read_text())

    def hanging(self) -> list[str]:
        """The order of each call of `hang` that has begun."""
        begun = self._directory / "begun"
        return begun.read_text().split() if begun.exists() else []
