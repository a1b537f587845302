"""The values that steps get, from what real Debezium sent under each group of settings."""

import json
import logging
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest

from semel.core.errors import Invalid
from semel.core.placeholders import is_placeholder
from semel.formats.debezium import times
from semel.formats.debezium.change import Column
from semel.formats.debezium.envelope import Debezium
from semel.formats.json_schema import JsonSchema
from tests.debezium.recording import FORMATS, changes, load
from tests.debezium.samples import MYSQL_SAMPLES, POSTGRES_SAMPLES, SETTINGS

_EXACT_MONTHS = {"months": ("interval", "P1Y2M0DT0H0M0S")}
#: What each group's settings make of a value before semel sees it.
OTHERWISE = {
    "connect": {
        **_EXACT_MONTHS,
        "pairs": ("map", {"a": "1", "b": None}),
        "clock": ("time", time(1, 2, 3, 456000)),
        "moment": ("timestamp", datetime(2026, 2, 28, 1, 2, 3, 456000)),
    },
    "isostring": {
        **{name: ("text", str(POSTGRES_SAMPLES[name].value)) for name in ("price", "wide", "free", "cash")},
        "prices": ("text", ["1.5", None]),
        "blob": ("text", "00ff10"),
    },
    "nanoseconds": {
        **{name: ("float64", float(POSTGRES_SAMPLES[name].value)) for name in ("price", "wide", "free", "cash")},
        "prices": ("float64", [1.5, None]),
    },
    "structured": {**_EXACT_MONTHS, "zoned_clock": ("timetz", time(3, 2, 3, 500000, timezone(timedelta(hours=2))))},
}


def typed(change):
    """With `repr`, which tells 19.90 from 19.9 and one zone from another."""
    return {column.name: (column.type, repr(change["after"][column.name])) for column in change.columns[1:]}


def expected(samples, otherwise):
    pairs = {name: (sample.type, sample.value) for name, sample in samples.items()} | otherwise
    return {name: (kind, repr(value)) for name, (kind, value) in pairs.items()}


def sample(op="c"):
    """A record with its schema, to be altered."""
    values = (json.loads(record.value) for record in load("settings").records("defaults", "json") if record.value)
    return next(value for value in values if value["payload"]["op"] == op)


def opened(value, codec=None):
    return Debezium(primary_key="id").open(value, codec, None, None, ())


@pytest.mark.parametrize("format", ["json", "avro"])
@pytest.mark.parametrize("settings", SETTINGS)
def test_postgres_values_are_exact_from_a_snapshot_and_from_the_log(settings, format):
    # Apicurio's converter cannot be told to leave a null alone.
    otherwise = OTHERWISE.get(settings, {}) | ({"defaulted": ("int32", 7)} if format == "avro" else {})
    found = {change["op"]: change for change in changes(load("settings"), settings, format)}
    assert typed(found["r"]) == typed(found["c"]) == expected(POSTGRES_SAMPLES, otherwise)
    assert (found["d"].row_key, found["d"]["before"]["id"], found["d"]["after"]) == ({"id": 2}, 2, None)


@pytest.mark.parametrize("format", ["json", "avro"])
def test_mysql_values_are_exact_from_a_snapshot_and_from_the_log(format):
    found = {change["op"]: typed(change) for change in changes(load("mysql"), "samples", format)}
    assert found == dict.fromkeys("rc", expected(MYSQL_SAMPLES, {}))


def test_with_no_schema_values_stay_as_they_came():
    recording = load("settings")
    sent = [json.loads(record.value) for record in recording.records("defaults", "bare") if record.value]
    found = changes(recording, "defaults", "bare")
    assert found == sent
    assert [(change.columns, change.json_texts) for change in found] == [(None, {})] * 3


def test_columns_are_described_and_json_keeps_its_text():
    change = opened(sample())
    columns = {column.name: column for column in change.columns}
    assert columns["price"] == Column("price", "decimal", precision=10, scale=2)
    assert columns["prices"] == Column("prices", "decimal", array=True, precision=4, scale=1)
    assert columns["token"] == Column("token", "uuid", optional=False)
    assert (change["after"]["nothing"], change.json_texts["nothing"]) == (None, "null")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("settings", ["defaults", "connect", "isostring"])
