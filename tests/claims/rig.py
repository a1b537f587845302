"""Workers of `tests.claims.app`, and a receiver that can keep their calls waiting."""

import asyncio
import json
import threading
from collections import Counter
from contextlib import contextmanager

from aiohttp import web
from confluent_kafka import Producer

from tests.support.waiting import until
from tests.support.workers import LONG_SESSION

CONCURRENCY = 4
PARTITIONS = 3


class Rig:
    def __init__(self, kafka, name, receiver, workers):
        self.kafka, self.name, self.receiver, self._workers = kafka, name, receiver, workers
        #: Calls for these ids have their effect, but get no reply while they are in the set.
        self.hold = set()
        self.count = 0
        receiver.respond = self._respond
        kafka.create(name, PARTITIONS)

    def start(self, *args, function="send", session=LONG_SESSION, **options):
        env = {
            "NAME": self.name,
            "BROKER": self.kafka.address,
            "RECEIVER": self.receiver.url,
            "DATA_DIR": f"disk-{len(self._workers.started)}",
            "SESSION": session,
            "FUNCTION": function,
            "OPTIONS": json.dumps({"concurrency": CONCURRENCY, "timeout": "60s"} | options),
        }
        return self._workers("tests.claims.app:app", *args, env=env)

    def send(self, count, partition=None):
        """Events with the next `count` ids, from 0."""
        events = [{"id": id} for id in range(self.count, self.count + count)]
        spread = partition if partition is not None else lambda _, event: event["id"] % PARTITIONS
        self.kafka.produce(self.name, events, partition=spread)
        self.count += count

    @contextmanager
    def load(self):
        """Keep some events waiting for the workers at all times, through broker restarts too."""
        producer, over = Producer(self.kafka.config | {"enable.idempotence": True}), threading.Event()

        def feed():
            while not over.wait(0.05):
                while self.count < len(self.calls()) + 60:
                    producer.produce(self.name, json.dumps({"id": self.count}), partition=self.count % PARTITIONS)
                    self.count += 1

        thread = threading.Thread(target=feed)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
        assert producer.flush(60) == 0

    def calls(self, path="/send"):
        return [request for request in self.receiver.requests if request.path == path]

    def effects(self, worker=None):
        """How often each id was sent."""
        bodies = [call.json for call in self.calls()]
        return Counter(body["id"] for body in bodies if worker is None or body["pid"] == worker.pid)

    def once_each(self):
        return Counter(range(self.count))

    def ids(self, *outcomes):
        """The events that have had one of these outcomes."""
        audit = self.kafka.json(f"{self.name}-audit")
        return {int(record["key"][0]) for record in audit if record["outcome"] in outcomes}

    def wait_for_calls(self, count, worker=None):
        """Until there are `count` more than now."""
        goal = self.effects(worker).total() + count
        until(lambda: self.effects(worker).total() >= goal, what=f"{count} more calls")

    def settle(self):
        """Wait until every event is completed or stuck, and return those that were ever in doubt."""
        until(lambda: len(self.ids("completed", "in_doubt", "failed")) == self.count, what="every event to end")
        assert not self.ids("failed")
        return self.ids("in_doubt")

    async def _respond(self, request):
        id = request.json["id"]
        if request.path == "/verify":
            return web.json_response(id in self.effects())
        await asyncio.sleep(0.05)  # Under load, some call is then always running.
        while id in self.hold:
            await asyncio.sleep(0.02)
        return web.json_response(None)
