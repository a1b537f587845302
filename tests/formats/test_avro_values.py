"""What each Avro type arrives as, and what writing takes and refuses. fastavro writes the underlying bytes."""

import dataclasses
import decimal as decimals
import enum
import math
import random
import struct
import time as clock
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from io import BytesIO
from uuid import UUID

import fastavro
import msgspec
import numpy
import pydantic
import pytest

from semel.core.errors import Invalid
from semel.core.json import dumps, loads
from tests.formats.avro_samples import (
    AN_ORDER,
    MILLIS,
    ORDER,
    STATUS,
    array,
    avro,
    decimal,
    fixed,
    logical,
    mapping,
    record,
)

ID = UUID("0b7e4c1a-93d2-4f6e-8a55-1c2d3e4f5a6b")
NANOS, LOCAL = logical("long", "timestamp-nanos"), logical("long", "local-timestamp-millis")
DATE, TIME, DURATION = logical("int", "date"), logical("int", "time-millis"), logical(fixed(12), "duration")


def underlying(type, raw):
    out = BytesIO()
    fastavro.schemaless_writer(out, {name: type[name] for name in ("type", "name", "size") if name in type}, raw)
    return out.getvalue()


def through(type, value):
    codec = avro(record(field=type))
    return codec.read(codec.write({"field": value}))["field"]


@pytest.fixture
def unusual_machine(monkeypatch):
    """Far from UTC, with a decimal context that rounds to three digits."""
    with monkeypatch.context() as patch, decimals.localcontext(prec=3):
        patch.setenv("TZ", "<+1245>-12:45")
        clock.tzset()
        yield
    clock.tzset()


@pytest.mark.parametrize(
    ("type", "raw", "value"),
    [
        (decimal(9, 2), b"\x07\xcf", Decimal("19.99")),
        (decimal(9, 2), b"\x80", Decimal("-1.28")),
        (decimal(9, 2), b"\x00\x80", Decimal("1.28")),
        (decimal(9, 8), b"\x00", Decimal("0.00000000")),
        (decimal(5, -2), b"\x0c", Decimal("1.2E+3")),
        (decimal(60, 30), (10**59 + 1).to_bytes(25), Decimal(f"1{'0' * 29}.{'0' * 29}1")),
        (decimal(9, 2, fixed(4)), b"\xff\xff\xff\xce", Decimal("-0.50")),
        (logical("bytes", "big-decimal"), b"\x04\x30\x39\x06", Decimal("12.345")),
        (logical("bytes", "big-decimal"), b"\x02\xff\x03", Decimal("-1E+2")),
        (logical("string", "uuid"), str(ID), ID),
        (logical(fixed(16), "uuid"), ID.bytes, ID),
        (DATE, 20485, date(2026, 2, 1)),
        (DATE, -719_162, date.min),
        (DATE, -719_163, "+0000-12-31"),
        (DATE, 2**31 - 1, "+5881580-07-11"),
        (DATE, -(2**31), "-5877641-06-23"),
        (TIME, 86_399_999, time(23, 59, 59, 999_000)),
        (TIME, 86_400_000, "24:00:00"),
        (logical("long", "time-micros"), 1, time(0, 0, 0, 1)),
        (MILLIS, -1, datetime(1969, 12, 31, 23, 59, 59, 999_000, UTC)),
        (MILLIS, 2**63 - 1, "+292278994-08-17T07:12:55.807000Z"),
        (logical("long", "timestamp-micros"), 253_402_300_799_999_999, datetime.max.replace(tzinfo=UTC)),
        (LOCAL, 1000, datetime(1970, 1, 1, 0, 0, 1)),
        (logical("long", "local-timestamp-micros"), -1, datetime(1969, 12, 31, 23, 59, 59, 999_999)),
        (NANOS, 2**63 - 1, "2262-04-11T23:47:16.854775807Z"),
        (NANOS, -1, "1969-12-31T23:59:59.999999999Z"),
        (NANOS, 10**9, "1970-01-01T00:00:01Z"),
        (logical("long", "local-timestamp-nanos"), 1000, "1970-01-01T00:00:00.000001"),
        (DURATION, struct.pack("<III", 14, 3, 4005), "P14M3DT4.005S"),
        (DURATION, bytes(12), "P0M0DT0S"),
        ({"type": "float"}, 0.1, 0.1),
        ({"type": "float"}, 3.4028235e38, 3.4028235e38),
        (logical("long", "unheard-of"), 5, 5),
        (logical("string", "date"), "today", "today"),
    ],
)
def test_a_value_arrives_exactly_and_is_written_back_from_itself_or_its_json(type, raw, value, unusual_machine):
    codec, data = avro(record(field=type)), underlying(type, raw)
    assert repr(codec.read(data)["field"]) == repr(value)
    assert codec.write({"field": value}) == codec.write(loads(dumps({"field": value}))) == data