def test_a_large_value_that_an_update_left_out_is_marked_or_was_sent_as_null(settings, format):
    created, updated = changes(load("settings"), f"large {settings}", format)
    assert created.unchanged == set()
    assert updated.unchanged >= {"text", "bytea", "jsonb", "xml", "hstore", "integers", "bigints", "texts", "uuids"}
    assert updated.unchanged == {name for name, value in updated["after"].items() if is_placeholder(value)}
    assert updated.unchanged.isdisjoint(updated.json_texts)
    others = {name: value for name, value in updated["after"].items() if name not in updated.unchanged}
    assert others == dict.fromkeys(others) | {"id": 1}
    assert {"float8s", "numerics", "timestamps", "varbit"} <= others.keys(), "the manual names these"


def test_a_converter_that_replaces_nulls_is_reported_once(caplog):
    value = sample()
    value["schema"]["fields"][1]["name"] = "a schema that no other test has read"
    with caplog.at_level(logging.WARNING, "semel"):
        assert opened(value)["after"]["defaulted"] is None
        assert caplog.messages == []
        value["payload"]["source"]["snapshot"] = "false"
        opened(value)
        opened(value)
    [message] = caplog.messages
    assert "public.samples: defaulted." in message and "replace.null.with.default=false" in message


def test_a_json_schema_in_the_shape_of_confluents_converter_gives_the_types():
    def optional(index, **schema):
        return {"connect.index": index, "oneOf": [{"type": "null"}, schema]}

    decimal = {"connect.type": "bytes", "connect.parameters": {"scale": "2"}}
    row = {
        "price": optional(2, type="number", title="org.apache.kafka.connect.data.Decimal", **decimal),
        "id": {"connect.index": 0, "type": "integer", "connect.type": "int32"},
        "days": optional(1, type="array", items={"type": "integer", "title": "io.debezium.time.Date"}),
    }
    schema = {"type": "object", "properties": {"after": optional(0, type="object", properties=row)}}
    codec = JsonSchema(json.dumps(schema))
    text = json.dumps(sample()["payload"] | {"after": {"id": 1, "days": [1], "price": "PRICE"}})
    change = opened(codec.read(text.replace('"PRICE"', "12345678901234567890.12").encode()), codec)
    assert change["after"] == {"id": 1, "days": [date(1970, 1, 2)], "price": Decimal("12345678901234567890.12")}
    assert [column[:4] for column in change.columns] == [
        ("id", "int32", False, False),
        ("days", "date", True, True),
        ("price", "decimal", True, False),
    ]


@pytest.mark.parametrize("value", ["secret!", 1.5, True, ["secret!"], {"secret!": 1}])
@pytest.mark.parametrize("name", ["free", "token", "blob", "tree", "bits", "day", "clock", "moment", "instant", "span"])
def test_a_value_that_its_schema_does_not_describe_is_invalid(name, value):
    record = sample()
    record["payload"]["after"][name] = value
    with pytest.raises(Invalid, match=f'column "{name}"') as raised:
        opened(record)
    assert "secret" not in str(raised.value)


def test_a_decimal_past_the_limit_is_refused():
    record = sample()
    for free in ({"scale": 2**31 - 1, "value": "AQ=="}, {"scale": 0, "value": "AQEB" * 100_000}):
        record["payload"]["after"]["free"] = free
        with pytest.raises(Invalid, match="more than 4300 digits"):
            opened(record)


def test_a_kind_of_time_that_is_not_known_is_not_taken_for_a_number():
    record = json.loads(json.dumps(sample()).replace("time.MicroTimestamp", "time.PicoTimestamp"))
    with pytest.raises(Invalid, match=r"PicoTimestamp\. Remove time\.precision\.mode"):
        opened(record)


def test_what_python_cannot_hold_is_text_with_every_digit():
    assert times.since_epoch(times.NANO, -1) == "1969-12-31 23:59:59.999999999"
    assert times.since_epoch(times.MILLI, 253402300800000) == "10000-01-01 00:00:00"
    assert times.since_epoch(times.MICRO, -62135596800000001) == "0001-12-31 23:59:59.999999 BC"
    assert times.since_midnight(times.MICRO, 86_400_000_000) == "24:00:00"
    assert times.zoned_timestamp("2026-02-28T01:02:03.0000001Z") == "2026-02-28 01:02:03.0000001+00"
    assert times.duration(times.MICRO, -1) == "P0Y0M0DT0H0M-0.000001S"
