"""An operator's desk: real workers, a receiver that follows a script, and the operations on real Kafka."""

import asyncio
import secrets
from contextlib import contextmanager

from aiohttp import web

from semel.core.settings import Settings
from semel.kafka.connection import connect
from semel.operations.decisions import Decision, decide
from semel.operations.events import list_events
from semel.operations.selection import Selector
from semel.pipeline.pipeline import Pipeline
from tests.operations import desk_app
from tests.support.receiver import Receiver
from tests.support.waiting import until
from tests.support.workers import Workers, semel

APP = "tests.operations.desk_app:app"
_OPTIONS = {"wait", "dry_run", "everything", "now"}


class Desk:
    def __init__(self, kafka, receiver, workers, names):
        self.kafka, self.name, self._workers = kafka, f"t{secrets.token_hex(4)}", workers
        self.settings = Settings(self.name, kafka.address)
        self.pipelines = desk_app.pipelines(Pipeline, self.name, names)
        self.env = {
            "DESK_NAME": self.name,
            "DESK_BROKER": kafka.address,
            "DESK_URL": receiver.url,
            "DESK_PIPELINES": " ".join(names),
            "DESK_DIR": workers.directory / "operator",
        }
        #: (step, what it was told, how it ended), in order.
        self.calls = []
        self._script = {}
        receiver.respond = self._respond
        for pipeline in self.pipelines.values():
            kafka.create(pipeline.topics[0], 2)

    def start(self, **env):
        """A worker with an empty disk."""
        directory = self._workers.directory / f"data-{len(self._workers.started)}"
        return self._workers(APP, env=self.env | {"DESK_DIR": directory} | env)

    def send(self, pipeline, *ids, lane=None, **endings):
        """`endings` say, by step, how the first event's next calls end: ok, lost, reject or hold."""
        self._script |= {(step, ids[0]): text.split("|") for step, text in endings.items()}
        events = [{"id": id, "lane": lane or ids[0]} for id in ids]
        self.kafka.produce(self.pipelines[pipeline].topics[0], events, partition=0)

    def effects(self, step, *ids):
        """What the receiver acted on, whether or not its reply arrived."""
        acted = [told["id"] for name, told, ending in self.calls if name == step and ending in ("ok", "lost")]
        return [id for id in acted if not ids or id in ids]

    def told(self, step, id):
        return [told for name, told, _ in self.calls if (name, told["id"]) == (step, id)]

    def run(self, operation, *args, **options):
        async def work():
            async with connect(self.settings) as log:
                return await operation(log, self.settings, *args, **options)

        return asyncio.run(work())

    def open(self, pipeline, *ids, **filters):
        return self.run(list_events, self.pipelines[pipeline], _selector(ids, **filters))

    def reaches(self, pipeline, id, status):
        return until(lambda: self.open(pipeline, id, statuses=[status]), what=f"{id} to be {status}")[0]

    def decide(self, pipeline, action, *ids, filters=None, **details):
        options = {"wait": 30} | {name: details.pop(name) for name in _OPTIONS & details.keys()}
        selector, decision = _selector(ids, **filters or {}), Decision(action, **details)
        return self.run(decide, self.pipelines[pipeline], selector, decision, **options)

    def audit(self, outcome, *ids):
        records = self.kafka.json(self.settings.audit_topic)
        return [each for each in records if each["outcome"] == outcome and (not ids or each["key"] == list(ids))]

    def semel(self, *args, **options):
        return semel("-A", APP, *args, env=self.env, **options)

    async def _respond(self, request):
        step, told = request.path[1:], request.json
        ending = (self._script.get((step, told["id"])) or ["ok"]).pop(0)
        self.calls.append((step, told, ending))
        return web.Response(text=ending)


@contextmanager
def open_desk(kafka, directory, *names):
    with Receiver() as receiver, Workers(directory) as workers:
        yield Desk(kafka, receiver, workers, names)
        for worker in workers.started:
            print(worker.log[-5000:])  # shown beside a failure


def _selector(ids, **filters):
    return Selector([id if isinstance(id, tuple) else (id,) for id in ids] or None, **filters)
