"""One spelling for each value: RFC 8785, except that an integer or a `Decimal` keeps its exact digits.

The RFC rounds integers past 2^53, which would give two ids one fingerprint. Any other JSON number counts as its
nearest float, as in the RFC: ledgers remember these forms. What JSON lacks counts as the text that stands for it.
"""

import math
import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from hashlib import sha256
from itertools import compress, count
from typing import Any

import msgspec
import orjson

from semel.core.errors import Invalid
from semel.core.json import MAX_DEPTH, dumps_plain, loads
from semel.core.numbers import MAX_DIGITS, TOO_LONG, UNROUNDED, ExactFloat, exact
from semel.core.scalars import SCALARS, scalar_text
from semel.core.times import Time
from semel.core.values import converted

_AS_IS: frozenset[type] = frozenset({str, int, bool, type(None)})
_WITHOUT_INTEGERS = _AS_IS - {int}
_INTEGER_BOUND = 10**MAX_DIGITS
_sorted = msgspec.json.Encoder(order="sorted").encode
#: Where msgspec may part from the RFC: a whole float, an exponent, and a character that sorts otherwise in UTF-16.
_DOUBTFUL = re.compile(rb"[.e\xf0-\xf4](?:(?<=\.)0[],}]|(?<=e)[-+]?\d+[],}]|(?<![.e]))")


class _Unusual(Exception):
    """The value holds something that no built-in format gives."""


def canonical(value: Any) -> bytes:
    """The canonical form. Raises `Invalid` for what has none."""
    for as_is in (_AS_IS, _WITHOUT_INTEGERS):  # orjson refuses one past 64 bits
        try:
            return orjson.dumps(_ordered(value, 1, as_is))
        except (_Unusual, TypeError):
            pass
    try:
        value = loads(dumps_plain(value))
    except Invalid:
        value = converted(value)
    try:
        return orjson.dumps(_ordered(value, 1, _WITHOUT_INTEGERS))
    except (_Unusual, TypeError):
        return canonical(loads(dumps_plain(value)))  # which raises the right error


def canonical_rows(rows: Sequence[Sequence[Any]]) -> list[bytes]:
    """The canonical form of each row, as a list. They must hold only what parsing JSON gives."""
    try:
        forms = list(map(_sorted, rows))
    except TypeError:  # a number with more digits than a float holds
        return [canonical(list(row)) for row in rows]
    for index in compress(count(), map(_DOUBTFUL.search, forms)):
        forms[index] = canonical(list(rows[index]))
    return forms


def fingerprint(value: Any) -> str:
    """The SHA-256 of the canonical form, in hex."""
    return sha256(canonical(value)).hexdigest()


def number_text(number: float) -> str:
    """A finite float as RFC 8785, and so ECMAScript, writes it."""
    if number == 0:
        return "0"
    text = float.__repr__(number)  # the same shortest digits; only the use of an exponent differs
    if "e" not in text:
        return text.removesuffix(".0")
    digits, exponent = text.split("e")
    return f"{Decimal(text):f}" if -7 < int(exponent) < 21 else f"{digits}e{int(exponent):+}"


def decimal_form(number: Decimal | float) -> str:
    """A finite decimal with no zeros at its end. It is `number_text` wherever a float holds that fraction."""
    number = UNROUNDED.normalize(exact(number))
    if abs(number.adjusted()) >= MAX_DIGITS:
        raise Invalid(TOO_LONG)
    return "0" if not number else f"{number:f}" if number.adjusted() > -7 else f"{number:e}"


def text_form(value: Any) -> str:
    """A time, a UUID or bytes. An instant is in UTC."""
    if isinstance(value, datetime) and value.utcoffset():
        value = Time.of(value)
    return str.__str__(value.in_utc()) if type(value) is Time else scalar_text(value)


def is_decimal(value: Any) -> bool:
    return isinstance(value, Decimal) or (type(value) is ExactFloat and value.is_decimal)


def _ordered(value: Any, depth: int, as_is: frozenset[type]) -> Any:
    """A copy with members in order and numbers spelt out. orjson already escapes text as the RFC does."""
    kind = type(value)
    if isinstance(value, dict) and depth <= MAX_DEPTH:
        names = sorted(value) if "".join(value).isascii() else sorted(value, key=_utf16)
        return {
            name: member if type(member := value[name]) in as_is else _ordered(member, depth + 1, as_is)
            for name in names
        }
    if kind is list and depth <= MAX_DEPTH:
        return [item if type(item) in as_is else _ordered(item, depth + 1, as_is) for item in value]
    if kind in as_is:
        return value
    if kind is float and math.isfinite(value):
        return orjson.Fragment(number_text(value))
    if kind is int and abs(value) < _INTEGER_BOUND:
        return orjson.Fragment(str(value))
    if kind in (float, ExactFloat, Decimal):
        if not (number := Decimal(exact(value))).is_finite():
            return "NaN" if number.is_nan() else str(number)  # as Protobuf and Kafka Connect write them in JSON
        return orjson.Fragment(decimal_form(number) if is_decimal(value) else number_text(value))
    if kind is Time or isinstance(value, SCALARS):
        return text_form(value)
    raise _Unusual


def _utf16(name: str) -> bytes:
    return name.encode("utf-16-be", "surrogatepass")
