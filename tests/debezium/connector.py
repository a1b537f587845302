"""Real Debezium, as a process that writes to Kafka."""

import itertools
import os
import shutil
import signal
import subprocess
from pathlib import Path

from semel.broker.jvm import classpath
from semel.broker.tether import Tethered
from tests.debezium.recording import FORMATS, Record
from tests.support.waiting import until

VERSION = "3.7.1.Final"
_MODULES = ("embedded", "connector-postgres", "connector-mysql")
_DEBEZIUM = "+".join(
    [*(f"io.debezium:debezium-{name}:{VERSION}" for name in _MODULES), "org.slf4j:slf4j-simple:1.7.36"]
)
_AVRO = "io.apicurio:apicurio-registry-utils-converter:2.6.13.Final"


class Connectors:
    """One for each of `settings`, whose keys are their topics' prefixes. `source` has `run` and `connector`."""

    def __init__(self, lab, source, settings):
        self._lab, self._source = lab, source
        self.directory = lab.directory / f"debezium-{next(iter(settings))}"
        self.directory.mkdir()
        self._log = self.directory / "debezium.log"
        self._prefixes = list(settings)
        self._marks = itertools.count(1)
        self._taken = {}
        self._process = None
        for prefix, own in settings.items():
            properties = source.connector(prefix) | own
            properties |= {"name": prefix, "topic.prefix": prefix, "offset.storage.file.filename": f"{prefix}.offsets"}
            lines = (f"{name}={value}\n" for name, value in properties.items())
            (self.directory / f"{prefix}.properties").write_text("".join(lines))
        source.run("CREATE TABLE marks (id int PRIMARY KEY)")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        if not (javac := shutil.which("javac")):
            raise SystemExit("This needs javac. Install a JDK, 17 or later.")
        classes = self._lab.directory / "classes"
        path = os.pathsep.join(map(str, [classes, *classpath(_DEBEZIUM), *classpath(_AVRO)]))
        if not classes.exists():
            relay = Path(__file__).with_name("Relay.java")
            subprocess.run([javac, "-proc:none", "-cp", path, "-d", classes, relay], check=True)
        java = [
            str(Path(javac).resolve().with_name("java")),
            "-XX:TieredStopAtLevel=1",
            "-XX:+UseSerialGC",
            "-cp",
            path,
        ]
        arguments = [
            self._lab.kafka.address,
            self._lab.registry.url,
            *(f"{each}.properties" for each in self._prefixes),
        ]
        self._log_start = self._log.stat().st_size if self._log.exists() else 0
        self._process = Tethered([*java, "Relay", *arguments], self._log, cwd=self.directory)

    def stop(self):
        """It stores its offsets."""
        self._process.end(signal.SIGTERM, 60)

    def kill(self):
        if self._process:
            self._process.end(signal.SIGKILL)

    def forget_offsets(self):
        for file in self.directory.glob("*.offsets"):
            file.unlink()

    def wait_for(self, text, times=1):
        """Until it has logged this since its start."""

        def logged():
            log = self._log.read_bytes()[self._log_start :].decode(errors="replace")
            assert self._process.running, f"Debezium has ended:\n{log[-6000:]}"
            return log.count(text) >= times

        until(logged, 300, what=f'"{text}" in {self._log}')

    def catch_up(self):
        """Until all that the source has committed is in Kafka."""
        mark = next(self._marks)
        self._source.run(f"INSERT INTO marks VALUES ({mark})")
        self.wait_for(f".marks Struct{{id={mark}}}", len(self._prefixes))

    def take(self, topic):
        """In each format, the records that a topic has gained since the last time."""
        found = {}
        for format in FORMATS:
            taken = self._taken.setdefault((topic, format), set())
            new = [m for m in self._lab.kafka.read(f"{topic}.{format}") if (m.partition, m.offset) not in taken]
            taken.update((m.partition, m.offset) for m in new)
            new.sort(key=lambda message: message.timestamp)
            found[format] = [Record(m.key, m.value, tuple(m.headers.items())) for m in new]
        return found
