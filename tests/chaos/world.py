"""The servers and the workers of one run."""

import os
import threading
import time
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from tests.chaos.admin import Admin
from tests.chaos.load import PARTITIONS, TOPIC, Feed
from tests.chaos.machine import APP, Machine
from tests.chaos.network import Network
from tests.chaos.receivers import Api, Mailbox, create_tables
from tests.chaos.targets import Targets
from tests.chaos.versions import Version
from tests.support.brokers import Brokers
from tests.support.kafka import BROKER_SETTINGS, Kafka
from tests.support.postgres import Postgres
from tests.support.waiting import until
from tests.support.workers import semel

GROUP = "chaos"
WORKERS = 3

# Three brokers share the machine with all the rest.
_LIGHT = {"_JAVA_OPTIONS": "-Xmx320m"}
_SETTINGS = BROKER_SETTINGS | {
    "num.network.threads": 1,
    "num.io.threads": 4,
    "background.threads": 2,
    "log.cleaner.backoff.ms": 2000,
    "auto.leader.rebalance.enable": "false",  # Leaders move when a fault says so.
    "quota.window.num": 2,  # Or a quota would take ten seconds to bite, and as long to let go.
}


class World(ExitStack):
    def __init__(self, directory, broker_count):
        super().__init__()
        self.directory = directory
        self.replicated = broker_count > 1
        self.over = threading.Event()
        #: Held while the only broker is away.
        self.broker_lock = threading.Lock()
        #: What a worker that starts now runs, and how many partitions its ledger has.
        self.version, self.partitions = Version(), PARTITIONS
        self.targets = Targets()
        self.repartitioning, self.repartitions_killed = False, 0
        self._broker_count = broker_count

    def start(self, planned):
        self.enter_context(patch.dict(os.environ, _LIGHT))
        self.network, listeners = Network(), [f"WORKER{n + 1}" for n in range(WORKERS)]
        self.brokers = self.enter_context(
            Brokers(
                self.directory, self._broker_count, _SETTINGS, listeners=listeners, advertise=self.network.advertise
            )
        )
        self.enter_context(self.network)
        self.admin = Admin(self.brokers)
        self.kafka = Kafka(self.brokers.address)
        self.until(lambda: len(self.kafka.admin.list_topics(timeout=60).brokers) == self._broker_count, "the brokers")
        self.kafka.create(TOPIC, PARTITIONS, replicas=self._broker_count)
        self.feed = Feed(self.kafka, planned)
        self.postgres = self.enter_context(Postgres())
        self.database = self.postgres.create_database()
        create_tables(self.database)
        self.mailbox = self.enter_context(Mailbox())
        self.api = self.enter_context(Api(self.mailbox))
        self.losses = [self.mailbox.losses, *self.api.losses.values(), *self.api.desk_losses.values()]
        self.machines = [
            Machine(self.directory / f"worker-{n + 1}", listener, self.env) for n, listener in enumerate(listeners)
        ]
        for machine in self.machines:
            self.callback(machine.kill)
            machine.start()

    def env(self, machine=None):
        """Of a worker on that machine, or else of an operator, whom no cut keeps from Kafka."""
        return {
            "CHAOS_BROKER": self.network.address(machine.listener) if machine else self.brokers.address,
            "CHAOS_DATA_DIR": machine.disk if machine else self.directory / "operator",
            "CHAOS_DATABASE": self.database,
            "CHAOS_HTTP": self.api.url,
            "CHAOS_SMTP": self.mailbox.url,
            "CHAOS_VERSION": self.version.number,
            "CHAOS_PARTITIONS": self.partitions,
            "CHAOS_STANDBYS": int(self.replicated),
        }

    def command(self, *arguments):
        """Run one of semel's, and log it."""
        done = semel("-A", APP, *arguments, env=self.env(), cwd=self.directory, timeout=300)
        self.note(f"{' '.join(map(str, arguments))} -> {done.returncode}\n{done.stdout}{done.stderr}")
        return done

    def note(self, text):
        with (self.directory / "operator.log").open("a") as log:
            print(time.strftime("%X"), text, file=log)

    def until(self, condition, what):
        """Wait long enough to outlast any faults that overlap, but not past the end of the run."""
        until(lambda: self.over.is_set() or condition(), 180, what)

    def within(self, seconds, condition):
        """The condition's value once it is true, or None after so long."""
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            if self.over.wait(0.1) or time.monotonic() > deadline:
                return None
        return value

    def listen(self, pattern):
        """A function that tells whether any worker has logged this from now on."""
        ears = [machine.listen(pattern) for machine in self.machines]
        return lambda: any(heard() for heard in ears)

    @contextmanager
    def without_kafka(self):
        """For the only broker. One that is stopping can answer that there are none, and librdkafka then gives up."""
        with self.broker_lock, self.feed.reconnecting():
            yield
            self.kafka.reconnect()

    def supervise(self):
        if not self.broker_lock.locked():  # Starting them in vain would only slow the broker's own start.
            for machine in self.machines:
                machine.supervise()

    def unread(self):
        """How many records of the source and the lane topic lie past the group's offsets."""
        kafka, unread = Kafka(self.kafka.address), 0  # An old client goes on asking brokers that no longer lead.
        for topic, count in ((TOPIC, PARTITIONS), (f"{GROUP}-orders-lanes", self.partitions)):
            committed = kafka.committed(GROUP, topic)
            for n in range(count):
                start, end = kafka.bounds(topic, n)
                unread += end - max(start, committed.get(n, 0))
        return unread
