"""What `missing = "keep"` does with a field that a record with a schema does not set."""

import json
import sqlite3
from contextlib import closing

import pytest

import semel
from semel.testing import Simulation
from semel_processors import SqlUpsert

PROTO = """syntax = "proto3";
import "google/protobuf/struct.proto";
message Row {
  int64 id = 1; optional string note = 2; int32 qty = 3; Row inner = 4; repeated Row rows = 5;
  google.protobuf.Struct extra = 6; google.protobuf.Value any = 7;
  map<string, Row> named = 8; map<string, google.protobuf.Value> values = 9;
}"""
NOTE = {"name": "note", "type": ["null", "string"], "default": None}
AVRO = json.dumps({"type": "record", "name": "Row", "fields": [{"name": "id", "type": "long"}, NOTE]})


@pytest.fixture(params=["registry", "file"])
def after(request, tmp_path):
    def run(expression, value, schema=PROTO, **options):
        """What becomes of a column that holds "old", and why the event failed if it did."""
        language, suffix = ("protobuf", "proto") if schema is PROTO else ("avro", "avsc")
        (file := tmp_path / f"row.{suffix}").write_text(schema)
        format = "registry" if request.param == "registry" else {"type": language, "schema": file}
        app = semel.App("shop", broker="embedded", registry="http://127.0.0.1:1")
        rows = app.pipeline("rows", topic="rows", key="id", remember="1d", format=format, **options)
        url, columns = f"sqlite:///{tmp_path}/db", {"id": "id", "c": expression}
        rows.step("save", SqlUpsert(url, table="t", primary_key="id", columns=columns, missing="keep"))
        with closing(sqlite3.connect(tmp_path / "db")) as db:
            db.executescript("CREATE TABLE t (id integer PRIMARY KEY, c); INSERT INTO t VALUES (1, 'old')")
            with Simulation(app, schemas={"rows": file}) as sim:
                sim.send({"id": 1} | value)
                sim.run()
            [(column,)] = db.execute("SELECT c FROM t")
        return column, "" if sim.outcomes() == ["completed"] else str(sim.audit())

    return run


@pytest.mark.parametrize(
    ("expression", "value", "column"),
    [
        ("note", {}, "old"),
        ("note", {"note": ""}, ""),
        ("qty", {}, 0),
        ("inner.qty", {}, "old"),
        ("inner.note", {"inner": {"id": 2}}, "old"),
        ("named.a.note", {"named": {"a": {}}}, "old"),
        ("extra.a", {}, "old"),
        ("extra.a", {"extra": {"a": None}}, None),
        ("values.a", {"values": {"a": None}}, None),
    ],
)
def test_an_unset_protobuf_field_keeps_its_column(after, expression, value, column):
    assert after(expression, value) == (column, "")


@pytest.mark.parametrize(("expression", "options"), [("any", {}), ("note", {"split": "rows"})])
def test_where_unset_and_null_read_alike_the_event_fails(after, expression, options):
    column, reason = after(expression, {"rows": [{"id": 1}]}, **options)
    assert column == "old" and "unset" in reason


def test_a_null_in_avro_is_a_null(after):
    assert after("note", {"note": None}, AVRO) == (None, "")
