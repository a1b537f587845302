"""One event has one key, lane and fingerprint, whichever format carried it."""

import base64
import io
import json
import math
import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import fastavro
import pydantic
import pytest

import semel
from semel.core.json import dumps, loads
from semel.engine import Decoder
from semel.formats.avro.codec import Avro
from semel.formats.protobuf.codec import Protobuf
from semel.log import Record
from semel.testing import Keyed, Simulation

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICRO = timedelta(microseconds=1)
TYPES = {
    "total": {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 12},
    "at": {"type": "long", "logicalType": "timestamp-micros"},
    "day": {"type": "int", "logicalType": "date"},
    "clock": {"type": "long", "logicalType": "time-micros"},
    "id": {"type": "string", "logicalType": "uuid"},
    "photo": "bytes",
    "count": "long",
}
AVRO = {"type": "record", "name": "Row", "fields": [{"name": name, "type": kind} for name, kind in TYPES.items()]}
PROTO = """syntax = "proto3";
import "google/protobuf/timestamp.proto"; import "google/type/date.proto";
import "google/type/decimal.proto"; import "google/type/timeofday.proto";
message Row {
  google.type.Decimal total = 1; google.protobuf.Timestamp at = 2; google.type.Date day = 3;
  google.type.TimeOfDay clock = 4; string id = 5; bytes photo = 6; int64 count = 7;
}"""
FIELDS = list(TYPES)
CONVERTED = ["decimal(total)", "timestamp(at, 'us')", "date(day)", "time(clock, 'us')", "lower(id)"]
CONVERTED += ["from_base64(photo)", "to_number(count)"]


class Row(pydantic.BaseModel):
    model_config = {"val_json_bytes": "base64"}
    total: Decimal
    at: datetime
    day: date
    clock: time
    id: UUID
    photo: bytes
    count: int


def rows(digits):
    chance = random.Random(digits)
    for _ in range(150):
        size = 10 ** chance.randint(0, digits)
        micros = chance.randrange(-(2**55), 2**57) // (unit := chance.choice([1, 1000, 10**6])) * unit
        at = EPOCH + micros * MICRO
        yield {
            "total": Decimal(f"{chance.randrange(1 - size, size)}E-{chance.randint(0, 12)}"),
            "at": at,
            "day": at.date(),
            "clock": at.time(),
            "id": UUID(int=chance.getrandbits(128)),
            "photo": chance.randbytes(chance.randint(1, 9)),
            "count": chance.randrange(-(2**63), 2**63) >> chance.randrange(64),
        }


def avro(row, schema=AVRO):
    fastavro.schemaless_writer(data := io.BytesIO(), schema, row)
    return data.getvalue()


def usual(row):
    """JSON with a number for the decimal."""
    return dumps(row | {"total": loads(str(row["total"]).encode())})


def unusual(row):
    """JSON with text for numbers, another offset, and more zeros."""
    at = row["at"].astimezone(timezone(timedelta(hours=5, minutes=30))).isoformat(" ", "microseconds")
    more = {"at": at, "clock": row["clock"].isoformat("microseconds") + "000", "id": str(row["id"]).upper()}
    return dumps(row | more | {"total": f"{row['total']:.13f}", "count": str(row["count"])})


