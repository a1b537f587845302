"""Real workers mirror the story "postgres" as it happens, from JSON and from Avro, and are killed and rewound."""

import shutil
from pathlib import Path

import psycopg

from tests.debezium.comparison import differences
from tests.debezium.postgres_source import KEYS, rows_of
from tests.support.waiting import until

_APP = Path(__file__).with_name("mirror.toml")
_ENDS = {"completed", "duplicate", "skipped"}


class Mirror:
    def __init__(self, lab, workers, format):
        self.format = format
        self._lab, self._workers = lab, workers
        self._url = lab.postgres.create_database()
        self._topics = [f"pg.public.{table}.{format}" for table in KEYS]
        self._ledgers = 0
        self._worker = None
        self.forget()

    def forget(self):
        """Start under a new name, and so with an empty ledger: the sink sees every change again."""
        if self._worker:
            self._worker.kill()
        self._ledgers += 1
        self._name, self._readings = f"mirror-{self.format}-{self._ledgers}", {}
        self._start()

    def kill_while_writing(self, changes):
        """A lock holds its writes up while `changes` are made. It dies there, and loses its disk."""
        with psycopg.connect(self._url) as locker:
            locker.execute("LOCK TABLE items IN EXCLUSIVE MODE")
            result = changes()
            waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'items'::regclass"
            until(lambda: locker.execute(waiting).fetchone()[0], 120)
            self._worker.kill()
        shutil.rmtree(self._home)
        self._start()
        return result

    def rewind(self):
        self._worker.kill()
        until(lambda: not self._lab.kafka.members(self._name))
        self._readings = {place: count + 1 for place, count in self._times_ended().items()}
        for topic in self._topics:
            self._lab.kafka.reset(self._name, topic, 0)
        self._start()

    def check(self, rows):
        """Once every record has ended, the mirror is compared once: it has no second chance."""
        records = [record for topic in self._topics for record in self._lab.kafka.read(topic) if record.value]
        places = [(record.topic, record.partition, record.offset) for record in records]

        def settled():
            assert self._worker.running, self._worker.log[-5000:]
            ended = self._times_ended()
            return all(ended.get(place, 0) >= self._readings.get(place, 1) for place in places)

        until(settled, 300, what=f"{self._name} to finish. Its log is {self._worker.output}")
        with psycopg.connect(self._url) as target:
            for table, wanted in rows.items():
                found = differences(table, wanted, rows_of(target, table), self.format)
                assert not found, f"{self._name}: {table} has {len(found)} differences: {found[:10]}"
        return len(records)

    def _times_ended(self):
        ended = {}
        audit = [record for record in self._lab.kafka.json(f"{self._name}-audit") if record.get("source")]
        wrong = [record for record in audit if record["outcome"] in ("failed", "invalid", "held")]
        assert not wrong, wrong[0]
        # A copy is a duplicate even while the first is open, so the first has to be waited for.
        done = {tuple(record["key"]) for record in audit if record["outcome"] == "completed"}
        for record in audit:
            if record["outcome"] in _ENDS and tuple(record.get("key") or ()) in done:
                place = tuple(record["source"][part] for part in ("topic", "partition", "offset"))
                ended[place] = ended.get(place, 0) + 1
        return ended

    def _start(self):
        self._home = self._lab.directory / self._name
        self._home.mkdir(exist_ok=True)
        env = {
            "NAME": self._name,
            "KAFKA_BROKER": self._lab.kafka.address,
            "REGISTRY_URL": self._lab.registry.url,
            "DATABASE_URL": self._url,
            "SUFFIX": self.format,
            "FORMAT": "registry" if self.format == "avro" else "json",
        }
        self._worker = self._workers(_APP, env=env, cwd=self._home)


def prove(lab, workers, story):
    """Raises unless the mirrors equal the source after each stage."""
    title, stage = next(story)
    mirrors = [Mirror(lab, workers, format) for format in ("json", "avro")]

    def check(what, stage):
        records = [mirror.check(stage.rows) for mirror in mirrors][-1]
        print(f"Equal after {what}: {sum(map(len, stage.rows.values()))} rows, {records} records.", flush=True)

    def each(action, what, stage):
        for mirror in mirrors:
            action(mirror)
        check(what, stage)

    check(title, stage)
    each(Mirror.forget, "the same again with an empty ledger", stage)

    first, second = mirrors
    title, stage = first.kill_while_writing(lambda: second.kill_while_writing(lambda: next(story)))
    check(f"{title}, with semel killed as it wrote", stage)

    for title, stage in story:
        check(title, stage)
    each(Mirror.rewind, "a kill and a rewind", stage)
    each(Mirror.forget, "a kill and everything again with an empty ledger", stage)
