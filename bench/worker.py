"""A contender's process, and what it uses."""

import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from bench.lab import Failed
from semel.broker.tether import Tethered

MB = 1_000_000


class Worker:
    def __init__(self, command: Sequence[object], directory: Path) -> None:
        self._log = directory / f"worker-{time.monotonic_ns()}.log"
        self._peak = 0
        self.started = time.time()
        self._child = Tethered([str(part) for part in command], self._log, cwd=directory)
        self.process = psutil.Process(self._child.process.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        self._child.end(signal.SIGKILL)

    def stop(self) -> None:
        self._child.end(signal.SIGTERM, patience=60)

    def finish(self) -> None:
        """Wait for a process that ends by itself. Fails unless it succeeds."""
        if code := self._child.process.wait():
            raise self.failure(f"ended with code {code}")

    @property
    def running(self) -> bool:
        return self._child.running

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def failure(self, what: str) -> Failed:
        return Failed(f"The worker {what}. The end of its output:\n{self.output[-3000:]}")

    def check(self) -> None:
        if not self._child.running:
            raise self.failure(f"ended with code {self._child.process.returncode}")
        self._peak = max(self._peak, self.process.memory_info().rss)

    def cpu(self) -> float:
        """Seconds so far, in all of its threads."""
        self.check()
        times = self.process.cpu_times()
        return times.user + times.system

    def peak_mb(self) -> float:
        """The most resident memory so far. Where the kernel does not keep it, the most that `check` saw."""
        self.check()
        if sys.platform == "linux":
            status = Path(f"/proc/{self.process.pid}/status").read_text()
            return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / MB
        return self._peak / MB

    def peak_mb_at_end(self) -> float:
        """Wait as `finish` does. Returns the last peak that could be read."""
        peak = 0.0
        while self.running:
            with suppress(Failed, psutil.Error, OSError, IndexError):  # it has just ended
                peak = self.peak_mb()
            time.sleep(0.1)
        self.finish()
        return peak

    def watch(self, seconds: float) -> float:
        """Let it run. Returns the percentage of a core that it used."""
        began, before = time.monotonic(), self.cpu()
        while time.monotonic() < began + seconds:
            time.sleep(0.2)
            self.check()
        return 100 * (self.cpu() - before) / (time.monotonic() - began)
