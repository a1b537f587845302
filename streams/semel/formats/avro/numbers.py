"""Avro's integers, floats and decimals, with no digit lost or made up."""

import math
import re
import struct
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any

from semel.core.errors import ConfigError, Invalid
from semel.core.numbers import MAX_DIGITS, exact
from semel.formats.avro import wire

_TOO_LONG = f"it has more than {MAX_DIGITS} digits when written out, which is the limit."
_LONGEST_DECIMAL = int(MAX_DIGITS / math.log10(256))  # bytes
_UNROUNDED = Context(prec=MAX_PREC, Emin=MIN_EMIN, Emax=MAX_EMAX)
_FLOAT = struct.Struct("<f")
_SMALLEST_NORMAL = 2.0**-126
_FORMS = [(digits, f"%.{digits}g") for digits in range(1, 9)]
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
# No grouping, no decimal comma, and no zero in front, which would mark a code.
_NUMBER = re.compile(r"[+-]?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][+-]?[0-9]{1,9})?")


class Decimals:
    """The type `decimal`, in bytes or in a fixed of `size`."""

    def __init__(self, precision: int | None, scale: int, size: int | None) -> None:
        if abs(scale) > MAX_DIGITS:
            raise ConfigError(f"a decimal's scale is past the limit of {MAX_DIGITS}.")
        self._precision = min(precision or MAX_DIGITS, MAX_DIGITS)
        self._scale = scale
        self._size = size
        self._unit = Decimal(f"1e{-scale}")

    def read(self, data: bytes) -> Decimal:
        if not 0 < len(data) <= _LONGEST_DECIMAL:
            raise Invalid(_TOO_LONG if data else "it is a decimal of no bytes.")
        return _UNROUNDED.multiply(int.from_bytes(data, signed=True), self._unit)

    def write(self, value: Any) -> bytes:
        scaled = _UNROUNDED.scaleb(_decimal(value), self._scale)
        if (unscaled := int(scaled) if scaled.adjusted() < self._precision or not scaled else None) is None:
            raise Invalid(f"it has more digits than the precision of {self._precision} allows.")
        if unscaled != scaled:
            raise Invalid(f"it has more decimal places than the scale of {self._scale}. Round it first.")
        return _packed(unscaled, self._size)


def read_big_decimal(data: bytes) -> Decimal:
    """Avro's bytes and int: the digits, and the scale."""
    digits, at = wire.chunk(data, 0)
    scale, at = wire.long(data, at)
    if at != len(data):
        raise Invalid("it is not a big-decimal.")
    if abs(scale) > MAX_DIGITS:
        raise Invalid(_TOO_LONG)
    return Decimals(None, scale, None).read(digits)


def write_big_decimal(value: Any) -> bytes:
    number = _decimal(value)
    if (scale := -int(number.as_tuple().exponent)) < -MAX_DIGITS:
        raise Invalid(_TOO_LONG)
    digits = Decimals(None, scale, None).write(number)
    return wire.varint(len(digits)) + digits + wire.varint(scale)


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


def whole(bits: int, value: Any) -> int:
    number = value if type(value) is int else _decimal(value)
    if not -(1 << bits - 1) <= number < 1 << bits - 1:
        raise Invalid(f"it does not fit in {bits} bits.")
    if number != int(number):
        raise Invalid("it should be a whole number. Round it first.")
    return int(number)


def double(value: Any) -> float:
    if type(value) is float:
        return value
    if isinstance(value, str) and value in _NOT_FINITE:
        return _NOT_FINITE[value]
    near = float(number := _decimal(value))
    if number not in (exact(near), Decimal.from_float(near)):
        raise Invalid("a float cannot hold all its digits. Round it first, or make the field a decimal.")
    return near


def single(value: Any) -> float:
    near = narrowed(number := double(value))
    if math.isfinite(number) and near != number and shortest(near) != number:
        raise Invalid("a float of 32 bits cannot hold all its digits. Round it first, or make the field a double.")
    return near


def narrowed(number: float) -> float:
    try:
        return float(_FLOAT.unpack(_FLOAT.pack(number))[0])
    except OverflowError:
        return math.inf


def _decimal(value: Any) -> Decimal:
    if isinstance(value, str):
        if not _NUMBER.fullmatch(value):
            raise Invalid("it should be a number, and is text that does not spell one plainly, as 1234.5 does.")
    elif isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        raise Invalid("it should be a number.")
    elif isinstance(value, int) and value.bit_length() > 8 * _LONGEST_DECIMAL:
        raise Invalid(_TOO_LONG)
    number = Decimal(exact(value) if isinstance(value, float) else value)
    if not number.is_finite():
        raise Invalid("it should be a finite number.")
    if number.adjusted() >= 2 * MAX_DIGITS or int(number.as_tuple().exponent) < -MAX_DIGITS:
        raise Invalid(_TOO_LONG)
    return number


def _packed(unscaled: int, size: int | None) -> bytes:
    needed = max(unscaled, ~unscaled).bit_length() // 8 + 1
    if size is not None and needed > size:
        raise Invalid(f"it does not fit in {size} bytes.")
    if (size or needed) > _LONGEST_DECIMAL:
        raise Invalid(_TOO_LONG)
    return unscaled.to_bytes(size or needed, signed=True)
