"""Avro's `duration`, as ISO 8601 text: a `timedelta` has no months."""

import re
import struct
from contextlib import suppress
from datetime import timedelta
from typing import Any

from semel.formats.misfit import Misfit

_COUNT = r"(\d{1,10})"
_DURATION = re.compile(
    rf"P(?!$)(?:{_COUNT}Y)?(?:{_COUNT}M)?(?:{_COUNT}W)?(?:{_COUNT}D)?"
    rf"(?:T(?!$)(?:{_COUNT}H)?(?:{_COUNT}M)?(?:{_COUNT}(?:[.,](\d{{1,3}})0*+)?S)?)?",
    re.ASCII,
)
_PARTS = struct.Struct("<III")


def read_duration(data: bytes) -> str:
    months, days, millis = _PARTS.unpack(data)
    seconds = f"{millis // 1000}.{millis % 1000:03}".removesuffix(".000")
    return f"P{months}M{days}DT{seconds}S"


def write_duration(value: Any) -> bytes:
    if isinstance(value, timedelta):
        value = f"P{value.days}DT{value.seconds}.{value.microseconds:06}S"
    if isinstance(value, str) and (found := _DURATION.fullmatch(value)):
        years, months, weeks, days, hours, minutes, seconds = map(int, found.groups("0")[:-1])
        millis = ((hours * 60 + minutes) * 60 + seconds) * 1000 + int((found[8] or "").ljust(3, "0"))
        with suppress(struct.error):
            return _PARTS.pack(years * 12 + months, weeks * 7 + days, millis)
    raise Misfit("it should be a duration such as P1M2DT3.004S, with 32 bits each of months, days and milliseconds.")
