"""Debezium's dates and times as Python's. One that Python cannot hold is text, as PostgreSQL writes it."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

#: Nanoseconds in each unit.
MILLI, MICRO, NANO = 1_000_000, 1000, 1

_EPOCH = datetime(1970, 1, 1)
_EPOCH_DAY = _EPOCH.toordinal()
_SECOND = 10**9
_DAY = 86_400 * _SECOND
_DAYS_IN_400_YEARS = 146_097
_INFINITIES = ("infinity", "-infinity")
# The JDBC driver's constants, whatever the column's unit, and what is left of them as days in 32 bits.
_INFINITE_TIMESTAMPS = {9223372036825200000: "infinity", -9223372036832400000: "-infinity"}
_INFINITE_DAYS = {-2147472692: "infinity", -2147472691: "-infinity", -622191234: "infinity", 622191233: "-infinity"}
_YEAR = re.compile(r"([+-]?\d{4,9})(-\d\d-\d\d)T?(.*)")
_FINER_THAN_MICROS = re.compile(r"\.\d{6}0*[1-9]")


def from_days(days: int | date) -> date | str:
    if isinstance(days, date):
        return days
    if 0 < days + _EPOCH_DAY <= date.max.toordinal():
        return date.fromordinal(days + _EPOCH_DAY)
    return _INFINITE_DAYS.get(days) or _far_day(days)


def since_midnight(unit: int, count: int | time) -> time | str:
    """MySQL's run from -838 hours to 838, and PostgreSQL's include 24:00."""
    if isinstance(count, time):
        return count
    nanos = count * unit
    if 0 <= nanos < _DAY and not nanos % MICRO:
        return (_EPOCH + timedelta(0, 0, nanos // MICRO)).time()
    return f"{'-' * (nanos < 0)}{_clock(abs(nanos))}"


def since_epoch(unit: int, count: int | datetime) -> datetime | str:
    """A column with no zone. Avro's own timestamps come in UTC, which the column never said."""
    if isinstance(count, datetime):
        return count.replace(tzinfo=None)
    nanos = count * unit
    try:
        if not nanos % MICRO:
            return _EPOCH + timedelta(0, 0, nanos // MICRO)
    except OverflowError:
        pass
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
    cycles, year = divmod(year - 1, 400)
    days = date.fromisoformat(f"{year + 1:04}{day}").toordinal() + cycles * _DAYS_IN_400_YEARS
    return from_days(days - _EPOCH_DAY)


def iso_time(text: str) -> time | str:
    return zoned_time(text.removesuffix("Z"))


def iso_timestamp(text: str) -> datetime | str:
    return zoned_timestamp(text.removesuffix("Z"))


def duration(unit: int, count: int) -> str:
    """In ISO 8601, as `interval.handling.mode=string` has it."""
    days, nanos = divmod(abs(count) * unit, _DAY)
    minutes, nanos = divmod(nanos, 60 * _SECOND)
    parts = (days, *divmod(minutes, 60), f"{nanos // _SECOND}{_fraction(nanos)}")
    signed = (f"-{part}" if count < 0 and str(part) != "0" else part for part in parts)
    return "P0Y0M{}DT{}H{}M{}S".format(*signed)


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
    cycles, ordinal = divmod(days + _EPOCH_DAY - 1, _DAYS_IN_400_YEARS)
    day = date.fromordinal(ordinal + 1)
    return _with_era(day.year + 400 * cycles, f"-{day:%m-%d}", clock)


def _with_era(year: int, day: str, clock: str) -> str:
    return f"{year if year > 0 else 1 - year:04}{day} {clock}".rstrip() + " BC" * (year <= 0)


def _clock(nanos: int) -> str:
    minutes, seconds = divmod(nanos // _SECOND, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{_fraction(nanos)}"


def _fraction(nanos: int) -> str:
    return f".{nanos % _SECOND:09}".rstrip("0").rstrip(".")
