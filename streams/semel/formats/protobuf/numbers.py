"""Floats and decimals, in and out, with nothing rounded."""

import math
import re
import struct
from contextlib import suppress
from decimal import Decimal
from typing import Any

from semel.core.numbers import MAX_DIGITS, TOO_LONG, exact
from semel.formats.avro.numbers import shortest
from semel.formats.protobuf.misfit import Misfit, wrong

_SINGLE = struct.Struct("<f")
_DECIMAL = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d{1,9})?", re.ASCII)
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_MOST_BYTES = math.ceil(MAX_DIGITS * math.log(10, 256)) + 1


def as_integer(value: Any, fitting: range) -> int:
    if type(value) is int:
        whole = value
    else:
        number = Decimal(_number(value, "a whole number"))
        if not number.is_finite() or number != number.to_integral_value():
            raise Misfit("it should be a whole number, and is not.")
        whole = int(max(min(number, Decimal(fitting.stop)), Decimal(fitting.start - 1)))
    if whole not in fitting:
        raise Misfit(f"it should be from {fitting[0]} to {fitting[-1]}, and is not.")
    return whole


def as_double(value: Any) -> float:
    if type(value) is float:
        return value
    if isinstance(value, str) and value in _NOT_FINITE:
        return _NOT_FINITE[value]
    number = _number(value, "a number")
    with suppress(OverflowError, ValueError):
        if math.isnan(double := float(number)) or number in (exact(double), Decimal(double)):
            return double
    raise Misfit("a 64-bit float would round it. Round it first, or use a decimal or text.")


def as_single(value: Any) -> float:
    double = as_double(value)
    with suppress(OverflowError):
        if math.isnan(single := _single(double)) or single == double or shortest(single) == double:
            return single
    raise Misfit("a 32-bit float would round it. Round it first, or use a double.")


def read_text_decimal(message: Any) -> Decimal:
    return _decimal(message.value or "0")


def write_text_decimal(message: Any, value: Any) -> None:
    message.value = str(_decimal(value))


def read_scaled_decimal(message: Any) -> Decimal:
    if len(message.value) > _MOST_BYTES:
        raise Misfit(TOO_LONG)
    sign, digits, _ = Decimal(int.from_bytes(message.value, signed=True)).as_tuple()
    return _decimal(Decimal((sign, digits, -message.scale)))


def write_scaled_decimal(message: Any, value: Any) -> None:
    sign, digits, exponent = _decimal(value).as_tuple()
    unscaled = int(Decimal((sign, digits, 0)))
    message.value = unscaled.to_bytes(max(unscaled, ~unscaled).bit_length() // 8 + 1, signed=True)
    message.precision, message.scale = len(digits), -int(exponent)


def _single(number: float) -> float:
    single: float = _SINGLE.unpack(_SINGLE.pack(number))[0]
    return single


def _number(value: Any, wanted: str) -> Decimal | int:
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        raise wrong(value, wanted)
    return exact(value)


def _decimal(value: Any) -> Decimal:
    if isinstance(value, str) and not _DECIMAL.fullmatch(value):
        raise Misfit("the text is no decimal number. Write it like 12.50.")
    number = Decimal(value if isinstance(value, str) else _number(value, "a decimal"))
    _, digits, exponent = number.as_tuple()
    if isinstance(exponent, str):
        raise Misfit("a decimal cannot be infinite or NaN.")
    if max(len(digits), len(digits) + exponent, -exponent) > MAX_DIGITS:
        raise Misfit(TOO_LONG)
    return number
