"""One Kafka node, shared by every process that names its directory.

Whoever gets the directory's lock starts the JVM and hands the lock to it. So the lock is held for exactly
as long as a broker lives, however it ends, and a process that cannot get it has only to wait for an answer.
"""

import fcntl
import re
import secrets
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Self

from semel.broker.jvm import java
from semel.broker.ports import HOST, free_port, is_free
from semel.broker.probe import answers
from semel.broker.properties import DATA, server_properties
from semel.broker.tether import Tethered
from semel.core.errors import ConfigError, SemelError

_PATIENCE = 180  # Seconds. A start after a kill reads the newest segment of every partition.
_TRIES = 5

_FLAGS = (
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",  # Each killed JVM would leave a file in /tmp.
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
)
_FAST_START = ("-Xms128m", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
_FAST_RUN = ("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20")


class Broker:
    """Apache Kafka on loopback, with its data in `directory`. It ends with the process that started it.

    Without `port`, a free one is chosen once and remembered in the directory. `settings` override
    server.properties. `fast_start=False` trades a slower start for a faster broker. Nodes of one cluster share
    a `cluster_id`.
    """

    def __init__(
        self,
        directory: Path,
        *,
        port: int | None = None,
        settings: Mapping[str, str] = {},
        fast_start: bool = True,
        cluster_id: str | None = None,
    ) -> None:
        if port is not None and not 0 < port < 65536:
            raise ConfigError(f"port: {port} is not a port. Choose one from 1 to 65535.")
        self.directory = Path(directory).absolute()
        self.log = self.directory / "kafka.log"
        self._port_file = self.directory / "port"
        self._asked_port = port
        self._settings = dict(settings)
        self._fast_start = fast_start
        self._new_cluster_id = cluster_id or secrets.token_urlsafe(16)  # 16 bytes in URL-safe Base64.
        self._jvm: Tethered | None = None
        self._turn = threading.Lock()

    @property
    def port(self) -> int:
        """The same in every process. The very first start chooses again if something else has taken it."""
        if self._asked_port:
            return self._asked_port
        with self._in_directory():
            if not self._port_file.exists():
                self._remember(free_port(), replace=False)
            return self._remembered_port()

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def pid(self) -> int | None:
        """The JVM's process id, if it runs and this object started it."""
        jvm = self._jvm
        return jvm.process.pid if jvm and jvm.running else None

    def start(self) -> None:
        """Return once Kafka answers, having started it unless it already runs, here or in another process."""
        with self._turn:
            if self.pid:
                return
            self._end(signal.SIGKILL)  # Tidies up after a JVM that ended by itself.
            with self._in_directory(), (self.directory / "lock").open("ab") as lock:
                self._wait(lambda: self._launched(lock) or self._attached())

    def stop(self) -> None:
        """Shut down cleanly. A broker that another process started is left alone."""
        with self._turn:
            self._end(signal.SIGTERM)

    def kill(self) -> None:
        """Like `stop`, but with SIGKILL."""
        with self._turn:
            self._end(signal.SIGKILL)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _attached(self) -> bool:
        if self._answers(self.port):
            return True
        if self._port_file.exists() and (port := self._remembered_port()) != self.port and self._answers(port):
            raise ConfigError(
                f"The broker in {self.directory} already runs on port {port}, not {self.port}. "
                "Use that port, or stop it first."
            )
        return False

    def _launched(self, lock: IO[bytes]) -> bool:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        # Once a broker has served, clients may hold its address.
        movable = not self._asked_port and not self._cluster_id()
        try:
            for _ in range(_TRIES):
                self._prepare(movable)
                if not self._cluster_id():
                    self._format(lock)
                jvm = self._serve(lock)
                if jvm.running:
                    return True
                # A port that was free can be taken in the seconds before the JVM listens on it.
                if "Address already in use" not in self.log.read_text(errors="replace"):
                    break
            raise self._death(jvm)
        except BaseException:
            self._end(signal.SIGKILL)
            raise

    def _serve(self, lock: IO[bytes]) -> Tethered:
        jvm = self._run(lock, "kafka.Kafka", "server.properties")
        self._wait(lambda: not jvm.running or self._answers(self.port))
        return jvm

    def _prepare(self, movable: bool) -> None:
        if movable and not is_free(self.port):
            self._remember(free_port(), replace=True)
        # The port of a broker that was just killed can stay open a moment longer than its lock.
        if not _within(1, lambda: is_free(self.port)):
            other = "choose another" if self._asked_port else f"delete {self._port_file} to get another"
            raise SemelError(
                f"The embedded broker cannot listen on {self.address}: the port is in use or reserved. "
                f"Stop what uses it, or {other}."
            )
        self._remember(self.port, replace=True)
        properties = server_properties(self.port, free_port(besides=self.port), self._settings)
        (self.directory / "server.properties").write_text(properties)
        with suppress(FileNotFoundError):
            self.log.replace(self.directory / "kafka.previous.log")

    def _format(self, lock: IO[bytes]) -> None:
        options = (f"--cluster-id={self._new_cluster_id}", "--config=server.properties")
        tool = self._run(lock, "kafka.tools.StorageTool", "format", *options)
        self._wait(lambda: not tool.running)
        if tool.process.returncode:
            raise self._death(tool)

    def _run(self, lock: IO[bytes], *args: str) -> Tethered:
        self._end(signal.SIGKILL)
        command = java(*_FLAGS, *(_FAST_START if self._fast_start else _FAST_RUN), *args)
        self._jvm = Tethered(command, self.log, holds=lock, cwd=self.directory)
        return self._jvm

    def _end(self, first: signal.Signals) -> None:
        if self._jvm:
            self._jvm.end(first)
            self._jvm = None

    def _wait(self, condition: Callable[[], bool]) -> None:
        if not _within(_PATIENCE, condition):
            raise SemelError(f"The embedded broker did not answer on {self.address} in {_PATIENCE}s. See {self.log}.")

    def _death(self, jvm: Tethered) -> SemelError:
        text = self.log.read_text(errors="replace").strip()
        # The last exception named is the root of a chain of causes.
        causes = re.findall(r"[\w.]+(?:Exception|Error): .+", text) or text.splitlines() or ["it said nothing"]
        return SemelError(
            f"The embedded broker ended while starting, with exit code {jvm.process.returncode}: "
            f"{causes[-1]}\nIts log is {self.log}."
        )

    def _answers(self, port: int) -> bool:
        cluster_id = self._cluster_id()
        return cluster_id is not None and answers(port, cluster_id)

    def _cluster_id(self) -> str | None:
        meta = self.directory / self._settings.get("log.dirs", DATA).split(",")[0] / "meta.properties"
        found = meta.exists() and re.search(r"^cluster\.id=(.+)$", meta.read_text("latin-1"), re.MULTILINE)
        return found[1] if found else None

    def _remember(self, port: int, *, replace: bool) -> None:
        """Others read the file at any time, so it appears whole. Without `replace`, the first wins."""
        with tempfile.TemporaryDirectory(dir=self.directory) as scratch:
            draft = Path(scratch, "port")
            draft.write_text(f"{port}\n")
            if replace:
                draft.replace(self._port_file)
            else:
                with suppress(FileExistsError):
                    self._port_file.hardlink_to(draft)

    def _remembered_port(self) -> int:
        text = self._port_file.read_bytes().strip()
        if not (text.isdigit() and 0 < int(text) < 65536):
            raise SemelError(f"{self._port_file} does not hold a port. Delete it to get a new one.")
        return int(text)

    @contextmanager
    def _in_directory(self) -> Iterator[None]:
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise SemelError(
                f"The embedded broker cannot work in {self.directory}: {error}. "
                "Give it a directory that you can write to."
            ) from error


def _within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
