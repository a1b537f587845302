"""The servers and the workers of one run."""

import shutil
import threading
from contextlib import ExitStack

from confluent_kafka import Consumer, TopicPartition

from semel.broker import Broker
from tests.chaos.load import PARTITIONS, TOPIC, Feed
from tests.chaos.receivers import Api, Mailbox, create_tables
from tests.support.kafka import BROKER_SETTINGS, Kafka
from tests.support.postgres import Postgres
from tests.support.waiting import until
from tests.support.workers import Worker

APP = "tests.chaos.app:app"
GROUP = "chaos"
WORKERS = 3


class Machine:
    """A disk, and one worker after another on it."""

    def __init__(self, directory, env):
        directory.mkdir()
        self.directory = directory
        self.disk = directory / "disk"
        self.backup = directory / "backup"
        self.lives = []
        #: Workers that ended by themselves after they had joined the group.
        self.deaths = []
        #: Held while the worker is meant to be down.
        self.lock = threading.Lock()
        self._env = env | {"CHAOS_DATA_DIR": self.disk}

    @property
    def worker(self):
        return self.lives[-1]

    @property
    def joined(self):
        return "runs partitions" in self.worker.log

    def start(self):
        output = self.directory / f"{len(self.lives) + 1:03}.log"
        self.lives.append(Worker(APP, output=output, env=self._env, cwd=self.directory))

    def supervise(self):
        """A worker may refuse to start while its database or its broker is away."""
        with self.lock:
            if not self.worker.running:
                if self.joined:
                    self.deaths.append(self.worker)
                self.kill()
                self.start()

    def kill(self):
        if self.lives:
            self.worker.kill()

    def back_up(self):
        shutil.rmtree(self.backup, ignore_errors=True)
        self.disk.mkdir(exist_ok=True)
        shutil.copytree(self.disk, self.backup)


class World(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.over = threading.Event()
        #: Held while the broker is away.
        self.broker_lock = threading.Lock()

    def start(self, planned):
        self.broker = Broker(self.directory / "broker", settings=BROKER_SETTINGS)
        self.callback(self.broker.kill)
        self.broker.start()
        self.kafka = Kafka(self.broker.address)
        self.kafka.create(TOPIC, PARTITIONS)
        self.outsider = self._outsider()
        self.callback(lambda: self.outsider.close())
        self._event_count = len({event for _, event in planned})
        self.feed = Feed(self.kafka, planned)
        self.postgres = self.enter_context(Postgres())
        self.database = self.postgres.create_database()
        create_tables(self.database)
        self.mailbox = self.enter_context(Mailbox())
        self.api = self.enter_context(Api(self.mailbox))
        self.losses = [self.mailbox.losses, *self.api.losses.values(), *self.api.desk_losses.values()]
        self.env = {
            "CHAOS_BROKER": self.broker.address,
            "CHAOS_DATABASE": self.database,
            "CHAOS_HTTP": self.api.url,
            "CHAOS_SMTP": self.mailbox.url,
            "CHAOS_DATA_DIR": self.directory / "operator",
        }
        self.machines = [Machine(self.directory / f"worker-{n + 1}", self.env) for n in range(WORKERS)]
        for machine in self.machines:
            self.callback(machine.kill)
            machine.start()

    @property
    def all_charged(self):
        """A fault that comes this late may find no call to strike."""
        return len(self.api.charges) >= self._event_count

    def until(self, condition, what):
        """Wait long enough to outlast any faults that overlap, but not past the end of the run."""
        until(lambda: self.over.is_set() or condition(), 180, what)

    def restart_broker(self, end):
        """A broker that is stopping can answer that there are none, after which librdkafka never connects again."""
        with self.broker_lock:
            end()
            with self.feed.reconnecting():
                self.broker.start()
                self.kafka.reconnect()
            self.outsider.close()
            self.outsider = self._outsider()

    def supervise(self):
        if not self.broker_lock.locked():  # Starting them in vain would only slow the broker's own start.
            for machine in self.machines:
                machine.supervise()

    def _outsider(self):
        # It never joins. librdkafka's admin client would do, but can crash when it asks a broker that is starting.
        return Consumer(self.kafka.config | {"group.id": GROUP, "enable.auto.commit": False})

    def committed(self, topic, partition):
        [at] = self.outsider.committed([TopicPartition(topic, partition)], 30)
        return max(at.offset, 0)

    def unread(self):
        """How many records of the source and the lane topic lie past the group's offsets."""
        return sum(
            self.outsider.get_watermark_offsets(TopicPartition(topic, n), 30)[1] - self.committed(topic, n)
            for topic in (TOPIC, f"{GROUP}-orders-lanes")
            for n in range(PARTITIONS)
        )
