"""What each of Kafka Connect's and Debezium's types holds, and how its value is read from JSON or from Avro."""

import math
from base64 import b64decode
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from typing import Any
from uuid import UUID

from semel.core.errors import Invalid
from semel.core.json import loads
from semel.core.numbers import UNROUNDED
from semel.formats.debezium import times
from semel.formats.debezium.change import Column, ColumnType
from semel.formats.debezium.times import MICRO, MILLI, NANO
from semel.formats.numbers import as_decimal, narrowed, shortest, unpacked

#: A schema as Kafka Connect's JSON has it.
Schema = Mapping[str, Any]
#: It is never given null. None stands for a value that is right as it comes.
Reader = Callable[[Any], Any] | None

DECIMAL = "org.apache.kafka.connect.data.Decimal"

_BITS = "io.debezium.data.Bits"
_MOST_BITS = 1 << 16  # a longer length is that of a `varbit` with no limit


def described(name: str, schema: Schema) -> tuple[Column, Reader]:
    optional = bool(schema.get("optional"))
    if schema["type"] == "array":
        item, read = described(name, schema["items"])
        return item._replace(optional=optional, array=True), read and partial(_each, read)
    parameters = schema.get("parameters") or {}
    kind, read = _LOGICAL.get(schema.get("name", "")) or _plain(schema)
    precision = scale = None
    if schema.get("name") == DECIMAL:
        scale, precision = int(parameters["scale"]), _number(parameters.get("connect.decimal.precision"))
        kind, read = "decimal", partial(_decimal, scale)
    elif schema.get("name") == _BITS:
        precision = length if (length := int(parameters["length"])) <= _MOST_BITS else None
        kind, read = "bits", partial(_bits, precision or 1)
    elif schema.get("name") == "io.debezium.data.geometry.Point":
        kind = "point"
    elif parameters.get("__debezium.source.column.type") in ("VARCHAR", "CHAR", "BPCHAR"):
        precision = _number(parameters.get("__debezium.source.column.length"))
        precision = precision if precision != 2**31 - 1 else None
    return Column(name, kind, optional, False, precision, scale), read


def _plain(schema: Schema) -> tuple[ColumnType, Reader]:
    if schema.get("name", "").startswith("io.debezium.time."):  # as a plain value it would pass for a number
        raise Invalid(f"semel does not read the type {schema['name']}. Remove time.precision.mode from the connector.")
    if schema["type"] == "struct":
        readers = {field["field"]: described("", field)[1] for field in schema["fields"]}
        return "struct", partial(_members, readers)
    if schema["type"] == "map":
        read = described("", schema["values"])[1]
        return "map", read and partial(_values, read)
    return _PRIMITIVE[schema["type"]]


def _number(text: str | None) -> int | None:
    return None if text is None else int(text)


def _each(read: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    return [None if item is None else read(item) for item in items]


def _values(read: Callable[[Any], Any], members: dict[str, Any]) -> dict[str, Any]:
    return dict(zip(members, _each(read, list(members.values())), strict=True))


def _members(readers: dict[str, Reader], members: dict[str, Any]) -> dict[str, Any]:
    return {
        name: read(value) if value is not None and (read := readers[name]) else value for name, value in members.items()
    }


def _bytes(value: str | bytes) -> bytes:
    return value if isinstance(value, bytes) else b64decode(value, validate=True)


def _decimal(scale: int, value: Any) -> Decimal:
    if isinstance(value, Decimal):
        return value
    if not isinstance(value, int | float):
        return unpacked(_bytes(value), scale)
    # In a header, or with `decimal.format=numeric`. A JSON number has lost the zeros that it ended in.
    padded = UNROUNDED.quantize(number := as_decimal(value), unpacked(b"", scale))
    return padded if padded == number else number


def _variable_decimal(value: dict[str, Any]) -> Decimal:
    return _decimal(value["scale"], _bytes(value["value"]))


def _bits(length: int, value: str | bytes) -> str:
    return f"{int.from_bytes(_bytes(value), 'little'):0{length}b}"


def _float32(value: float | str) -> float:
    """The shortest number that is this 32-bit one, so that JSON and Avro give the same."""
    near = narrowed(number := float(value))
    return shortest(near) if math.isfinite(near) else number


# A delete's `before` has empty text in each column that cannot be null and that the source did not log.
def _json(text: str) -> Any:
    return text and loads(text.encode())


def _uuid(value: str | UUID) -> UUID | str:
    return value if value == "" or isinstance(value, UUID) else UUID(value)


_PRIMITIVE: dict[str, tuple[ColumnType, Reader]] = {
    "boolean": ("boolean", None),
    "int8": ("int16", None),
    "int16": ("int16", None),
    "int32": ("int32", None),
    "int64": ("int64", None),
    "float": ("float32", _float32),
    "double": ("float64", float),  # NaN and the infinities come as text
    "string": ("text", None),
    "bytes": ("bytes", _bytes),
}
_LOGICAL: dict[str, tuple[ColumnType, Reader]] = {
    "org.apache.kafka.connect.data.Date": ("date", times.from_days),
    "org.apache.kafka.connect.data.Time": ("time", partial(times.since_midnight, MILLI)),
    "org.apache.kafka.connect.data.Timestamp": ("timestamp", partial(times.since_epoch, MILLI)),
    "io.debezium.data.VariableScaleDecimal": ("decimal", _variable_decimal),
    "io.debezium.data.Json": ("json", _json),
    "io.debezium.data.Uuid": ("uuid", _uuid),
    "io.debezium.data.Xml": ("xml", None),
    "io.debezium.time.Year": ("int32", None),
    "io.debezium.time.Date": ("date", times.from_days),
    "io.debezium.time.IsoDate": ("date", times.iso_date),
    "io.debezium.time.Time": ("time", partial(times.since_midnight, MILLI)),
    "io.debezium.time.MicroTime": ("time", partial(times.since_midnight, MICRO)),
    "io.debezium.time.NanoTime": ("time", partial(times.since_midnight, NANO)),
    "io.debezium.time.IsoTime": ("time", times.iso_time),
    "io.debezium.time.ZonedTime": ("timetz", times.zoned_time),
    "io.debezium.time.Timestamp": ("timestamp", partial(times.since_epoch, MILLI)),
    "io.debezium.time.MicroTimestamp": ("timestamp", partial(times.since_epoch, MICRO)),
    "io.debezium.time.NanoTimestamp": ("timestamp", partial(times.since_epoch, NANO)),
    "io.debezium.time.IsoTimestamp": ("timestamp", times.iso_timestamp),
    "io.debezium.time.ZonedTimestamp": ("timestamptz", times.zoned_timestamp),
    "io.debezium.time.MicroDuration": ("interval", partial(times.duration, MICRO)),
    "io.debezium.time.NanoDuration": ("interval", partial(times.duration, NANO)),
    "io.debezium.time.Interval": ("interval", None),
    "io.debezium.time.StructuredDate": ("date", times.structured),
    "io.debezium.time.StructuredTime": ("time", times.structured),
    "io.debezium.time.StructuredZonedTime": ("timetz", times.structured),
    "io.debezium.time.StructuredTimestamp": ("timestamp", times.structured),
    "io.debezium.time.StructuredZonedTimestamp": ("timestamptz", times.structured),
    "io.debezium.time.StructuredDuration": ("interval", times.structured_duration),
}
