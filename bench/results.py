"""Print figures as they come, and keep them in a file with what they were measured on."""

import json
import os
import platform
import sqlite3
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from semel.broker.jvm import KAFKA_VERSION

Figures = dict[str, float]
#: A figure's name, and the contenders above and below the line.
Ratio = tuple[str, str, str]

_PACKAGES = ("semel", "faust-streaming", "aiokafka", "rocksdict", "orjson", "msgspec", "confluent-kafka", "psycopg")


class Results:
    def __init__(self, path: Path, scale: float) -> None:
        self.path = path
        self.saved: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}
        self._scale = scale

    def begin(self, scenario: str, title: str, ratios: list[Ratio]) -> None:
        """Earlier figures of contenders that do not run now are kept, if they can be compared."""
        print(f"\n{scenario}: {title}", flush=True)
        setting = {"scale": self._scale, "hardware": _hardware()}
        earlier = self.saved.get(scenario, {})
        kept = earlier["contenders"] if setting.items() <= earlier.items() else {}
        self._name, self._ratios = scenario, ratios
        self._section: dict[str, Any] = setting | {"versions": _versions(), "contenders": kept, "ratios": {}}
        self._runs: dict[str, list[Figures]] = {}

    def record(self, contender: str, figures: Figures, **notes: str) -> None:
        runs = self._runs.setdefault(contender, [])
        runs.append({name: round(value, 2 if value >= 1 else 4) for name, value in figures.items()})
        print(f"  run {len(runs)}  {_line(contender, figures)}", flush=True)
        self._section["contenders"][contender] = notes | {
            "at": datetime.now(UTC).isoformat(timespec="seconds"),
            "commit": _commit(),
            "median": {name: median(run[name] for run in runs) for name in figures},
            "runs": runs,
        }
        medians = {name: entry["median"] for name, entry in self._section["contenders"].items()}
        self._section["ratios"] = {
            f"{figure}: {above} / {below}": round(medians[above][figure] / medians[below][figure], 2)
            for figure, above, below in self._ratios
            if above in medians and below in medians
        }
        self.saved[self._name] = self._section
        self.path.write_text(json.dumps(self.saved, indent=1) + "\n")

    def summarise(self) -> None:
        for name, entry in self._section["contenders"].items():
            if len(self._runs.get(name, ())) != 1:
                print(f"  {'median' if name in self._runs else 'before'} {_line(name, entry['median'])}")
        for name, ratio in self._section["ratios"].items():
            print(f"  {ratio:7.2f}x  {name}", flush=True)


def _line(contender: str, figures: Figures) -> str:
    shown = (f"{name}={value:,.{_decimals(value)}f}" for name, value in figures.items())
    return f"{contender:26} {'  '.join(shown)}"


def _decimals(value: float) -> int:
    if value >= 100 or value % 1 == 0:
        return 0
    return 1 if value >= 10 else 2 if value >= 1 else 3


def _hardware() -> dict[str, Any]:
    cpuinfo = Path("/proc/cpuinfo")
    models = [line for line in cpuinfo.read_text().splitlines() if "model name" in line] if cpuinfo.exists() else []
    return {
        "cpu": models[0].partition(":")[2].strip() if models else platform.machine(),
        "cores": os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
    }


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "kafka": KAFKA_VERSION, "sqlite": sqlite3.sqlite_version}
    return versions | {name: version(name) for name in _PACKAGES}


def _commit() -> str:
    command = ["git", "describe", "--always", "--dirty"]
    return subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True).stdout.strip()
