"""The functions that say what a number or text stands for, where no schema does.

Null, a value that is already converted and Debezium's placeholder pass through each. What Python's type has no room
for is text. Their results end up in stored keys, so what they return for an input must never change.
"""

import binascii
import functools
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from semel.core.errors import Invalid, within
from semel.core.json import loads
from semel.core.numbers import MAX_DIGITS, TOO_LONG, UNROUNDED, exact
from semel.core.placeholders import is_placeholder
from semel.core.times import ENDLESS, Time
from semel.core.values import kind_of, plain

#: How many of each a second has, as a power of ten.
UNITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}
UNIT_CHOICES = "'s', 'ms', 'us' or 'ns'"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LOCAL_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400_000_000  # in microseconds
_DEBEZIUM_ENDLESS = {9223372036825200000: "infinity", -9223372036832400000: "-infinity"}
_DEBEZIUM_ENDLESS_DAYS = {-2147472692: "infinity", -2147472691: "-infinity"}
_COUNT = re.compile(r"-?[0-9]{1,30}(\.[0-9]{1,30})?")
_DATE = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d(?::\d\d(?:\.\d{1,30})?)?(?: ?(?:Z|[+-]\d\d(?::?\d\d(?::\d\d)?)?))?"
_ISO = {date: _DATE, time: _CLOCK, datetime: f"{_DATE}[T ]{_CLOCK}"}
_IS_ISO = {kind: re.compile(form, re.ASCII | re.IGNORECASE).fullmatch for kind, form in _ISO.items()}
# As PostgreSQL and ISO 8601 write the years that Python lacks.
_FAR = re.compile(rf"(?:(?:\d{{5,7}}|[-+]\d{{4,9}})-\d\d-\d\d|{_DATE}(?=.* BC))(?:[T ]{_CLOCK})?(?: BC)?", re.ASCII)
_DIGITS = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,9})?|NaN|-?Infinity")
_DEBEZIUM_WORDS = {"NAN": "NaN", "POSITIVE_INFINITY": "Infinity", "NEGATIVE_INFINITY": "-Infinity"}
_URL_SAFE = str.maketrans("-_", "+/")


def _conversion(convert: Callable[..., Any]) -> Callable[..., Any]:
    """A list is converted item by item here, because `map` would take its placeholder apart."""

    @functools.wraps(convert)
    def call(value: Any, *options: Any) -> Any:
        if type(value) is int:
            return convert(value, *options)
        if value is None or is_placeholder(value):
            return value
        if not isinstance(value, Decimal | date | time):
            value = plain(value)
        if isinstance(value, list):
            return [call(item, *options) for item in value]
        return convert(value.source if type(value) is Time and not value.beyond else value, *options)

    return call


@_conversion
def timestamp(value: Any, unit: Any = None) -> Any:
    return _moment("timestamp", value, unit, _EPOCH)


@_conversion
def local_timestamp(value: Any, unit: Any = None) -> Any:
    moment = _moment("local_timestamp", value, unit, _LOCAL_EPOCH)
    if getattr(getattr(moment, "source", moment), "tzinfo", None):
        raise Invalid("local_timestamp() was given a time with an offset, which it would drop. Use timestamp().")
    return moment


@_conversion
def date_of(value: Any) -> Any:
    if type(value) is date or _is_far(value):
        return value
    try:
        if isinstance(value, str) and _IS_ISO[date](value):
            return date.fromisoformat(value)
        if _is_number(value) and (days := _as_written(value)) == int(days):
            return _EPOCH.date() + timedelta(int(days))
    except (ValueError, OverflowError):
        if value in _DEBEZIUM_ENDLESS_DAYS:
            return _DEBEZIUM_ENDLESS_DAYS[value]
        raise Invalid("date() was given no day of the years 1 to 9999. For a time, use day().") from None
    raise _needs("date", "a whole number of days since 1970 or text such as 2026-01-02", value)


@_conversion
def time_of(value: Any, unit: Any = None) -> Any:
    if isinstance(value, time) or value == "24:00:00":
        return value
    if isinstance(value, str) and not _COUNT.fullmatch(value):
        return _typed(_read("time", value, time, "03:04:05"))
    micros, beyond = _micros("time", value, unit)
    if (micros, beyond) == (_DAY, ""):
        return "24:00:00"
    if not 0 <= micros < _DAY:
        raise Invalid("time() was given a number that is not within a day. Check its unit.")
    clock = (_LOCAL_EPOCH + timedelta(0, 0, micros)).time()
    return Time.of(clock, beyond) if beyond else clock


