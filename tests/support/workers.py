"""semel's command line, run as real processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from semel.broker.tether import Tethered

ROOT = Path(__file__).resolve().parents[2]
SEMEL = [sys.executable, "-m", "semel"]
#: It outlasts a stall of the machine. A worker that its group drops starts nothing until its running calls have
#: ended, and others may repeat them. A shorter session only spares the wait after a kill.
LONG_SESSION = "8s"


def semel(*args, env=None, cwd=None, input=None, timeout=120):
    """Run one command to its end. Its `stdout` and `stderr` are text; a failure does not raise."""
    return subprocess.run(
        [*SEMEL, *map(str, args)],
        env=_environment(env),
        cwd=cwd,
        input=input or "",
        capture_output=True,
        text=True,
        timeout=timeout,
    )


class Worker:
    """Starts `semel -A app run *args`, or else `command`. `env` adds to this process's environment."""

    def __init__(self, app=None, *args, output, command=None, env=None, cwd=None):
        self.command = [str(part) for part in command or [*SEMEL, "-A", app, "run", *args]]
        self.output = Path(output)
        self._child = Tethered(self.command, self.output, env=_environment(env), cwd=cwd)
        self.process = self._child.process
        self.pid = self.process.pid

    @property
    def log(self):
        """All that it has written so far, to stdout and stderr."""
        return self.output.read_text(errors="replace")

    @property
    def running(self):
        return self._child.running

    def kill(self):
        """SIGKILL. Returns once it has gone."""
        self._child.end(signal.SIGKILL)

    def terminate(self):
        """SIGTERM. Returns at once; `wait` gives the exit code."""
        self.process.terminate()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def wait(self, timeout=120):
        """Its exit code."""
        return self.process.wait(timeout)


class Workers:
    """Called like `Worker`, starts one with its output in `directory`, which is also the default `cwd`.

    Leaving the `with` block kills all that still run.
    """

    def __init__(self, directory):
        self.directory = Path(directory)
        self.started = []

    def __call__(self, *args, cwd=None, **options):
        output = self.directory / f"worker-{len(self.started) + 1}.log"
        self.started.append(Worker(*args, output=output, cwd=cwd or self.directory, **options))
        return self.started[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.started:
            worker.kill()


def _environment(extra):
    # With the checkout on the path, an app can live in a module under tests/.
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    base = {**os.environ, "PYTHONPATH": path, "PYTHONUNBUFFERED": "1", "SEMEL_LOG_FORMAT": "text"}
    return base | {name: str(value) for name, value in (extra or {}).items()}
