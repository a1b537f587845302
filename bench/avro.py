"""The same orders in Avro, as fastavro writes them, with a decimal for the amount and a timestamp."""

import functools
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from io import BytesIO

import fastavro
import orjson

from bench.orders import Message, Orders

_ORDER = [
    {"name": "id", "type": "long"},
    {"name": "customer", "type": "string"},
    {"name": "status", "type": {"type": "enum", "name": "Status", "symbols": ["placed", "paid", "refunded"]}},
    {"name": "total", "type": {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}},
    {"name": "currency", "type": "string"},
    {"name": "sku", "type": ["null", "string"], "default": None},
    {"name": "quantity", "type": "int"},
    {"name": "updated_at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
]
SCHEMA = {
    "type": "record",
    "name": "OrderEvent",
    "namespace": "shop",
    "fields": [
        {"name": "event_id", "type": "string"},
        {"name": "type", "type": "string"},
        {"name": "order", "type": {"type": "record", "name": "Order", "fields": _ORDER}},
    ],
}
#: The first that a new registry gives.
SCHEMA_ID = 1


class AvroOrders(Orders):
    def records(self, partitions: int) -> Iterator[Message]:
        return iter(_made(self, partitions))


@functools.lru_cache(maxsize=2)
def _made(orders: Orders, partitions: int) -> list[Message]:
    schema, made = fastavro.parse_schema(SCHEMA), []
    for partition, key, value in Orders.records(orders, partitions):
        event, out = orjson.loads(value), BytesIO()
        order = event["order"]
        order["total"] = Decimal(order.pop("cents")).scaleb(-2)
        order["updated_at"] = datetime.fromisoformat(order["updated_at"])
        fastavro.schemaless_writer(out, schema, event)
        made.append((partition, key, b"\0" + SCHEMA_ID.to_bytes(4) + out.getvalue()))
    return made
