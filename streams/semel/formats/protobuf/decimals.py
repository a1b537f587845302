"""Google's decimal, which is text, and Confluent's, which is digits and a scale."""

import re
from decimal import Decimal
from typing import Any

from semel.formats.misfit import Misfit
from semel.formats.numbers import as_decimal, packed, unpacked

_DECIMAL = re.compile(r"[+-]?(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d{1,9})?", re.ASCII)


def read_text(message: Any) -> Decimal:
    if not _DECIMAL.fullmatch(text := message.value or "0"):
        raise Misfit("the text is no decimal number. Write it like 12.50.")
    return as_decimal(Decimal(text))


def write_text(message: Any, value: Any) -> None:
    message.value = str(as_decimal(value))


def read_scaled(message: Any) -> Decimal:
    return unpacked(message.value, message.scale)


def write_scaled(message: Any, value: Any) -> None:
    sign, digits, exponent = as_decimal(value).as_tuple()
    message.value = packed(int(Decimal((sign, digits, 0))))
    message.precision, message.scale = len(digits), -int(exponent)
