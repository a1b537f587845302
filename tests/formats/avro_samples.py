"""Avro schemas and values that several test files share."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

from semel.formats.avro.codec import Avro


def avro(schema):
    return Avro.from_registry(json.dumps(schema), [])


def record(name="Row", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": each, "type": type} for each, type in fields.items()]}


def array(items):
    return {"type": "array", "items": items}


def mapping(values):
    return {"type": "map", "values": values}


def fixed(size, name="Fixed"):
    return {"type": "fixed", "name": name, "size": size}


def logical(type, name, **more):
    return (type if isinstance(type, dict) else {"type": type}) | {"logicalType": name, **more}


def decimal(precision, scale, type="bytes"):
    return logical(type, "decimal", precision=precision, scale=scale)


MILLIS = logical("long", "timestamp-millis")
STATUS = {"type": "enum", "name": "Status", "symbols": ["placed", "paid"]}

#: Every type that fastavro, and so Confluent's Python serializers, read and write as semel does.
ORDER = record(
    "shop.Order",
    id="long",
    note=["null", "string"],
    paid="boolean",
    status=STATUS,
    weight="double",
    share="float",
    total=decimal(38, 10),
    tax=decimal(9, 2, fixed(4, "Tax")),
    token=logical("string", "uuid"),
    day=logical("int", "date"),
    opens=logical("int", "time-millis"),
    closes=logical("long", "time-micros"),
    placed=MILLIS,
    shipped=["null", logical("long", "timestamp-micros")],
    due=logical("long", "local-timestamp-micros"),
    photo="bytes",
    digest=fixed(2, "Digest"),
    lines=array(record("Line", sku="string", quantity="int")),
    labels=mapping(["null", "long", "string"]),
)
AN_ORDER = {
    "id": 2**63 - 1,
    "note": "Zoë \N{SHORTCAKE} " * 20,
    "paid": True,
    "status": "paid",
    "weight": 0.1,
    "share": 0.25,
    "total": Decimal("-1234567890123456789012345678.0123456789"),
    "tax": Decimal("-0.50"),
    "token": UUID("0b7e4c1a-93d2-4f6e-8a55-1c2d3e4f5a6b"),
    "day": date(1969, 12, 31),
    "opens": time(8, 30, 0, 1000),
    "closes": time(23, 59, 59, 999_999),
    "placed": datetime(2026, 3, 29, 1, 30, 0, 123_000, UTC),
    "shipped": datetime(1901, 1, 1, 0, 0, 0, 1, UTC),
    "due": datetime(2026, 3, 29, 2, 30),
    "photo": b"\0\xff",
    "digest": b"ab",
    "lines": [{"sku": "a", "quantity": -(2**31)}, {"sku": "", "quantity": 64}],
    "labels": {"a": None, "b": 7, "": "7"},
}
