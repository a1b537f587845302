"""An operator's commands, through the command line."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bench.app import PIPELINE, App
from bench.lab import Failed
from bench.stopwatch import Stopwatch
from bench.worker import Worker
from semel.core.settings import Settings

#: It does not wait for the answers, which it would read on a core that the worker needs.
RETRY_ALL = ("retry", PIPELINE, "--all", "--wait", "0s")

_STALL = 900


def command(app: App, *arguments: str) -> str:
    done = subprocess.run(app.command(*arguments), cwd=app.trial.directory, capture_output=True, text=True)
    if done.returncode:
        raise Failed(f"`semel {' '.join(arguments)}` ended with code {done.returncode}:\n{done.stderr[-3000:]}")
    return done.stdout


def status(app: App) -> dict[str, Any]:
    return json.loads(command(app, "status", "--json"))


def wait_until_stored(app: App, worker: Worker, count: int) -> None:
    """Events that wait behind another have no audit record yet, so only `semel status` shows them."""
    seen, moved = 0, time.monotonic()
    while (stored := sum(group["count"] for group in status(app)["open"])) != count:
        if stored > seen:
            seen, moved = stored, time.monotonic()
        if stored > count or time.monotonic() - moved > _STALL:
            raise worker.failure(f"has stored {stored} events, not {count}")
        worker.watch(1)


@contextmanager
def timed(app: App, worker: Worker, *arguments: str) -> Iterator[Stopwatch]:
    """Give a command, and start a stopwatch once it is in the control topic, so that its own work is not timed."""
    trial, control = app.trial, Settings(app.trial.name).control_topic
    stopwatch, before = Stopwatch(trial), trial.kafka.ends(control, 1)
    with Worker(app.command(*arguments), trial.directory) as process:
        while True:
            running = process.running
            if trial.kafka.ends(control, 1) != before:
                break
            if not running:
                raise Failed(f"`semel {' '.join(arguments)}` sent nothing:\n{process.output[-3000:]}")
            time.sleep(0.01)
        stopwatch.start(worker)
        yield stopwatch
        process.finish()
