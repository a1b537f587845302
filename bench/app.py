"""semel as its users run it: a TOML file and `semel run`."""

import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomli_w

from bench.lab import PARTITIONS, Trial
from bench.orders import Orders
from bench.stopwatch import Stopwatch, feed
from bench.tables import Table
from bench.worker import Worker

PIPELINE = "orders"

_BATCH_APP = """
import functions
import semel

app = semel.App({name!r}, broker={broker!r}, data_dir="data")
orders = app.pipeline(
    "orders", topic={topic!r}, key="event_id", order_by="order.id", remember="30d", start="earliest", partitioned=True
)
orders.batch("effect", kind="idempotent")(functions.many)
"""

_series = itertools.count(2)  # the scenarios' own orders have 0 and 1


def fresh_orders(count: int, *, repeats: bool = True, kind: type[Orders] = Orders) -> Orders:
    """Orders that no app has seen."""
    return kind(count, repeats, next(_series))


def upsert(table: Table) -> dict[str, Any]:
    columns = {column: f"order.{column}" for column in table.columns}
    return {"type": "sql_upsert", "url": table.url, "table": "orders", "primary_key": ["id"], "columns": columns}


def emit(topic: str) -> dict[str, Any]:
    return {"type": "emit", "topic": topic}


def http(type: str, url: str, **options: Any) -> dict[str, Any]:
    return {"type": type, "url": url + "/orders/{order.id}", "body": "order", **options}


class App:
    """One pipeline, with `step` and perhaps `then` a second. Without `topic`, it gets an empty one of its own."""

    def __init__(
        self,
        trial: Trial,
        step: dict[str, Any],
        topic: str | None = None,
        *,
        partitioned: bool = True,
        partitions: int = PARTITIONS,
        then: dict[str, Any] | None = None,
        registry: str | None = None,
        **options: Any,
    ) -> None:
        self.trial = trial
        self.step = step
        self.topic = topic or f"{trial.name}-orders"
        self.partitions = partitions
        self._then = [{"name": "second", **then}] if then else []
        self._registry = {"registry": {"url": registry}} if registry else {}
        self._options = {"partitioned": partitioned, **options}
        if topic is None:
            trial.kafka.create(self.topic, partitions)
        trial.kafka.create(trial.audit, partitions)

    def start(self, *, remember: str = "30d", data_dir: str = "data", standbys: int = 0, loop: str = "") -> Worker:
        trial = self.trial
        app = {"name": trial.name, "broker": trial.kafka.address, "data_dir": data_dir, "standbys": standbys}
        pipeline = {
            "topic": self.topic,
            "key": "event_id",
            "order_by": "order.id",
            "remember": remember,
            "start": "earliest",
            **self._options,
            "steps": [{"name": "effect", **self.step}, *self._then],
        }
        pipeline = {option: value for option, value in pipeline.items() if value is not None}
        self._file(data_dir).write_text(tomli_w.dumps({"app": app | self._registry, "pipelines": {PIPELINE: pipeline}}))
        return Worker(self.command("run", *(["--loop", loop] if loop else []), data_dir=data_dir), trial.directory)

    def command(self, *arguments: str, data_dir: str = "data") -> list[object]:
        """A command line for the app as it was last started. Run it in the trial's directory."""
        return [sys.executable, "-m", "semel", "-A", self._file(data_dir), *arguments]

    def stage(self, orders: Orders) -> Callable[[], None]:
        """Write orders that the worker sees only once the result is called."""
        return self.trial.kafka.stage(self.topic, orders.records(self.partitions))

    def send(self, worker: Worker, orders: Orders, **outcomes: int) -> None:
        """Untimed, for orders that will not complete. Waits for so many audit records of each outcome."""
        stopwatch = Stopwatch(self.trial)
        self.trial.kafka.send(self.topic, orders.records(self.partitions))
        stopwatch.wait_for(worker, **outcomes)

    def feed(self, worker: Worker, orders: Orders) -> Stopwatch:
        steps = [self.step, *self._then]
        step_done = len(steps) - (steps[-1].get("kind") != "keyed")  # an idempotent last step has only `completed`
        return feed(self.trial, self.topic, worker, orders, step_done)

    def probe(self, worker: Worker) -> float:
        """Send one order to each partition. Returns the time by which all had been done."""
        return self.feed(worker, fresh_orders(self.partitions, repeats=False)).last.at

    def _file(self, data_dir: str) -> Path:
        return self.trial.directory / f"{data_dir}.toml"


class BatchApp(App):
    """The same pipeline with one batch function, which only Python can declare."""

    def start(self, **_: Any) -> Worker:
        trial = self.trial
        source = _BATCH_APP.format(name=trial.name, broker=trial.kafka.address, topic=self.topic)
        (trial.directory / "shop.py").write_text(source)
        return Worker(self.command("run"), trial.directory)

    def _file(self, data_dir: str) -> Path:
        return Path("shop:app")