@_conversion
def decimal(value: Any, scale: Any = None) -> Any:
    if isinstance(value, Decimal):
        return value
    if isinstance(value, dict) and value.keys() == {"scale", "value"} and value["scale"] is not None:
        return decimal(value["value"], value["scale"])
    if scale is None:
        return _as_written(value)
    if not is_scale(scale):
        raise Invalid(f"decimal() needs a scale that is a whole number from -{MAX_DIGITS} to {MAX_DIGITS}.")
    # Text is never taken for digits here: 1234 is base64 too.
    data = _decoded(value) if isinstance(value, str) else value
    if isinstance(data, bytes) and data:
        value = int.from_bytes(data, signed=True)
    if type(value) is not int:
        raise Invalid(
            f"decimal() with a scale needs an integer, bytes or base64, and was given {_other(value)}. "
            "For a number that has its decimal point, leave the scale out."
        )
    if value.bit_length() > MAX_DIGITS * 3.32:
        raise Invalid(TOO_LONG)
    return Decimal(value).scaleb(-scale, UNROUNDED)


@_conversion
def from_base64(value: Any) -> bytes:
    if not isinstance(data := _decoded(value) if isinstance(value, str) else value, bytes):
        raise _needs("from_base64", "base64 text", value)
    return data


def parse_json(value: Any) -> Any:
    if not isinstance(value, str | bytes) or is_placeholder(value):
        return value
    with within("parse_json()"):
        return loads(value.encode(errors="surrogatepass") if isinstance(value, str) else value)


def is_scale(scale: Any) -> bool:
    return type(scale) is int and abs(scale) <= MAX_DIGITS


def _moment(function: str, value: Any, unit: Any, epoch: datetime) -> Any:
    if isinstance(value, datetime):
        return Time.of(value).in_utc().source if value.utcoffset() else value
    if isinstance(value, str) and not _COUNT.fullmatch(value):
        return value if _is_far(value) else _typed(_read(function, value, datetime, "2026-01-02T03:04:05Z").in_utc())
    micros, beyond = _micros(function, value, unit)
    try:
        moment = epoch + timedelta(0, 0, micros)
    except OverflowError:
        if value in _DEBEZIUM_ENDLESS:
            return _DEBEZIUM_ENDLESS[value]
        raise Invalid(f"{function}() was given a number outside the years 1 to 9999. Check its unit.") from None
    return Time.of(moment, beyond) if beyond else moment


def _micros(function: str, value: Any, unit: Any) -> tuple[int, str]:
    """A count in whole microseconds, and the digits that follow."""
    if not (isinstance(value, str) or _is_number(value)):
        raise _needs(function, "a number or ISO 8601 text", value)
    if not isinstance(unit, str) or unit not in UNITS:
        raise Invalid(f"{function}() needs the unit of a number: {UNIT_CHOICES}, as in {function}(at, 'ms').")
    if type(value) is int and unit != "ns":
        return value * 10 ** (6 - UNITS[unit]), ""
    count = _as_written(value)
    if not count.is_finite():
        raise Invalid(f"{function}() was given NaN or infinity, which is no time.")
    count = count.scaleb(6 - UNITS[unit], UNROUNDED)
    whole = count.to_integral_value("ROUND_FLOOR")
    return int(whole), f"{UNROUNDED.subtract(count, whole):f}".partition(".")[2].rstrip("0")


def _read(function: str, text: str, kind: type[datetime] | type[time], example: str) -> Time:
    try:
        if _IS_ISO[kind](text):
            return Time.read(re.sub(r" (?=[-+Z])", "", text.upper()), kind)
    except ValueError:
        pass
    raise _needs(function, f"a number or text such as {example}", text)


def _typed(found: Time) -> Any:
    return found if found.beyond else found.source


def _as_written(value: Any) -> Decimal:
    if _is_number(value):
        number = Decimal(exact(value))
    elif isinstance(value, str) and _DIGITS.fullmatch(text := _DEBEZIUM_WORDS.get(value, value)):
        number = Decimal(text)
        if len(text) > MAX_DIGITS:
            raise Invalid(TOO_LONG)
    else:
        raise Invalid(
            f"decimal() needs a number or text such as 19.90, and was given {_other(value)}. "
            "For base64 or bytes, name the scale, as in decimal(total, 2)."
        )
    if abs(number.adjusted()) > MAX_DIGITS:
        raise Invalid(TOO_LONG)
    return number


def _decoded(text: str) -> bytes | None:
    """Either alphabet, with or without padding."""
    try:
        return binascii.a2b_base64(text.translate(_URL_SAFE) + "=" * (-len(text) % 4), strict_mode=True)
    except ValueError:
        return None


def _is_far(value: Any) -> bool:
    return isinstance(value, str) and (value in ENDLESS or bool(_FAR.fullmatch(value)))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _other(value: Any) -> str:
    return "other text" if type(value) is str else kind_of(value)


def _needs(function: str, what: str, value: Any) -> Invalid:
    return Invalid(f"{function}() needs {what}, and was given {_other(value)}.")
