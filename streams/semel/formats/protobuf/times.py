"""Protobuf's times, in and out. What Python's types cannot hold is ISO 8601 text."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from semel.formats.misfit import Misfit, wrong
from semel.formats.numbers import as_integer
from semel.formats.times import Timestamps

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = timedelta(seconds=1)
_NANOS = 10**9
_IN_NANOS = Timestamps(9, zoned=True)
_INSTANTS = range(-62_135_596_800, 253_402_300_800)  # the years 1 to 9999
_LONGEST = 315_576_000_000  # seconds in 10,000 years
_DATE_PARTS = {"year": range(10_000), "month": range(13), "day": range(32)}

_FRACTION = r"(?:\.(\d{1,9})0*+)?"
_CLOCK = re.compile(rf"(\d\d):(\d\d)(?::(\d\d){_FRACTION})?", re.ASCII)
_COUNT = r"(\d{1,15})"
_PERIOD = re.compile(
    rf"(-?)P(?=T?\d)(?:{_COUNT}D)?(?:T(?=\d)(?:{_COUNT}H)?(?:{_COUNT}M)?(?:{_COUNT}{_FRACTION}S)?)?", re.ASCII
)


def read_timestamp(message: Any) -> datetime | str:
    seconds, nanos = message.seconds, message.nanos
    if seconds not in _INSTANTS or not 0 <= nanos < _NANOS:
        raise _out_of_range("a Timestamp")
    return _IN_NANOS.text(seconds * _NANOS + nanos) if nanos % 1000 else _EPOCH + timedelta(0, seconds, nanos // 1000)


def write_timestamp(message: Any, value: Any) -> None:
    seconds, nanos = divmod(_IN_NANOS.write(value), _NANOS)
    if seconds not in _INSTANTS:
        raise _out_of_range("a Timestamp")
    message.seconds, message.nanos = seconds, nanos


def read_duration(message: Any) -> str:
    seconds, nanos = message.seconds, message.nanos
    if abs(seconds) > _LONGEST or abs(nanos) >= _NANOS or seconds * nanos < 0:
        raise _out_of_range("a Duration")
    return f"{'-' * (seconds + nanos < 0)}PT{abs(seconds)}{f'.{abs(nanos):09}'.rstrip('0').rstrip('.')}S"


def write_duration(message: Any, value: Any) -> None:
    if isinstance(value, timedelta):
        sign, seconds, nanos = -1 if value.days < 0 else 1, abs(value) // _SECOND, abs(value).microseconds * 1000
    elif isinstance(value, str) and (found := _PERIOD.fullmatch(value)):
        seconds = sum(
            int(count or 0) * unit for count, unit in zip(found.groups()[1:5], (86_400, 3600, 60, 1), strict=True)
        )
        sign, nanos = -1 if found[1] else 1, _nanos(found[6])
    else:
        raise Misfit("it should be a timedelta, or text such as PT90.5S with no years or months.")
    if seconds > _LONGEST:
        raise _out_of_range("a Duration")
    message.seconds, message.nanos = sign * seconds, sign * nanos


def read_date(message: Any) -> date | dict[str, int]:
    """A zero stands for a part that is left open, as a birthday's year is."""
    year, month, day = message.year, message.month, message.day
    try:
        whole = date(year or 2000, month or 1, day or 1)
    except ValueError:
        raise _out_of_range("a Date") from None
    return whole if year and month and day else {"year": year, "month": month, "day": day}


def write_date(message: Any, value: Any) -> None:
    if isinstance(value, Mapping) and value.keys() <= _DATE_PARTS.keys():
        message.year, message.month, message.day = (as_integer(value.get(n, 0), r) for n, r in _DATE_PARTS.items())
        read_date(message)
        return
    try:
        day = date.fromisoformat(_text(value, date, "a date"))
    except ValueError:
        raise Misfit("it should be a date with no time of day, such as 2026-01-02.") from None
    message.year, message.month, message.day = day.year, day.month, day.day


def read_time_of_day(message: Any) -> time | str:
    hours, minutes, seconds, nanos = parts = message.hours, message.minutes, message.seconds, message.nanos
    if min(parts) < 0 or parts > (24, 0, 0, 0) or minutes > 59 or seconds > 60 or nanos >= _NANOS:
        raise _out_of_range("a TimeOfDay")
    if hours == 24 or seconds == 60 or nanos % 1000:
        return f"{hours:02}:{minutes:02}:{seconds:02}" + (f".{nanos:09}" if nanos else "")
    return time(hours, minutes, seconds, nanos // 1000)


def write_time_of_day(message: Any, value: Any) -> None:
    if not (found := _CLOCK.fullmatch(_text(value, time, "a time of day"))):
        raise Misfit("it should be a time of day with no offset and up to 9 decimals, such as 03:04:05.")
    message.hours, message.minutes, message.seconds = int(found[1]), int(found[2]), int(found[3] or 0)
    message.nanos = _nanos(found[4])
    read_time_of_day(message)


def _text(value: Any, kind: type[date] | type[time], wanted: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, kind):
        return value.isoformat()
    raise wrong(value, wanted)


def _nanos(decimals: str | None) -> int:
    return int((decimals or "").ljust(9, "0"))


def _out_of_range(what: str) -> Misfit:
    return Misfit(f"it is outside what {what} may be.")
