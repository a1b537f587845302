"""What real Debezium sent, replayed through the engine into `sql_mirror` on PostgreSQL."""

import itertools
import json
import random

import psycopg
import pytest

import semel
from semel.core.json import loads
from semel.testing import Message, Simulation
from semel_processors import SqlMirror
from tests.debezium.comparison import differences
from tests.debezium.postgres_source import rows_of
from tests.debezium.recording import FORMATS, load

# With no schema, the user makes the table and says what the values are.
BARE_TABLES = {
    "postgres": """id bigint PRIMARY KEY, medium integer, price numeric(10, 2), free numeric, name text, token uuid,
        instant timestamptz, tree jsonb, blob bytea, body text, numbers integer[], words text[], tokens uuid[]""",
    "mysql": "id bigint PRIMARY KEY, count integer, price numeric(10, 2), day date, name text, filled integer",
}
BARE_COLUMNS = {
    "postgres": {
        "price": "decimal(after.price, 2)",
        "free": "decimal(after.free)",
        "tree": "parse_json(after.tree)",
        "blob": "from_base64(after.blob)",
    },
    "mysql": {"price": "decimal(after.price, 2)", "day": "date(after.day)"},
}
# What the manual says is not supported.
LEFT_OUT = "a compressed transaction"


def parsed(name, text):
    """`parse_json()` keeps a number's value, and not its trailing zeros."""
    return repr(loads(text.encode())) if name == "tree" else text


class Replay:
    def __init__(self, url, source, table, format):
        self._url, self._source, self._table, self._format = url, source, table, format
        self._ledgers = itertools.count()
        self._recording = load(source)
        self.stages = {title: stage for title, stage in self._recording.stages.items() if title != LEFT_OUT}
        self._options = {"create_table": True, "on_new_column": "add"}
        if format == "bare":
            self._options = {"on_new_column": "ignore", "columns": BARE_COLUMNS[source]}
            with psycopg.connect(url) as target:
                target.execute(f"CREATE TABLE items ({BARE_TABLES[source]})")

    def simulation(self):
        """Each has an empty ledger."""
        app = semel.App(
            f"mirror-{next(self._ledgers)}", broker="localhost:9092", registry={"url": "http://localhost:8081"}
        )
        format = "registry" if self._format == "avro" else "json"
        changes = app.pipeline("c", topic="c", format=format, envelope="debezium", remember="7d", start="earliest")
        changes.step("mirror", SqlMirror(self._url, table=self._table, on_truncate="apply", **self._options))
        schemas = {f"s{id}": json.loads(each["schema"]) for id, each in self._recording.schemas.items()}
        return Simulation(app, schemas=schemas)

    def messages(self, *stages):
        records = (record for stage in stages for record in stage.records[self._table][self._format])
        return [Message(key, value, dict(headers)) for key, value, headers in records]

    def check(self, sim, stage):
        sim.run()
        assert (sim.open_events(), sim.dead_letters()) == ([], [])
        with psycopg.connect(self._url) as target:
            if self._source == "postgres":
                rows = rows_of(target, self._table)
            else:
                as_text = "SELECT jsonb_object_agg(key, value) FROM items i, jsonb_each_text(to_jsonb(i)) GROUP BY id"
                rows = [row for (row,) in target.execute(as_text)]
        wanted = stage.rows[self._table]
        if self._format == "bare":
            both = rows[0].keys() & wanted[0].keys()
            rows, wanted = (
                [{name: parsed(name, row[name]) for name in both} for row in each] for each in (rows, wanted)
            )
        assert wanted
        assert differences(self._table, wanted, rows, self._format) == []


@pytest.mark.parametrize(
    ("source", "table", "format"),
    [
        *((source, "items", format) for source in ("postgres", "mysql") for format in FORMATS),
        ("postgres", "parts", "json"),
        ("postgres", "parts", "avro"),
    ],
)
def test_the_mirror_equals_the_source_after_each_stage_and_after_a_replay(database_url, source, table, format):
    replay = Replay(database_url, source, table, format)
    with replay.simulation() as sim:
        for stage in replay.stages.values():
            sim.send(*replay.messages(stage))
            replay.check(sim, stage)
            sim.crash()
        sim.rewind()
        replay.check(sim, stage)
    with replay.simulation() as sim:
        sim.send(*replay.messages(*replay.stages.values()))
        replay.check(sim, stage)


@pytest.mark.parametrize("source", ["postgres", "mysql"])
def test_old_changes_in_any_order_leave_the_mirror_as_it_is(database_url, source):
    replay, chance = Replay(database_url, source, "items", "json"), random.Random(1)
    old = []
    for stage in replay.stages.values():
        old += replay.messages(stage)
        with replay.simulation() as sim:
            sim.send(*replay.messages(stage))
            replay.check(sim, stage)
        with replay.simulation() as sim:
            sim.send(*chance.sample(old, min(len(old), 120)))
            replay.check(sim, stage)
