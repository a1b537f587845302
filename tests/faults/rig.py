"""One app as its user has it: a TOML file, topics, a receiver, and workers that each have a disk."""

import json
import secrets
import shutil
from collections import Counter
from contextlib import ExitStack, closing

from confluent_kafka import Producer

from semel.ledger.formats import SEEN
from semel.ledger.rocks import RocksStore
from tests.faults.sink import Sink
from tests.support.waiting import until
from tests.support.workers import Workers

#: Runs a test on a pipeline of each kind, named as here.
ROUTES = {"routed": False, "partitioned": True}


class Rig:
    def __init__(self, kafka, directory):
        self.kafka = kafka
        self.directory = directory
        self.name = f"t{secrets.token_hex(4)}"
        self.pipelines = {}
        #: More options for the app.
        self.options = {}
        self._exits = ExitStack()

    def __enter__(self):
        self.sink = self._exits.enter_context(Sink())
        self.workers = self._exits.enter_context(Workers(self.directory))
        return self

    def __exit__(self, *_):
        self._exits.close()

    def pipeline(self, name, *steps, partitions=1, **options):
        """Add a pipeline and its topic. Its key is `id`, and its step a PUT, unless others are given."""
        self.pipelines[name] = {"key": "id", "remember": "1d", "start": "earliest"} | options
        self.pipelines[name]["steps"] = list(steps) or [self.put(name)]
        if "topic" not in options:
            self.pipelines[name]["topic"] = self.kafka.create(f"{self.name}-{name}", partitions)
        return self.pipelines[name]

    def put(self, pipeline, path="{id}", **options):
        return {"name": "call", "type": "http_put", "url": f"{self.sink.url}/{pipeline}/{path}"} | options

    def unsafe(self, pipeline, path="{id}", **options):
        return self.put(pipeline, path, type="http_post", **options)

    def keyed(self, pipeline, path="{id}", **options):
        return self.unsafe(pipeline, path, key_window="1h", **options)

    def topic(self, pipeline):
        return self.pipelines[pipeline]["topic"]

    def changelog(self, pipeline, table="seen"):
        return f"{self.name}-{pipeline}-{table}-changelog"

    def send(self, pipeline, *values, **options):
        self.kafka.produce(self.topic(pipeline), values, **options)

    def send_ids(self, pipeline, ids, **options):
        self.send(pipeline, *({"id": id} for id in ids), **options)

    def abort(self, topic, values, key=None):
        """Write a transaction to partition 0 and abort it. It takes an offset for each value, and one more."""
        _, end = self.kafka.bounds(topic)
        producer = Producer(self.kafka.config | {"transactional.id": f"{self.name}-aborter"})
        producer.list_topics(topic, timeout=60)
        producer.init_transactions(60)
        producer.begin_transaction()
        for value in values:
            producer.produce(topic, value, key=key, partition=0)
        producer.flush(60)
        producer.abort_transaction(60)
        until(lambda: self.kafka.bounds(topic)[1] == end + len(values) + 1)

    def start(self, *args, disk="a", env=None, session="2s"):
        app = {"name": self.name, "broker": self.kafka.address, "session_timeout": session} | self.options
        app["data_dir"] = str(self.directory / disk)
        file = self.directory / f"app-{len(self.workers.started) + 1}.toml"
        file.write_text(f"app = {_toml(app)}\npipelines = {_toml(self.pipelines)}\n")
        return self.workers(file, *args, env=env)

    def run(self, *, exit_code=0, **options):
        """Run a worker until it is idle or gives up, and return its output."""
        worker = self.start("--until-idle", **options)
        self.until(lambda: not worker.running, "the worker to end")
        assert worker.wait() == exit_code, worker.log
        return worker.log

    def stop(self, *workers):
        for worker in workers:
            worker.terminate()
        for worker in workers:
            assert worker.wait(60) == 0, worker.log

    def lose(self, disk="a"):
        shutil.rmtree(self.directory / disk)

    def until(self, condition, what=""):
        """As `until`, with the workers' output in the failure."""
        __tracebackhide__ = True
        try:
            return until(condition, what=what)
        except AssertionError as error:
            for worker in self.workers.started:
                error.add_note(f"--- {worker.output.name} (exit code: {worker.process.poll()})\n{worker.log[-3000:]}")
            raise

    def until_owned(self):
        self.until(lambda: all(map(self.committed, self.pipelines)), "every pipeline's first commit")

    def until_audited(self, outcome, **counts):
        """Wait until each of these pipelines has that many records of an outcome."""

        def reached():
            found = Counter(record["pipeline"] for record in self.audit(outcome=outcome))
            return all(found[pipeline] >= count for pipeline, count in counts.items())

        self.until(reached, f"{outcome}: {counts}")

    def calls(self, pipeline, id=None):
        path = f"/{pipeline}/"
        requests = [request for request in self.sink.requests if request.path.startswith(path)]
        return requests if id is None else [request for request in requests if request.path == f"{path}{id}"]

    def effects(self, pipeline):
        """How often the sink applied each id."""
        path = f"/{pipeline}/"
        return Counter(each.path.removeprefix(path) for each in list(self.sink.applied) if each.path.startswith(path))

    def audit(self, pipeline=None, outcome=None):
        records = self.kafka.json(f"{self.name}-audit")
        return [r for r in records if pipeline in (None, r["pipeline"]) and outcome in (None, r["outcome"])]

    def outcomes(self, pipeline):
        """The audit's verdicts, counted, without the steps on the way to them."""
        outcomes = (record["outcome"] for record in self.audit(pipeline))
        return Counter(outcome for outcome in outcomes if outcome not in ("step_done", "retrying"))

    def dead_letters(self, pipeline):
        letters = self.kafka.read(f"{self.name}-dead-letters")
        return [each for each in letters if json.loads(each.headers["semel.audit"])["pipeline"] == pipeline]

    def committed(self, pipeline):
        return self.kafka.committed(self.name, self.topic(pipeline))

    def rewind(self, pipeline, offset=0):
        """As an outside tool would, while no worker runs."""
        until(lambda: not self.kafka.members(self.name))
        self.kafka.reset(self.name, self.topic(pipeline), offset)

    def key_changes(self, pipeline):
        """The changelog's records of keys. A tombstone has no value."""
        return [record for record in self.kafka.read(self.changelog(pipeline)) if record.key.startswith(SEEN)]

    def keys_in_changelog(self, pipeline):
        return sum(value is not None for value in {r.key: r.value for r in self.key_changes(pipeline)}.values())

    def keys_on_disk(self, pipeline, disk="a"):
        """In partition 0, once its worker has stopped."""
        directory = self.directory / disk / "ledgers" / self.name / pipeline / "0"
        assert directory.is_dir()
        with closing(RocksStore(directory)) as store:
            return len(store.scan(SEEN, bytes([SEEN[0] + 1]), 10**6))


def once(ids):
    """What `effects` is if each of these happened exactly once."""
    return dict.fromkeys(map(str, ids), 1)


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(name)} = {_toml(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)
