"""One spelling for each JSON value: RFC 8785, except that an integer keeps its exact digits.

The RFC rounds integers past 2^53, which would give two ids one fingerprint. Any other number counts as its
nearest float, as in the RFC: ledgers remember these forms.
"""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from hashlib import sha256
from itertools import compress, count
from typing import Any

import msgspec
import orjson

from semel.core.json import MAX_DEPTH, dumps_plain, loads
from semel.core.numbers import ExactFloat

_AS_IS: frozenset[type] = frozenset({str, int, bool, type(None)})
_sorted = msgspec.json.Encoder(order="sorted").encode
#: Where msgspec may part from the RFC: a whole float, an exponent, and a character that sorts otherwise in UTF-16.
_DOUBTFUL = re.compile(rb"[.e\xf0-\xf4](?:(?<=\.)0[],}]|(?<=e)[-+]?\d+[],}]|(?<![.e]))")


class _Unusual(Exception):
    """The value holds something that parsing JSON never gives."""


def canonical(value: Any) -> bytes:
    """The canonical form. Raises `Invalid` for what JSON cannot hold."""
    try:
        return orjson.dumps(_ordered(value, 1, _AS_IS))
    except (_Unusual, TypeError):
        # The round trip raises the right error, or leaves plain values with perhaps a long integer.
        return orjson.dumps(_ordered(loads(dumps_plain(value)), 1, _AS_IS - {int}))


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


def _ordered(value: Any, depth: int, as_is: frozenset[type]) -> Any:
    """A copy with members in order and numbers spelt out. orjson already escapes text as the RFC does."""
    kind = type(value)
    if kind is dict and depth <= MAX_DEPTH:
        names = sorted(value) if "".join(value).isascii() else sorted(value, key=_utf16)
        return {
            name: member if type(member := value[name]) in as_is else _ordered(member, depth + 1, as_is)
            for name in names
        }
    if kind is list and depth <= MAX_DEPTH:
        return [item if type(item) in as_is else _ordered(item, depth + 1, as_is) for item in value]
    if kind in as_is:
        return value
    if kind in (float, ExactFloat) and math.isfinite(value):
        return orjson.Fragment(number_text(value))
    if kind is int:
        return orjson.Fragment(str(value))
    raise _Unusual


def _utf16(name: str) -> bytes:
    return name.encode("utf-16-be", "surrogatepass")
