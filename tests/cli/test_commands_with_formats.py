"""The commands on a topic of Avro, with a registry over HTTP."""

import io
import json
import sqlite3
from contextlib import closing

import fastavro
import pytest
from aiohttp import web

from semel.testing import change
from tests.operations.test_file_records import KEY, ORDER, PLAIN, TYPED
from tests.support.registry import RegistryServer

FORMATS = 'format = "registry"\nkey_format = "registry"\n'
BY_ROW = f"""{FORMATS}tombstones = "deliver"\nkey = ["kafka_key().id", "id || 'gone'"]"""
RECORDS = f'{{"key": {{"id": 1}}, "value": {PLAIN}}}\n{{"key": {{"id": 1}}, "value": null}}\n'


@pytest.fixture
def registry(name):
    with RegistryServer() as server:
        server.memory.register(f"{name}-value", {"schema": json.dumps(ORDER)})
        server.memory.register(f"{name}-key", {"schema": json.dumps(KEY)})
        yield server


def at(url):
    return f'partitions = 1\nregistry = {{ url = "{url}" }}'


def test_records_are_sent_shown_and_replayed_and_an_outage_is_a_message(project, kafka, name, registry):
    project.write("steps.py", "import semel\n\ndef refuse(event):\n    raise semel.Reject('no')\n")
    step = 'type = "python"\nfunction = "steps:refuse"\nkind = "idempotent"'
    project.configure(kafka.address, app=at(registry.url), pipeline=BY_ROW, step=step)
    send = "send", "orders", "--format", "records"
    broken = project.write("broken", RECORDS + '{"value": {"id": 2}}')
    assert "broken, line 3: it does not fit schema 1: total" in project(*send, broken, code=1).stderr
    project(*send, file := project.write("records", RECORDS))
    first, second = kafka.read(name)
    assert fastavro.schemaless_reader(io.BytesIO(first.value[5:]), ORDER) == TYPED
    assert (first.key, second.key, second.value) == (b"\0\0\0\0\2\2", b"\0\0\0\0\2\2", None)

    project("run", "--until-idle")
    shown = project("show", "orders", '["1","1"]').stdout
    assert 'Kafka key {"id":1}\nvalue     {"id":1,"total":"19.99","at":"2026-03-01T09:00:00Z"}' in shown
    last = json.loads(project("show", "orders", '["1","gone"]', "--json").stdout.splitlines()[-1])
    assert (last["value"], last["kafka_key"], last["tombstone"]) == ("", '{"id":1}', True)
    dry_run = "replay", "orders", "--from", "earliest", "--dry-run", "--json"
    assert '"resumed":2' in project(*dry_run).stdout

    async def refuse(_):
        return web.Response(status=401)

    registry.respond = refuse
    shown = project("show", "orders", '["1","1"]').stdout
    assert r"value     \x00\x00\x00\x00\x01" in shown and "bytes are shown, because the schema registry at" in shown
    for command in ((*send, file), dry_run, ("check",), ("adopt", "orders", "--group", name, "--abandon-unfinished")):
        [line] = project(*command, code=1).stderr.splitlines()
        assert line.startswith("Error: ") and f"registry at 127.0.0.1:{registry.port} refused the login" in line


def test_a_sample_is_tried_by_the_schemas_and_none_is_registered(project, name, registry):
    project.write("key.avsc", json.dumps(KEY))
    step = 'type = "emit"\ntopic = "out"\nformat = { type = "registry", schema = "key.avsc" }'
    project.configure(app=at(registry.url), pipeline=f'{FORMATS}key = "id"', step=step)
    sample = "check", "--sample", project.write("orders.csv", "id,total\n1,19.99\n")
    said = project(*sample).stdout
    assert "Values are read by their schemas in the registry" in said and "registry answers and takes the login" in said
    assert 'first: would fail: it does not fit the schema: the schema has no field "total"' in said
    assert "1 event: 1 new. A step would fail for 1." in said and "valid, but 1 event of the sample would fail" in said
    assert "out-value" not in registry.memory.subjects

    asked, done = len(registry.requests), project(*sample, "--offline")
    assert "Event 1, key 1: new\n  first: would publish to out" in done.stdout and "no schema" in done.stderr
    assert len(registry.requests) == asked


def test_a_sample_of_changes_is_tried_against_the_real_columns_and_nothing_is_written(project):
    with closing(sqlite3.connect(file := project.directory / "shop.db")) as database:
        database.execute("create table items (id integer primary key, stock integer not null)")
    step = f'type = "sql_mirror"\nurl = "sqlite:///{file}"\ntable = "items"\nprimary_key = ["id"]'
    project.configure(pipeline='envelope = "debezium"', step=step)
    changes = [change("c", {"id": 1, "stock": 5}), change("c", {"id": 2, "stock": "many"})]
    before = file.read_bytes()
    said = project("check", "--json", "--sample", project.write("changes.json", json.dumps(changes))).stdout
    first, second = (json.loads(line)["steps"]["first"] for line in said.splitlines())
    assert not first.startswith("would fail") and second.startswith("would fail") and "stock" in second
    assert file.read_bytes() == before


def test_a_csv_file_reaches_the_receiver_through_avro(project, kafka, name, registry):
    fields = [*ORDER["fields"], {"name": "code", "type": "string"}, {"name": "qty", "type": "int", "default": 1}]
    registry.memory.register(f"{name}-value", {"schema": json.dumps(ORDER | {"fields": fields})})
    with closing(sqlite3.connect(file := project.directory / "shop.db")) as database:
        database.execute("create table t (id integer primary key, total text, at text, code text, qty integer)")
        columns = ", ".join(f'{each["name"]} = "{each["name"]}"' for each in fields)
        step = (
            f'type = "sql_upsert"\nurl = "sqlite:///{file}"\ntable = "t"\nprimary_key = "id"\ncolumns = {{{columns}}}'
        )
        app = f'partitions = 1\nregistry = "{registry.url}"'
        project.configure(kafka.address, app=app, pipeline='format = "registry"\nkey = "id"', step=step)
        empty = project.write("empty.csv", "id,total,code,qty\n3,1,a,\n")
        assert "line 2: it does not fit schema 3: qty" in project("send", "orders", empty, code=1).stderr
        rows = "id,total,at,code\n1,19.90,2026-03-01T10:00:00+01:00,007\n2,5,,\n"
        project("send", "orders", project.write("orders.csv", rows), "--times", "2")
        project("run", "--until-idle")
        found = database.execute("select * from t order by id").fetchall()
    assert found == [(1, "19.90", "2026-03-01T09:00:00Z", "007", 1), (2, "5.00", None, "", 1)]


def test_check_warns_of_a_step_that_reads_a_field_of_a_text_key(project):
    project.configure(step='type = "emit"\ntopic = "out"\nbody = { id = "kafka_key().id" }')
    assert "Set key_format" in project("check", "--offline").stderr
