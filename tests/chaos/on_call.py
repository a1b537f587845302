"""A person on call: follows the audit for events in doubt, looks at the receiver, and runs `semel resolve`."""

import json
import time
from collections import Counter

from confluent_kafka import Consumer, TopicPartition

from tests.chaos.load import PARTITIONS, Event
from tests.chaos.terms import CONCURRENCY
from tests.chaos.world import APP, GROUP
from tests.support.workers import semel

_SILENCE = 20


class Operator:
    def __init__(self, world):
        self._world = world
        self._waiting = {}  # The step, by event.
        self._positions = [0] * PARTITIONS
        self._connect()
        world.callback(lambda: self._audit.close())
        self.doubted = {step: set() for step in CONCURRENCY}
        self.unsettled = set()
        #: Those that were in doubt because their worker had gone.
        self.orphaned = {step: set() for step in CONCURRENCY}
        self.resolved = Counter()

    def attend(self):
        self._read()
        sent = {event for event, step in self._waiting.items() if event in self._world.api.taken[step]}
        for verdict, events in (("--done", sent), ("--not-done", self._waiting.keys() - sent)):
            if events:
                for event in self._resolve(verdict, events):
                    self.resolved[self._waiting.pop(event), verdict] += 1

    def _connect(self):
        options = {"enable.auto.commit": False, "isolation.level": "read_committed", "auto.offset.reset": "error"}
        self._audit = Consumer(self._world.kafka.config | {"group.id": "operator"} | options)
        self._audit.assign([TopicPartition(f"{GROUP}-audit", *at) for at in enumerate(self._positions)])
        self._heard = [time.monotonic()] * PARTITIONS

    def _read(self):
        while records := self._audit.consume(10_000, 0):
            for record in records:
                if record.error():
                    self._log(f"reading the audit: {record.error()}")
                    continue
                self._positions[record.partition()] = record.offset() + 1
                self._heard[record.partition()] = time.monotonic()
                if b'"outcome":"in_doubt"' in record.value():
                    self._note(json.loads(record.value()))
                elif self.unsettled and b'"outcome":"completed"' in record.value():
                    event = Event.parse(*json.loads(record.value())["key"])
                    self.unsettled.discard(event)
                    self._waiting.pop(event, None)
        # A broker that is stopping can leave a consumer with none, and so silent for good.
        if time.monotonic() > min(self._heard) + _SILENCE:
            self._audit.close()
            self._connect()

    def _note(self, record):
        step = record["step"]
        assert step in CONCURRENCY, f"only an unsafe step may be in doubt: {record}"
        event = Event.parse(*record["key"])
        self.doubted[step].add(event)
        self.unsettled.add(event)
        if "its worker stopped" in record["error"]:
            self.orphaned[step].add(event)
        # `verify` has had its turn, so the claim's deadline is past and the receiver has the last word.
        if "; verify " in record["error"]:
            self._waiting[event] = step

    def _resolve(self, verdict, events):
        """Those for which the decision was applied or queued. There are none while the broker is away."""
        command = ["resolve", "orders", *(event.id for event in events), verdict, "--json"]
        done = semel("-A", APP, *command, env=self._world.env, cwd=self._world.directory)
        self._log(f"{' '.join(command)} -> {done.returncode}\n{done.stdout}{done.stderr}")
        answers = map(json.loads, done.stdout.splitlines())
        return {Event.parse(*answer["key"]) for answer in answers if answer["outcome"] != "passed_over"}

    def _log(self, text):
        with (self._world.directory / "operator.log").open("a") as log:
            print(time.strftime("%X"), text, file=log)
