"""The built-in messages that stand for something other than an object of their fields."""

from collections.abc import Callable
from typing import Any, NamedTuple

from google.protobuf.descriptor import Descriptor

from semel.formats.protobuf import decimals, times
from semel.formats.protobuf.built_in import is_built_in


class Conversion(NamedTuple):
    read: Callable[[Any], Any]
    write: Callable[[Any, Any], None]


CONVERSIONS = {
    "google.protobuf.Timestamp": Conversion(times.read_timestamp, times.write_timestamp),
    "google.protobuf.Duration": Conversion(times.read_duration, times.write_duration),
    "google.type.Date": Conversion(times.read_date, times.write_date),
    "google.type.TimeOfDay": Conversion(times.read_time_of_day, times.write_time_of_day),
    "google.type.Decimal": Conversion(decimals.read_text, decimals.write_text),
    "confluent.type.Decimal": Conversion(decimals.read_scaled, decimals.write_scaled),
}
ANY, VALUE = "google.protobuf.Any", "google.protobuf.Value"
_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
#: These stand for their only field.
WRAPPERS = {f"google.protobuf.{name}" for name in ("Struct", "ListValue", *(f"{each}Value" for each in _WRAPPED))}

#: Each `Any` copies the bytes of those inside it.
MOST_ANYS = 4
TOO_MANY_ANYS = f"an Any lies inside {MOST_ANYS} others, which is past the limit. Flatten it."

_KNOWN = {*CONVERSIONS, ANY, VALUE, *WRAPPERS}


def known_as(message: Descriptor) -> str | None:
    """Its full name, if it is one of these. A message of another file that takes the name may have other fields."""
    return message.full_name if message.full_name in _KNOWN and is_built_in(message.file.name) else None