def test_a_float_is_the_shortest_decimal_that_reads_back():
    chance, codec = random.Random(1), avro("float")
    powers = [exponent << 23 for exponent in range(255)]
    for bits in [*powers, *range(1, 200), *(chance.randrange(255 << 23) for _ in range(5000))]:
        data = struct.pack("<I", bits | chance.getrandbits(1) << 31)
        assert codec.read(data) == float(str(numpy.frombuffer(data, "<f4")[0]))
        assert codec.write(codec.read(data)) == data


def test_an_array_may_come_in_blocks_that_tell_their_size():
    assert avro(array("int")).read(b"\x03\x04\x02\x04" + b"\x02\x06" + b"\0") == [1, 2, 3]


@pytest.mark.parametrize(
    ("type", "given", "value"),
    [
        ("long", "-42", -42),
        ("long", 42.0, 42),
        ("long", Decimal("42.00"), 42),
        ("double", "1.5e3", 1500.0),
        ("double", 2**53, 2.0**53),
        ("double", Decimal("0.10"), 0.1),
        ("double", "NaN", math.nan),
        ("float", "-Infinity", -math.inf),
        ("float", 0.10000000149011612, 0.1),
        ("boolean", "false", False),
        ("string", ID, str(ID)),
        ("string", Decimal("1.50"), "1.50"),
        ("bytes", bytearray(b"a"), b"a"),
        (decimal(4, 2), 19.9, Decimal("19.90")),
        (decimal(4, 2), "19.9900", Decimal("19.99")),
        (decimal(2, 2), 0, Decimal("0.00")),
        (decimal(30, 20), loads(b"0.10000000000000000001"), Decimal("0.10000000000000000001")),
        (MILLIS, "2026-01-15 12:00+02", datetime(2026, 1, 15, 10, tzinfo=UTC)),
        (MILLIS, "2026-01-15T10:00:00.1000000000-0030", datetime(2026, 1, 15, 10, 30, 0, 100_000, UTC)),
        (MILLIS, datetime(2026, 1, 15, tzinfo=timezone(timedelta(hours=-5))), datetime(2026, 1, 15, 5, tzinfo=UTC)),
        (NANOS, datetime(2026, 1, 15, tzinfo=UTC), "2026-01-15T00:00:00Z"),
        (DURATION, "P1Y2WT1H0.5S", "P12M14DT3600.500S"),
        (DURATION, timedelta(days=1, milliseconds=2), "P0M1DT0.002S"),
        (array("int"), (1, 2), [1, 2]),
        (array("string"), {"b", "a"}, ["a", "b"]),
        (["null", decimal(4, 2)], "1.5", Decimal("1.50")),
        (["long", "string"], "5", "5"),
        (["string", "long"], 5, 5),
        (["double", "long"], 5, 5),
        (["int", "long"], 2**40, 2**40),
        (["float", "double"], 0.123456789012, 0.123456789012),
        (["float", "double"], 0.10000000149011612, 0.10000000149011612),
        (fixed(0), b"", b""),
        (["int", "boolean"], True, True),
        (["int", "double"], "5", 5),
        (["int", STATUS], "paid", "paid"),
        (["string", DATE, MILLIS], AN_ORDER["placed"], AN_ORDER["placed"]),
        (["null", "int", "string", "bytes", DURATION, array("int")], [1], [1]),
        ([record("A", x="int"), record("B", x="string")], {"x": "5"}, {"x": "5"}),
    ],
)
def test_writing_takes_what_plainly_stands_for_a_value(type, given, value):
    assert repr(through(type, given)) == repr(value)


