"""Debezium's dates and times as Python's. One that Python cannot hold is text, as PostgreSQL writes it."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from semel.formats.times import read_date, write_date

#: Nanoseconds in each unit.
MILLI, MICRO, NANO = 1_000_000, 1000, 1

_EPOCH = datetime(1970, 1, 1)
_EPOCH_DAY = _EPOCH.toordinal()
_SECOND = 10**9
_DAY = 86_400 * _SECOND
_FIRST, _END = (1 - _EPOCH_DAY) * _DAY, (date.max.toordinal() + 1 - _EPOCH_DAY) * _DAY
_INFINITIES = ("infinity", "-infinity")
# What stands for them depends on Debezium's version and on the column's unit.
_INFINITE_TIMESTAMPS: dict[int | str, str] = {
    **dict.fromkeys((2**63 - 1, 9223372036825200000, "+292278994-08-16T23:00:00Z"), "infinity"),
    **dict.fromkeys((-(2**63), -9223372036832400000, "-292275055-05-16T23:00:00Z"), "-infinity"),
}
_INFINITE_DAYS = {2146033979: "infinity", -2147472692: "infinity", -2147472691: "-infinity"}
_SPECIAL = {"POSITIVE_INFINITY": "infinity", "NEGATIVE_INFINITY": "-infinity"}
_YEAR = re.compile(r"([+-]?\d{4,9})(-\d\d-\d\d)T?(.*)")
_FINER_THAN_MICROS = re.compile(r"\.\d{6}0*[1-9]")


def from_days(days: Any) -> date | str:
    """Here and below, what is not a count has been read by Avro already."""
    if type(days) is not int:
        return days if isinstance(days, date) else iso_date(days)
    return day if isinstance(day := read_date(days), date) else _INFINITE_DAYS.get(days) or _far_day(days)


def since_midnight(unit: int, count: Any) -> time | str:
    """MySQL's run from -838 hours to 838, and PostgreSQL's include 24:00."""
    if type(count) is not int:
        return count if isinstance(count, time) else iso_time(count)
    nanos = count * unit
    if 0 <= nanos < _DAY and not nanos % MICRO:
        return (_EPOCH + timedelta(0, 0, nanos // MICRO)).time()
    return f"{'-' * (nanos < 0)}{_clock(abs(nanos))}"


def since_epoch(unit: int, count: Any) -> datetime | str:
    """A column with no zone. Avro's own timestamps come in UTC, which the column never said."""
    if type(count) is not int:
        return count.replace(tzinfo=None) if isinstance(count, datetime) else iso_timestamp(count)
    nanos = count * unit
    if _FIRST <= nanos < _END and not nanos % MICRO and count not in _INFINITE_TIMESTAMPS:
        return _EPOCH + timedelta(0, 0, nanos // MICRO)
    return _INFINITE_TIMESTAMPS.get(count) or _far_day(nanos // _DAY, _clock(nanos % _DAY))


def zoned_timestamp(text: str) -> datetime | str:
    if text in _INFINITIES:
        return text
    if text[0] in "+-" or text.startswith("0000") or _FINER_THAN_MICROS.search(text):
        year, day, clock = _parts(text)
        return _with_era(year, day, clock.replace("Z", "+00"))
    return datetime.fromisoformat(text)


def zoned_time(text: str) -> time | str:
    if text.startswith("24") or _FINER_THAN_MICROS.search(text):
        return text.replace("Z", "+00")
    return time.fromisoformat(text)


def iso_date(text: str) -> date | str:
    """The `isostring` mode ends every value in Z, though its column has no zone."""
    if text in _INFINITIES:
        return text
    year, day, _ = _parts(text)
    return from_days(write_date(f"{year:+05}{day}"))


def iso_time(text: str) -> time | str:
    return zoned_time(text.removesuffix("Z"))


def iso_timestamp(text: str) -> datetime | str:
    return _INFINITE_TIMESTAMPS.get(text) or zoned_timestamp(text.removesuffix("Z"))


def duration(unit: int, count: int) -> str:
    """In ISO 8601, as `interval.handling.mode=string` has it."""
    if type(count) is not int:
        raise TypeError
    days, nanos = divmod(abs(count) * unit, _DAY)
    minutes, nanos = divmod(nanos, 60 * _SECOND)
    parts = (days, *divmod(minutes, 60), f"{nanos // _SECOND}{_fraction(nanos)}")
    signed = (f"-{part}" if count < 0 and str(part) != "0" else part for part in parts)
    return "P0Y0M{}DT{}H{}M{}S".format(*signed)


def structured(parts: Mapping[str, Any]) -> date | time | str:
    """A date, a time or both, with or without an offset, as the `structured` mode has them."""
    if special := parts.get("specialValue"):
        return _SPECIAL[special]
    clock = ""
    if "hour" in parts:
        clock = _clock(((parts["hour"] * 60 + parts["minute"]) * 60 + parts["second"]) * _SECOND + parts["nanos"])
    if (offset := parts.get("offsetSeconds")) is not None:
        clock += ("-" if offset < 0 else "+") + _clock(abs(offset) * _SECOND).removesuffix(":00").removesuffix(":00")
    if "year" not in parts:
        return zoned_time(clock)
    year, day = parts["year"], f"-{parts['month']:02}-{parts['day']:02}"
    if not (parts["month"] and parts["day"]):  # MySQL's 0000-00-00
        return f"{year:04}{day} {clock}".rstrip()
    text = f"{year:04}{day}" if 0 <= year <= 9999 else f"{year:+05}{day}"
    return zoned_timestamp(f"{text}T{clock}") if clock else iso_date(text)


def structured_duration(parts: Mapping[str, Any]) -> str:
    nanos = parts["seconds"] * _SECOND + parts["nanos"]
    seconds = f"{'-' * (nanos < 0)}{abs(nanos) // _SECOND}{_fraction(abs(nanos))}"
    return "P{years}Y{months}M{days}DT{hours}H{minutes}M".format_map(parts) + f"{seconds}S"


def as_number(value: Any) -> int:
    """What Kafka Connect's JSON has for a date or time that Avro has decoded."""
    if isinstance(value, datetime):
        return (value - _EPOCH.replace(tzinfo=value.tzinfo and UTC)) // timedelta(milliseconds=1)
    if isinstance(value, date):
        return value.toordinal() - _EPOCH_DAY
    return as_number(datetime.combine(_EPOCH, value))


def _parts(text: str) -> tuple[int, str, str]:
    if not (match := _YEAR.fullmatch(text)):
        raise ValueError
    return int(match[1]), match[2], match[3]


def _far_day(days: int, clock: str = "") -> str:
    year, day, _ = _parts(str(read_date(days)))
    return _with_era(year, day, clock)


def _with_era(year: int, day: str, clock: str) -> str:
    return f"{year if year > 0 else 1 - year:04}{day} {clock}".rstrip() + " BC" * (year <= 0)


def _clock(nanos: int) -> str:
    minutes, seconds = divmod(nanos // _SECOND, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{_fraction(nanos)}"


def _fraction(nanos: int) -> str:
    return f".{nanos % _SECOND:09}".rstrip("0").rstrip(".")
