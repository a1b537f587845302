"""A value of each type, what a step should get for it, and the connector's settings that change how it is sent."""

from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID


class Sample(NamedTuple):
    sql: str
    text: str | None
    type: str
    value: object


_UUID = "0b9e6e4c-3f1d-4c59-a1c7-5d2f8e7a9b10"
_MOMENT = datetime(2026, 2, 28, 1, 2, 3, 456789)

POSTGRES_SAMPLES = {
    "single": Sample("real", "0.1", "float32", 0.1),
    "endless": Sample("double precision", "-Infinity", "float64", float("-inf")),
    "price": Sample("numeric(10, 2)", "19.90", "decimal", Decimal("19.90")),
    "wide": Sample("numeric(40, 2)", f"-{'9' * 38}.01", "decimal", Decimal(f"-{'9' * 38}.01")),
    "free": Sample("numeric", "-0.000128", "decimal", Decimal("-0.000128")),
    "cash": Sample("money", "12.34", "decimal", Decimal("12.34")),
    "token": Sample("uuid NOT NULL", _UUID, "uuid", UUID(_UUID)),
    "blob": Sample("bytea", "\\x00ff10", "bytes", b"\0\xff\x10"),
    "tree": Sample("jsonb NOT NULL", '{"a": [1, null]}', "json", {"a": [1, None]}),
    "nothing": Sample("jsonb", "null", "json", None),
    "pairs": Sample("hstore", "a=>1, b=>NULL", "json", {"a": "1", "b": None}),
    "mood": Sample("mood", "ok", "text", "ok"),
    "bits": Sample("bit(12)", "000100000001", "bits", "000100000001"),
    "any_bits": Sample("varbit", "101", "bits", "101"),
    "prices": Sample("numeric(4, 1)[]", "{1.5,NULL}", "decimal", [Decimal("1.5"), None]),
    "defaulted": Sample("integer DEFAULT 7", None, "int32", None),
    "day": Sample("date", "1969-12-31", "date", date(1969, 12, 31)),
    "old_day": Sample("date", "0044-03-15 BC", "date", "0044-03-15 BC"),
    "far_day": Sample("date", "12345-01-01", "date", "12345-01-01"),
    "last_day": Sample("date", "infinity", "date", "infinity"),
    "first_day": Sample("date", "-infinity", "date", "-infinity"),
    "clock": Sample("time", "01:02:03.456789", "time", _MOMENT.time()),
    "clock3": Sample("time(3)", "01:02:03.456", "time", time(1, 2, 3, 456000)),
    "zoned_clock": Sample("timetz", "03:02:03.5+02", "timetz", time(1, 2, 3, 500000, UTC)),
    "moment": Sample("timestamp", str(_MOMENT), "timestamp", _MOMENT),
    "moment3": Sample(
        "timestamp(3)", "1969-12-31 23:59:59.999", "timestamp", datetime(1969, 12, 31, 23, 59, 59, 999000)
    ),
    "last_moment": Sample("timestamp", "infinity", "timestamp", "infinity"),
    "first_moment": Sample("timestamp(3)", "-infinity", "timestamp", "-infinity"),
    "instant": Sample("timestamptz", "2026-02-28 03:02:03.456789+02", "timestamptz", _MOMENT.replace(tzinfo=UTC)),
    "old_instant": Sample("timestamptz(0)", "0044-03-15 12:00:00+00 BC", "timestamptz", "0044-03-15 12:00:00+00 BC"),
    "last_instant": Sample("timestamptz", "infinity", "timestamptz", "infinity"),
    "span": Sample("interval", "-1 day -02:03:04.5", "interval", "P0Y0M-1DT-2H-3M-4.5S"),
    "months": Sample("interval", "1 year 2 months", "interval", "P0Y0M426DT3H0M0S"),
}

_ITEMS = {"smallint": "1", "integer": "1", "bigint": "1", "real": "1", "float8": "1", "numeric": "1", "boolean": "t"}
_ITEMS |= {"text": "a", "varchar": "a", "bytea": "a", "jsonb": "1", "uuid": _UUID, "mood": "ok", "inet": "192.0.2.1"}
_ITEMS |= dict.fromkeys(("date", "timestamp", "timestamptz"), "2026-02-28")
#: By type, values that PostgreSQL stores out of line.
LARGE = {
    "text": "a" * 3000,
    "bytea": "a" * 3000,
    "jsonb": f'"{"a" * 3000}"',
    "xml": f"<{'a' * 3000}/>",
    "varbit": "1" * 24000,
    "numeric": "1" * 4200,
    "hstore": "a=>" + "a" * 3000,
    **{f"{kind}[]": "{" + ",".join([item] * (3000 // len(item) + 200)) + "}" for kind, item in _ITEMS.items()},
}

SETTINGS = {
    "defaults": {},
    "connect": {
        "time.precision.mode": "connect",
        "hstore.handling.mode": "map",
        "interval.handling.mode": "string",
        "provide.transaction.metadata": "true",
        "heartbeat.interval.ms": "600000",
    },
    "isostring": {"time.precision.mode": "isostring", "decimal.handling.mode": "string", "binary.handling.mode": "hex"},
    "microseconds": {"time.precision.mode": "microseconds", "column.propagate.source.type": ".*"},
    "nanoseconds": {"time.precision.mode": "nanoseconds", "decimal.handling.mode": "double"},
    "structured": {"time.precision.mode": "structured"},
}

MYSQL_SAMPLES = {
    "tiny": Sample("tinyint", "-128", "int16", -128),
    "unsigned_int": Sample("int unsigned", "4294967295", "int64", 2**32 - 1),
    "price": Sample("decimal(10, 2)", "-19.90", "decimal", Decimal("-19.90")),
    "twice": Sample("double", "0.1", "float64", 0.1),
    "name": Sample("varchar(20)", "'日本語 🙂'", "text", "日本語 🙂"),
    "data": Sample("varbinary(8)", "x'00ff10'", "bytes", b"\0\xff\x10"),
    "mood": Sample("enum('sad', 'ok')", "'ok'", "text", "ok"),
    "colours": Sample("set('red', 'green', 'blue')", "'red,blue'", "text", "red,blue"),
    "tree": Sample("json", """'{"a": [1, null]}'""", "json", {"a": [1, None]}),
    "bit1": Sample("bit(1)", "b'1'", "boolean", True),
    "bits": Sample("bit(12)", "b'000100000001'", "bits", "000100000001"),
    "vintage": Sample("year", "2026", "int32", 2026),
    "day": Sample("date", "'1969-12-31'", "date", date(1969, 12, 31)),
    "clock": Sample("time(6)", "'01:02:03.456789'", "time", _MOMENT.time()),
    "hours": Sample("time", "'-838:59:59'", "time", "-838:59:59"),
    "moment": Sample("datetime(6)", f"'{_MOMENT}'", "timestamp", _MOMENT),
    "moment0": Sample("datetime", "'1000-01-01 00:00:01'", "timestamp", datetime(1000, 1, 1, 0, 0, 1)),
    "instant": Sample("timestamp(6)", f"'{_MOMENT}'", "timestamptz", _MOMENT.replace(tzinfo=UTC)),
}
