"""The logical types: what a value of the underlying type stands for, and the way back."""

from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import msgspec

from semel.formats import times
from semel.formats.avro.decimals import Decimals, read_big_decimal, write_big_decimal
from semel.formats.avro.durations import read_duration, write_duration
from semel.formats.misfit import Misfit


class Logical(NamedTuple):
    """Both functions raise `Invalid`."""

    #: What `read` gives, unless that type cannot hold the value.
    gives: type
    read: Callable[[Any], Any]
    write: Callable[[Any], Any]


def logical_of(node: dict[str, Any]) -> Logical | None:
    """Avro has a reader pass over a logical type that it does not know, or that is on the wrong type."""
    name, kind = node.get("logicalType"), node["type"]
    if name == "decimal" and kind in ("bytes", "fixed") and type(scale := node.get("scale", 0)) is int:
        precision = node["precision"] if type(node.get("precision")) is int else None
        decimals = Decimals(precision, scale, node["size"] if kind == "fixed" else None)
        return Logical(Decimal, decimals.read, decimals.write)
    return _KNOWN.get((name, node["size"] if kind == "fixed" else kind)) if isinstance(name, str) else None


def _uuid(value: Any) -> UUID:
    try:
        if isinstance(value, str | UUID):
            return msgspec.convert(value, UUID)
    except ValueError:
        pass
    raise Misfit("it should be a UUID.")


def _clock(digits: int) -> Logical:
    clock = times.Clock(digits)
    return Logical(time, clock.read, clock.write)


def _timestamps(digits: int, *, zoned: bool) -> Logical:
    timestamps = times.Timestamps(digits, zoned=zoned)
    if digits > 6:
        return Logical(str, timestamps.text, timestamps.write)
    return Logical(datetime, timestamps.read, timestamps.write)


_DIGITS = {"millis": 3, "micros": 6, "nanos": 9}

#: By name and underlying type. A number is a fixed of that size.
_KNOWN: dict[tuple[str, str | int], Logical] = {
    ("big-decimal", "bytes"): Logical(Decimal, read_big_decimal, write_big_decimal),
    ("uuid", "string"): Logical(UUID, _uuid, lambda value: str(_uuid(value))),
    ("uuid", 16): Logical(UUID, lambda data: UUID(bytes=data), lambda value: _uuid(value).bytes),
    ("duration", 12): Logical(str, read_duration, write_duration),
    ("date", "int"): Logical(date, times.read_date, times.write_date),
    ("time-millis", "int"): _clock(3),
    ("time-micros", "long"): _clock(6),
    **{(f"timestamp-{unit}", "long"): _timestamps(digits, zoned=True) for unit, digits in _DIGITS.items()},
    **{(f"local-timestamp-{unit}", "long"): _timestamps(digits, zoned=False) for unit, digits in _DIGITS.items()},
}