def counted(row):
    """JSON as Kafka Connect writes it."""
    unscaled = int(f"{row['total']:.12f}".replace(".", ""))
    micros = (row["at"] - EPOCH) // MICRO
    total = {"scale": 12, "value": base64.b64encode(unscaled.to_bytes(17, signed=True)).decode()}
    return dumps(
        row | {"total": total, "at": micros, "day": micros // 86_400_000_000, "clock": micros % 86_400_000_000}
    )


@pytest.fixture
def carriers(tmp_path):
    """The formats that give typed values, each with what writes a row in it."""
    (proto := tmp_path / "row.proto").write_text(PROTO)
    return {
        "avro": ({"type": "avro", "schema": AVRO}, avro),
        "protobuf": ({"type": "protobuf", "schema": str(proto)}, Protobuf.from_options(schema=proto).write),
        "model": (Row.model_validate_json, unusual),
        "function": (lambda data: dict(Row.model_validate_json(data)), unusual),
    }


def pipeline(**options):
    app = semel.App("shop", broker="localhost:9092")
    return app, app.pipeline("rows", topic="rows", remember="1d", **options)


def identities(format, datas, **options):
    decoder = Decoder(pipeline(format=format, **options)[1], 1 << 20)
    batch, refusals = decoder.events([Record(offset, 0, None, data, ()) for offset, data in enumerate(datas)])
    batch, more = decoder.identify(batch)
    assert refusals + more == []
    return list(zip(batch.keys, batch.lanes, batch.fingerprints or batch.keys, strict=True))


def agree(carriers, sample, **options):
    found = {name: identities(format, map(write, sample), **options) for name, (format, write) in carriers.items()}
    assert len(set(found["avro"])) == len(sample)
    for name, each in found.items():
        assert each == found["avro"], name


AS_JSON = {"json": ("json", usual), "schema": ({"type": "json_schema", "schema": {"type": "object"}}, usual)}


@pytest.mark.parametrize("whole", [False, True], ids=["fields", "whole"])
def test_plain_fields_agree_with_json_of_the_usual_spelling(carriers, whole):
    options = {"key": "fingerprint(@)", "compare": "@"} if whole else {"key": FIELDS, "compare": FIELDS}
    agree(carriers | AS_JSON, list(rows(15)), order_by=["at", "total"], **options)


def test_long_decimals_agree_between_typed_formats(carriers):
    agree(carriers, list(rows(26)), key=FIELDS, order_by="fingerprint(@)", compare=["total", "max([total])"])


def test_the_conversions_make_every_spelling_agree(carriers):
    spellings = carriers | AS_JSON | {"unusual": ("json", unusual), "counted": ("json", counted)}
    lane = [f"fingerprint([{', '.join(CONVERTED)}])", "to_string(timestamp(at, 'us'))"]
    agree(spellings, list(rows(26)), key=CONVERTED, order_by=lane, compare=CONVERTED)


def test_to_string_agrees_between_the_built_in_formats(carriers):
    built_in = {name: carriers[name] for name in ("avro", "protobuf")} | AS_JSON
    agree(built_in, list(rows(15)), key=[f"to_string({name})" for name in FIELDS[1:]])


@pytest.mark.parametrize(
    "key", ["total", "fingerprint(@)", "to_number(total)", "to_string(total)", "abs(total)", "sum([total, `1`])"]
)
def test_decimals_that_differ_past_a_floats_digits_are_two_events(carriers, key):
    row = next(rows(1))
    pair = [row | {"total": Decimal(f"123456789.00000000000{last}")} for last in "12"]
    for name in ("avro", "protobuf", "model"):
        format, write = carriers[name]
        assert len(set(identities(format, map(write, pair), key=key))) == 2, name


def test_nanoseconds_agree_and_are_told_apart():
    kind = {"type": "long", "logicalType": "timestamp-nanos"}
    format = {"type": "avro", "schema": {"type": "record", "name": "Row", "fields": [{"name": "at", "type": kind}]}}
    counts = [1767323045 * 10**9 + nanos for nanos in (0, 1, 100, 1000, 10**6, 10**8 + 10)]
    from_avro = identities(format, [avro(count, "long") for count in counts], key="at")
    assert from_avro == identities("json", [b"%d" % count for count in counts], key="timestamp(@, 'ns')")
    assert len(set(from_avro)) == len(counts)


def test_keys_that_release_4ef5761_made_stay():
    value = {"total": Decimal("19.90"), "at": EPOCH, "id": UUID(int=1), "photo": b"\xff", "pair": (1, UUID(int=1))}
    key = ["id", "fingerprint(pair)", *(f"to_string({name})" for name in ("total", "at", "id", "photo"))]
    [(parts, _, _)] = identities(lambda _: value, [b"x"], key=key)
    assert parts == (
        "00000000-0000-0000-0000-000000000001",
        "df8d380e3169e501f921a4f9279751d2de4f10375da55bab1494748ba8808735",
        '"19.90"',
        '"1970-01-01 00:00:00+00:00"',
        '"00000000-0000-0000-0000-000000000001"',
        "\"b'\\\\xff'\"",
    )
    data = b'{"a": 0.12345678901234567890, "b": 1e21, "at": "2026-01-02T00:30:00.10+01:00"}'
    [(parts, _, _)] = identities("json", [data], key=["a", "at", "to_string(a)", "fingerprint(@)"])
    assert parts == (
        "0.12345678901234568",
        "2026-01-02T00:30:00.10+01:00",
        "0.12345678901234568",
        "86ab3d0eabafa18a5f85a1bc3480818d48c18564683e20456fb387d605ee86ef",
    )


def test_a_kafka_key_may_be_an_object():
    row = next(rows(5))
    app, each = pipeline(key_format={"type": "avro", "schema": AVRO}, key=["kafka_key().id", "kafka_key().at"])
    seen = []

    @each.idempotent("note")
    async def note(event):
        seen.append((event.key, event.kafka_key))

    with Simulation(app) as sim:
        sim.send(Keyed(avro(row), {}), times=2)
        sim.run()
    assert seen == [((str(row["id"]), json.loads(dumps(row["at"]))), row)]


def test_items_of_a_split_keep_their_types_through_the_ledger():
    line = AVRO | {"fields": [*AVRO["fields"], {"name": "weights", "type": {"type": "array", "items": "double"}}]}
    schema = {"type": "array", "items": line}
    sample = [row | {"weights": [1.5, math.nan, -math.inf]} for row in list(rows(26))[:5]]
    app, each = pipeline(format={"type": "avro", "schema": schema}, split="@", key=FIELDS, order_by="'all'")
    seen = []

    @each.idempotent("note", delay="1m")
    async def note(event):
        seen.append((event.key, event.value))

    with Simulation(app) as sim:
        sim.send(avro(sample, schema), headers={"semel.types": '{"count": "Decimal"}'})
        sim.run()
        sim.advance("2m")
    whole = identities({"type": "avro", "schema": line}, [avro(row, line) for row in sample], key=FIELDS)
    assert [key for key, _ in seen] == [key for key, _, _ in whole]
    assert repr([value for _, value in seen]) == repr(
        fastavro.schemaless_reader(io.BytesIO(avro(sample, schema)), schema)
    )


def test_avro_and_protobuf_take_the_same_text_for_a_value(tmp_path):
    (proto := tmp_path / "row.proto").write_text(PROTO)
    for codec in (Avro(json.dumps(AVRO)), Protobuf.from_options(schema=proto)):
        for row in rows(20):
            assert codec.write(loads(dumps(row | {"count": str(row["count"])}))) == codec.write(row)


@pytest.mark.parametrize("split", [None, "[@]"])
@pytest.mark.parametrize("language", ["avro", "protobuf"])
def test_times_with_nanoseconds_are_ordered_as_times(tmp_path, language, split):
    """As text, 05Z comes after 05.000000001Z."""
    (proto := tmp_path / "row.proto").write_text(PROTO)
    nanos = AVRO | {"fields": [{"name": "at", "type": {"type": "long", "logicalType": "timestamp-nanos"}}]}
    format = {"type": language, "schema": nanos if language == "avro" else str(proto)}
    when = "at > '2026-01-02T03:04:05Z'"
    app = semel.App("shop", broker="localhost:9092")
    pipeline = app.pipeline("rows", topic="rows", key="at", remember="1d", format=format, when=when, split=split)
    write = pipeline.source_format.value.writer("rows").write
    times = [f"2026-01-02T03:04:0{seconds}Z" for seconds in ("4.999999999", "5", "5.000000001")]
    records = [Record(offset, 0, None, write({"at": at}), []) for offset, at in enumerate(times)]
    assert list(Decoder(pipeline, 1000).events(records)[0].keys) == [(times[2],)]


def test_a_function_for_kafka_keys_changes_no_key_made_of_the_value():
    def key(**options):
        format = {"type": "avro", "schema": AVRO}
        pipeline = semel.Pipeline("p", topic="t", key="to_string([at, photo])", remember="1d", format=format, **options)
        return Decoder(pipeline, 1000).events([Record(0, 0, b"7", avro(next(rows(5))), [])])[0].keys[0]

    assert key(key_format=int) == key()
