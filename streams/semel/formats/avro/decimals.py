"""Avro's `decimal` and `big-decimal`."""

from decimal import Decimal
from typing import Any

from semel.core.errors import ConfigError
from semel.core.numbers import MAX_DIGITS, UNROUNDED
from semel.formats.avro import wire
from semel.formats.misfit import Misfit
from semel.formats.numbers import as_decimal, packed, unpacked


class Decimals:
    """The type `decimal`, in bytes or in a fixed of `size`."""

    def __init__(self, precision: int | None, scale: int, size: int | None) -> None:
        if abs(scale) > MAX_DIGITS:
            raise ConfigError(f"a decimal's scale is past the limit of {MAX_DIGITS}.")
        self._precision = min(precision or MAX_DIGITS, MAX_DIGITS)
        self._scale = scale
        self._size = size

    def read(self, data: bytes) -> Decimal:
        return _read(data, self._scale)

    def write(self, value: Any) -> bytes:
        scaled = UNROUNDED.scaleb(as_decimal(value), self._scale)
        if scaled and scaled.adjusted() >= self._precision:
            raise Misfit(f"it has more digits than the precision of {self._precision} allows.")
        if (unscaled := int(scaled)) != scaled:
            raise Misfit(f"it has more decimal places than the scale of {self._scale}. Round it first.")
        return packed(unscaled, self._size)


def read_big_decimal(data: bytes) -> Decimal:
    """Avro's bytes and int: the digits, and the scale."""
    digits, at = wire.chunk(data, 0)
    scale, at = wire.long(data, at)
    if at != len(data):
        raise Misfit("it is not a big-decimal.")
    return _read(digits, scale)


def write_big_decimal(value: Any) -> bytes:
    scale = -int((number := as_decimal(value)).as_tuple().exponent)
    digits = packed(int(UNROUNDED.scaleb(number, scale)))
    return wire.varint(len(digits)) + digits + wire.varint(scale)


def _read(data: bytes, scale: int) -> Decimal:
    if not data:
        raise Misfit("it is a decimal of no bytes.")
    return unpacked(data, scale)
