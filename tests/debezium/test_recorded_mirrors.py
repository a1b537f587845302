"""What real Debezium sent, replayed through the engine into `sql_mirror` on PostgreSQL."""

import asyncio
import itertools
import json
import random
import re
from datetime import date, datetime
from types import SimpleNamespace

import psycopg
import pytest

import semel
from semel.steps import Context, Expression, Owner
from semel.testing import Message, Simulation
from semel_processors import SqlMirror
from tests.debezium.comparison import differences
from tests.debezium.postgres_source import COLUMNS, KEYS, PARTS, rows_of
from tests.debezium.recording import FORMATS, changes, load, reader

# With no schema, the user makes the table. Left out are intervals and bit strings, which need other settings, types
# that the target lacks, and the two columns with years past 9999, which the functions take for a wrong unit.
BARE_TABLES = {
    ("postgres", "items"): {"id": "bigint"}
    | {
        name: kind.sql
        for name, kind in COLUMNS.items()
        if name not in ("span", "bit1", "bits", "mood", "pairs", "day", "moment")
    },
    ("postgres", "parts"): {name: kind.sql for name, kind in PARTS.items()},
    ("mysql", "items"): {"id": "bigint", "count": "integer", "price": "numeric(10, 2)", "day": "date", "name": "text"},
}
# What the manual says is not supported.
LEFT_OUT = "a compressed transaction"


def as_advised(url, table, types, recorded):
    """`columns` as a user gets them, who does what each error says until there is none."""
    columns = {}

    async def rehearse():
        step = SqlMirror(url, table=table, on_new_column="ignore", columns=columns)
        await step.open(Context("mirror", "c", "mirror", 1, 20, None, True, envelope="debezium"))
        try:
            for change in recorded[:60]:
                await step.rehearse(SimpleNamespace(value=change))
        finally:
            await step.close()

    while True:
        try:
            asyncio.run(rehearse())
            return columns
        except semel.Reject as error:
            advice = re.search(r'set columns\.(\w+) to "(.*?)"(?:.* set it to "(.*?)")?', str(error))
            assert advice, error
        name, fix, without_scale = advice.groups()
        assert name not in columns
        scale = re.search(r", (\d+)\)", types[name].replace("money", "numeric(19, 2)"))
        fix = fix.replace("SCALE", scale[1]) if scale else without_scale or fix
        columns[name] = fix.replace("UNIT", "ms" if "(3)" in types[name] else "us")


class Replay:
    def __init__(self, url, source, table, format):
        self._url, self._source, self._table, self._format = url, source, table, format
        self._ledgers = itertools.count()
        self._recording = load(source)
        self.stages = {title: stage for title, stage in self._recording.stages.items() if title != LEFT_OUT}
        self._options = {"create_table": True, "on_new_column": "add"}
        if format == "bare":
            types = BARE_TABLES[source, table]
            declared = ", ".join(f'"{name}" {kind}' for name, kind in types.items())
            with psycopg.connect(url) as target:
                target.execute(f"CREATE TABLE {table} ({declared}, PRIMARY KEY ({', '.join(KEYS[table])}))")
            columns = as_advised(url, table, types, changes(self._recording, table, format))
            self._options = {"on_new_column": "ignore", "columns": columns}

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
            rows, wanted = ([{name: row[name] for name in both} for row in each] for each in (rows, wanted))
        assert wanted
        assert differences(self._table, wanted, rows, self._format) == []


@pytest.mark.parametrize(
    ("source", "table", "format"),
    [
        *((source, "items", format) for source in ("postgres", "mysql") for format in FORMATS),
        *(("postgres", "parts", format) for format in FORMATS),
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


@pytest.mark.parametrize(("name", "kind"), [("day", date), ("moment", datetime)])
def test_the_advice_gives_what_a_schema_does_within_the_years_that_python_has(database_url, name, kind):
    with psycopg.connect(database_url) as target:
        target.execute(f"CREATE TABLE items (id bigint PRIMARY KEY, {name} {COLUMNS[name].sql})")
    bare, typed = (changes(load("postgres"), "items", format) for format in ("bare", "json"))
    wanted = {each.identity: value for each in typed if isinstance(value := (each["after"] or {}).get(name), kind)}
    bare = [each for each in bare if each.identity in wanted]
    fix = Expression(as_advised(database_url, "items", {name: COLUMNS[name].sql}, bare)[name])
    assert len(bare) > 20
    assert [fix.evaluate(SimpleNamespace(value=each)) for each in bare] == [wanted[each.identity] for each in bare]


async def test_with_no_schema_an_interval_arrives_under_the_setting_that_the_error_names(database_url):
    recording = load("settings")
    stage = recording.stages["samples"]
    default, as_string = (
        SimpleNamespace(value=reader(recording, "bare")(stage.records[table]["bare"][0]), owner=Owner("p0", 1))
        for table in ("defaults", "connect")
    )
    with psycopg.connect(database_url, autocommit=True) as target:
        target.execute("CREATE TABLE samples (id bigint PRIMARY KEY, span interval)")
        step = SqlMirror(database_url, table="samples", on_new_column="ignore")
        await step.open(Context("mirror", "c", "mirror", 1, 20, None, envelope="debezium"))
        with pytest.raises(semel.Reject, match=r"interval\.handling\.mode=string"):
            await step.run_batch([default])
        await step.run_batch([as_string])
        await step.close()
        assert target.execute("SELECT span::text FROM samples").fetchall() == [("-1 days -02:03:04.5",)]
