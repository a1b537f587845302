"""A child process that cannot outlive this one."""

import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

# The shell leaves a watchdog behind, then becomes the command. The watchdog waits on a pipe that the kernel
# closes however the parent dies. It signals its own process group, which unlike a pid cannot be reused.
# A portable shell can name only low descriptors, so the file to hold arrives as stdout and moves to 4.
_SCRIPT = """
exec 3<&0
(read -r _; kill -s "$0" 0) <&3 >/dev/null 2>&1 &
exec "$@" </dev/null 3<&- 4>&1 >&2
"""


class Tethered:
    """Runs `command` with its output appended to `log`, and sends it `parting` when this process ends.

    The child has its own session, so Ctrl-C in a terminal does not reach it. It keeps the file `holds` open,
    and so any lock on that file, for as long as it lives. `options` go to `subprocess.Popen`.
    """

    def __init__(
        self,
        command: Sequence[str],
        log: Path,
        *,
        holds: IO[bytes] | None = None,
        parting: signal.Signals = signal.SIGKILL,
        **options: Any,
    ) -> None:
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, parting.name.removeprefix("SIG"), *command],
                stdin=subprocess.PIPE,
                stdout=holds or subprocess.DEVNULL,
                stderr=output,
                start_new_session=True,
                **options,
            )

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def end(self, first: signal.Signals, patience: float = 30) -> None:
        """Send `first`, then SIGKILL after `patience` seconds. Returns once the child has gone."""
        self.process.send_signal(first)
        try:
            self.process.wait(patience)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        assert self.process.stdin
        self.process.stdin.close()  # Lets the watchdog go.
