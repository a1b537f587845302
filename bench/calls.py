"""Give a worker the steps in `functions.py`, and count their calls."""

import shutil
from typing import Any

from bench.lab import ROOT, Trial, expect
from bench.orders import Orders, tally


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

    def hanging(self) -> list[str]:
        """The order of each call of `hang` that has begun."""
        begun = self._directory / "begun"
        return begun.read_text().split() if begun.exists() else []
