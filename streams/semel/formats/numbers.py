"""Integers, floats and decimals as schemas have them, with no digit lost or made up. What is taken raises `Misfit`."""

import math
import re
import struct
from decimal import Context, Decimal
from typing import Any

from semel.core.numbers import MAX_DIGITS, TOO_LONG, UNROUNDED, exact
from semel.formats.misfit import Misfit, wrong

INT32, INT64 = range(-(2**31), 2**31), range(-(2**63), 2**63)
#: The bytes of the longest integer.
MAX_BYTES = math.ceil(MAX_DIGITS / math.log10(256)) + 1

_BOUND = 10**MAX_DIGITS
_FLOAT = struct.Struct("<f")
_SMALLEST_NORMAL = 2.0**-126
_FORMS = [(digits, f"%.{digits}g") for digits in range(1, 9)]
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
# No grouping, no decimal comma, and no zero in front, which would mark a code.
_NUMBER = re.compile(r"[+-]?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][+-]?[0-9]{1,9})?")


def as_integer(value: Any, fitting: range) -> int:
    number = value if type(value) is int else as_decimal(value)
    if not fitting.start <= number < fitting.stop:
        raise Misfit(f"it should be from {fitting[0]} to {fitting[-1]}, and is not.")
    if number != int(number):
        raise Misfit("it should be a whole number. Round it first.")
    return int(number)


def as_double(value: Any) -> float:
    if type(value) is float:
        return value
    if isinstance(value, float | Decimal) and not Decimal(value).is_finite():
        value = "NaN" if Decimal(value).is_nan() else str(Decimal(value))
    if isinstance(value, str) and value in _NOT_FINITE:
        return _NOT_FINITE[value]
    near = float(number := as_decimal(value))
    if number not in (exact(near), Decimal.from_float(near)):
        raise Misfit("a 64-bit float would round it. Round it first, or make the field a decimal.")
    return near


def as_single(value: Any) -> float:
    near = narrowed(number := as_double(value))
    if math.isfinite(number) and near != number and shortest(near) != number:
        raise Misfit("a 32-bit float would round it. Round it first, or make the field a double.")
    return near


def as_decimal(value: Any) -> Decimal:
    if isinstance(value, str):
        if not _NUMBER.fullmatch(value):
            raise Misfit("it should be a number, and is text that does not spell one plainly, as 1234.5 does.")
    elif isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        raise wrong(value, "a number")
    elif isinstance(value, int) and value.bit_length() > 8 * MAX_BYTES:
        raise Misfit(TOO_LONG)
    _, digits, exponent = (number := Decimal(exact(value) if isinstance(value, float) else value)).as_tuple()
    if isinstance(exponent, str):
        raise Misfit("it should be a finite number.")
    if max(len(digits), len(digits) + exponent, -exponent) > MAX_DIGITS:
        raise Misfit(TOO_LONG)
    return number


def packed(unscaled: int, size: int | None = None) -> bytes:
    """A decimal's digits as Java gives them: in two's complement, and by default in as few bytes as they need."""
    needed = max(unscaled, ~unscaled).bit_length() // 8 + 1
    if size is not None and needed > size:
        raise Misfit(f"it does not fit in {size} bytes.")
    if (size or needed) > MAX_BYTES:
        raise Misfit(TOO_LONG)
    return unscaled.to_bytes(size or needed, signed=True)


def unpacked(data: bytes, scale: int) -> Decimal:
    if len(data) > MAX_BYTES or abs(scale) > MAX_DIGITS or abs(unscaled := int.from_bytes(data, signed=True)) >= _BOUND:
        raise Misfit(TOO_LONG)
    return UNROUNDED.scaleb(unscaled, -scale)


def shortest(number: float) -> float:
    """The decimal with the fewest digits that reads back as this float of 32 bits."""
    size = abs(number)
    if not 0 < size < math.inf:
        return number
    # Any shorter decimal that reads back is also what rounding to six digits gives.
    for digits, form in _FORMS[5:] if size >= _SMALLEST_NORMAL else _FORMS:
        if narrowed(near := float(form % number)) == number:
            return near
        # Above a power of two the floats are twice as far apart, so the farther decimal may still read back.
        if math.frexp(size)[0] == 0.5:
            far = float(Context(prec=digits, rounding="ROUND_UP").create_decimal_from_float(number))
            if narrowed(far) == number:
                return far
    return float(f"{number:.9g}")


def narrowed(number: float) -> float:
    try:
        return float(_FLOAT.unpack(_FLOAT.pack(number))[0])
    except OverflowError:
        return math.inf