@pytest.mark.parametrize(
    ("type", "given", "cause"),
    [
        ("int", 2**31, "to 2147483647"),
        ("long", "9223372036854775808", "to 9223372036854775807"),
        ("long", 77.5, "whole number"),
        ("long", True, "a number"),
        *[("long", text, "plainly") for text in ("", "077", "7,700", "7_7", " 77", "\N{ARABIC-INDIC DIGIT SEVEN}")],
        ("long", "77e999999999", "4300 digits"),
        ("long", None, "not be null"),
        ("double", 2**53 + 1, "64-bit float would round"),
        ("double", "1e400", "64-bit float would round"),
        ("double", Decimal("0.77000000000000000001"), "64-bit float would round"),
        ("float", 0.123456789, "32-bit float would round"),
        ("float", 1e39, "32-bit float would round"),
        ("boolean", 1, "true or false"),
        ("string", 77, "to_string"),
        ("string", b"77", "to_string"),
        ("string", pydantic.SecretStr("77"), "a secret"),
        ("string", "77\ud800", "surrogate"),
        ("bytes", "77 is not that", "base64"),
        (fixed(2), b"777", "2 bytes"),
        (STATUS, "77", "symbols of Status"),
        (decimal(4, 2), "7.777", "scale of 2"),
        (decimal(4, 2), 777, "precision of 4"),
        (decimal(9, 0, fixed(1)), 777, "1 bytes"),
        (decimal(4, 2), Decimal("NaN"), "finite"),
        (logical("bytes", "big-decimal"), Decimal("77e5000"), "4300 digits"),
        (logical("string", "uuid"), "77", "a UUID"),
        (MILLIS, datetime(1977, 1, 1), "no offset"),
        (MILLIS, "1977-01-01T00:00:00", "no offset"),
        (MILLIS, "1977-01-01", "a date and a time"),
        (MILLIS, "1977-01-01T00:00:00.0001Z", "decimal places"),
        (MILLIS, datetime(1977, 1, 1, 0, 0, 0, 1, UTC), "decimal places"),
        (MILLIS, 1_777_000_000, "timestamp()"),
        (NANOS, "2777-01-01T00:00:00Z", "to 9223372036854775807"),
        (NANOS, "1977-01-01T00:00:00.0000000001Z", "nanosecond"),
        (LOCAL, datetime(1977, 1, 1, tzinfo=UTC), "would lose"),
        (DATE, datetime(1977, 1, 1), "a date"),
        (DATE, "1977-02-29", "a date"),
        (TIME, time(7, 7, tzinfo=UTC), "no offset"),
        (DURATION, timedelta(microseconds=77), "a duration"),
        (DURATION, "PT7777777S", "32 bits"),
        (mapping("int"), {77: 1}, "keys should be text"),
        (array("string"), "77", "a list"),
        (["int", "string"], None, "not be null"),
        (["int", "string"], [77], "none of int, string"),
        (["bytes", decimal(9, 0, fixed(4))], "7777", "any of bytes, Fixed"),
    ],
)
def test_writing_refuses_to_round_or_guess_and_shows_no_content(type, given, cause):
    with pytest.raises(Invalid, match=r"^field: ") as caught:
        through(type, given)
    assert cause in str(caught.value)
    assert "77" not in str(caught.value).replace(str(2**63), "").replace(str(2**63 - 1), "")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"colour": "red"}, 'the schema has no field "colour"'),
        ({"lines": [AN_ORDER["lines"][0], {"sku": "a"}]}, "lines[1].quantity: it is missing"),
        ({"labels": {"private": 1.5}}, "labels.*: it fits none of long, string"),
    ],
)
def test_an_error_in_writing_has_the_fields_path(change, message):
    with pytest.raises(Invalid) as caught:
        avro(ORDER).write(AN_ORDER | change)
    assert str(caught.value).startswith(message)


def test_a_missing_field_gets_its_default_as_the_schema_writes_it():
    defaults = [
        ("note", ["null", "string"], None, None),
        ("total", [decimal(4, 2), "null"], "\x07\xcf", Decimal("19.99")),
        ("day", DATE, 1, date(1970, 1, 2)),
        ("inner", record("Inner", photo="bytes"), {"photo": "abcd"}, {"photo": b"abcd"}),
        ("ratio", "float", 0.1234567891, 0.12345679),
    ]
    fields = [{"name": name, "type": type, "default": default} for name, type, default, _ in defaults]
    codec = avro(record() | {"fields": fields})
    assert codec.read(codec.write({})) == {name: value for name, _, _, value in defaults}


def test_of_two_records_the_one_that_needs_no_default_is_chosen():
    wider = record("Wider") | {"fields": [{"name": "x", "type": "int"}, {"name": "y", "type": "int", "default": 0}]}
    assert through([wider, record("Narrow", x="int")], {"x": 1}) == {"x": 1}


class Status(enum.Enum):
    PAID = "paid"


class Modelled(pydantic.BaseModel):
    photo: bytes
    amount: Decimal = pydantic.Field(alias="total")
    status: Status


@dataclasses.dataclass
class Declared:
    photo: bytes
    total: Decimal
    status: Status


class Packed(msgspec.Struct, rename={"amount": "total"}):
    photo: bytes
    amount: Decimal
    status: Status


@pytest.mark.parametrize(
    "model",
    [
        Modelled(photo=b"abcd", total=Decimal("1.5"), status=Status.PAID),
        Declared(b"abcd", Decimal("1.5"), Status.PAID),
        Packed(b"abcd", Decimal("1.5"), Status.PAID),
    ],
)
def test_a_models_bytes_are_not_taken_for_base64(model):
    type = array(["null", record("Inner", photo="bytes", total=decimal(4, 2), status=STATUS)])
    assert through(type, [model]) == [{"photo": b"abcd", "total": Decimal("1.50"), "status": "paid"}]
