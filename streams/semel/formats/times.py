"""Dates and times from counts, and back. What Python's types cannot hold is ISO 8601 text."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from semel.core.times import Time
from semel.formats.misfit import Misfit

_EPOCH = date(1970, 1, 1).toordinal()
_CYCLE = 146_097  # the days in 400 years, after which the calendar repeats
_SECOND = 10**9
_DAY = 86_400 * _SECOND
_MICROSECOND = timedelta(microseconds=1)
_END_OF_DAY = "24:00:00"
_TOO_FINE = "it has more decimal places of a second than the {} that its type holds. Round it first."

_DATE = re.compile(r"(\d{4}|[+-]\d{4,9})-(\d\d)-(\d\d)", re.ASCII)
_TIME = re.compile(r"([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9})0*+)?)?", re.ASCII)
_TIMESTAMP = re.compile(r"([+-]?[\d-]++)[Tt ]([\d:.,]++)(?:([Zz])|([+-])(\d\d):?(\d\d(?::\d\d)?)?)?", re.ASCII)


class Timestamps:
    """A count since 1970, in units with so many `digits` of a second."""

    def __init__(self, digits: int, *, zoned: bool) -> None:
        self._digits = digits
        self._zoned = zoned
        self._nanos: int = 10 ** (9 - digits)
        self._unit: timedelta = _MICROSECOND * (self._nanos // 1000)
        self._epoch: datetime = datetime(1970, 1, 1, tzinfo=UTC if zoned else None)

    def read(self, count: int) -> datetime | str:
        try:
            return self._epoch + self._unit * count
        except OverflowError:
            return self.text(count)

    def text(self, count: int) -> str:
        """Within Python's years, expressions compare it as a time."""
        micros, beyond = divmod(count * self._nanos, 1000)
        with suppress(OverflowError):
            return Time.of(self._epoch + _MICROSECOND * micros, f"{beyond:03}".rstrip("0"))
        days, micros = divmod(micros, _DAY // 1000)
        return f"{read_date(days)}T{_clock(micros)}{'Z' if self._zoned else ''}"

    def write(self, value: Any) -> int:
        if type(value) is datetime and (value.utcoffset() is not None) == self._zoned:
            return _counted((value - self._epoch) // _MICROSECOND * 1000, self._digits)
        if not (found := _TIMESTAMP.fullmatch(_text(value))):
            raise Misfit("it should be a date and a time, such as 2026-01-15T10:00:00Z. Convert it with timestamp().")
        day, clock, utc, sign, hours, minutes = found.groups()
        if self._zoned and not (utc or sign):
            raise Misfit("it has no offset from UTC, and none is guessed. Give it one.")
        if not self._zoned and (utc or sign):
            raise Misfit("it has an offset from UTC, which a local timestamp would lose. Give the local time alone.")
        offset = _nanos_of(f"{hours}:{minutes or '00'}") * int(f"{sign}1") if sign else 0
        return _counted(write_date(day) * _DAY + _nanos_of(clock) - offset, self._digits)


class Clock:
    """A count since midnight, in units with so many `digits` of a second."""

    def __init__(self, digits: int) -> None:
        self._digits = digits
        self._nanos: int = 10 ** (9 - digits)

    def read(self, count: int) -> time | str:
        if 0 <= (nanos := count * self._nanos) < _DAY:
            return _clock(nanos // 1000)
        if nanos == _DAY:  # databases allow it
            return _END_OF_DAY
        raise Misfit("it is not a time of day.")

    def write(self, value: Any) -> int:
        text = _text(value)
        return _counted(_DAY if text == _END_OF_DAY else _nanos_of(text), self._digits)


def read_date(days: int) -> date | str:
    try:
        return date.fromordinal(_EPOCH + days)
    except (ValueError, OverflowError):
        cycles, rest = divmod(days, _CYCLE)
        like = date.fromordinal(_EPOCH + rest)
        return f"{like.year + 400 * cycles:+05}-{like.month:02}-{like.day:02}"


def write_date(value: Any) -> int:
    if found := _DATE.fullmatch(_text(value)):
        year, month, day = map(int, found.groups())
        cycles, rest = divmod(year - 1970, 400)
        with suppress(ValueError):
            return date(1970 + rest, month, day).toordinal() - _EPOCH + cycles * _CYCLE
    raise Misfit("it should be a date, such as 2026-01-15. Convert it with date().")


def _text(value: Any) -> str:
    """A number has none, because its unit would be a guess."""
    return value.isoformat() if isinstance(value, date | time) else value if isinstance(value, str) else ""


def _nanos_of(clock: str) -> int:
    if not (found := _TIME.fullmatch(clock)):
        raise Misfit("it should have a time of day such as 10:00:00, to the nanosecond at most and with no offset.")
    hours, minutes, seconds, fraction = found.groups("0")
    return ((int(hours) * 60 + int(minutes)) * 60 + int(seconds)) * _SECOND + int(fraction.ljust(9, "0"))


def _counted(nanos: int, digits: int) -> int:
    count, rest = divmod(nanos, 10 ** (9 - digits))
    if rest:
        raise Misfit(_TOO_FINE.format(digits))
    return int(count)


def _clock(micros: int) -> time:
    return (datetime.min + _MICROSECOND * micros).time()
