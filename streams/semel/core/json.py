"""JSON in and out: quick, exact for numbers, and with no error but `Invalid`.

What `dumps` writes, `loads` reads. Errors give a position and never the content.
"""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from enum import Enum
from itertools import accumulate
from typing import Any, NoReturn
from uuid import UUID

import msgspec
import orjson

from semel.core.errors import Invalid
from semel.core.numbers import MAX_DIGITS, TOO_LONG, ExactFloat, fraction, integer
from semel.core.objects import as_json
from semel.core.scalars import SCALARS, scalar_text

MAX_DEPTH = 128

_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} deep, which is the limit. Flatten it."
_SURROGATE = "some text holds half of a surrogate pair, so it is not Unicode. Do not cut text inside a pair."
_INTEGER_BOUND = 10**MAX_DIGITS
_REFUSED = (ValueError, msgspec.MsgspecError, Invalid)
_BOM = b"\xef\xbb\xbf"
_AS_THEY_ARE = (str, bool, UUID)
_NO_OBJECTS = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_DATACLASS

# orjson rounds to a float, which holds any number of up to 15 digits unless it is below 1e-307.
_SHAPE = bytes.maketrans(b"123456789.E{", b"0000000000e[")
_MANY_DIGITS = b"0" * 16
_LONG_NUMBER = re.compile(_MANY_DIGITS + rb'(?<![\w"]0{16})')  # and no part of an id in text
_TINY_NUMBER = re.compile(rb'e-000+(?![\w"-])')  # and no part of a UUID
_AT_ONCE = 64  # documents that are searched for one together
_BYTES_A_FLOAT = 100  # searching so many costs what checking one float does
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def loads(data: bytes) -> Any:
    """Parse UTF-8 JSON, with or without a byte order mark."""
    shape = data.translate(_SHAPE)
    if len(data) > 2 * MAX_DEPTH and shape.count(b"[") > MAX_DEPTH:
        _check_depth(data)
    try:
        return _load_digits(data) if _may_round(shape) else orjson.loads(data)
    except _REFUSED:
        return _load_slowly(data)


def loads_ahead(documents: Sequence[bytes]) -> list[Any]:
    """What `loads` gives for the first documents, with one look for trouble in all. The rest are left to it."""
    values: list[Any] = []
    if not may_be_deep(documents):
        with suppress(*_REFUSED):
            for start in range(0, len(documents), _AT_ONCE):
                some = documents[start : start + _AT_ONCE]
                careful = _has_few_floats(some[0]) or _may_round(b" ".join(some).translate(_SHAPE))
                values += map(_load_digits if careful else orjson.loads, some)
    return values


def may_be_deep(documents: Sequence[bytes]) -> bool:
    """Whether any has brackets enough to be nested past the limit."""
    return max(map(len, documents), default=0) > 2 * MAX_DEPTH and any(map(_has_many_brackets, documents))


def dumps(value: Any) -> bytes:
    """Compact JSON. A model or a dataclass is written as an object, and a `Decimal`, a time or a UUID as text.

    Bytes are written in base64.
    """
    return _dump(value, objects=True)


def dumps_plain(value: Any) -> bytes:
    """As `dumps`, but of other objects it takes only tuples, UUIDs and enums. Ledgers remember what comes of this."""
    return _dump(value, objects=False)


def _dump(value: Any, *, objects: bool) -> bytes:
    try:
        data = orjson.dumps(value, _scalar if objects else None, _NO_OBJECTS)
    except TypeError:
        return _dump_exactly(value, objects=objects)
    if _has_many_brackets(data):
        _check_depth(data)
    # orjson writes NaN and infinity as null. Reading its output back is the quickest way to rule that out.
    if data.find(b"null") >= 0 and orjson.loads(data) != value:
        return _dump_exactly(value, objects=objects)
    return data


def _scalar(value: Any) -> str:
    if not isinstance(value, SCALARS) or (isinstance(value, Decimal) and not value.is_finite()):
        raise TypeError
    return scalar_text(value)


def _has_few_floats(data: bytes) -> bool:
    """A guess that it is quicker to check each float than to search for a long one."""
    return data.count(b".") <= 1 + len(data) // _BYTES_A_FLOAT


def _may_round(shape: bytes) -> object:
    start = shape.find(_MANY_DIGITS)
    return (start >= 0 and _LONG_NUMBER.search(shape, start)) or _TINY_NUMBER.search(shape)


def _has_many_brackets(data: bytes) -> bool:
    return len(data) > 2 * MAX_DEPTH and data.count(b"[") + data.count(b"{") > MAX_DEPTH


def _check_depth(data: bytes) -> None:
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _NOT_STRUCTURE)
    outside_text = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    if max(accumulate(memoryview(outside_text).cast("b")), default=0) > MAX_DEPTH:
        raise Invalid(_TOO_DEEP)


def _load_slowly(data: bytes) -> Any:
    """For a byte order mark, and for saying what is wrong."""
    try:
        text = data.removeprefix(_BOM).decode()
        value = _DECODER.decode(text)
        if "\\ud" in text or "\\uD" in text:
            json.dumps(value, ensure_ascii=False).encode()
    except UnicodeDecodeError as error:
        raise Invalid(f"it is not UTF-8 at byte {error.start + 1}. Send JSON as UTF-8.") from None
    except UnicodeEncodeError:
        raise Invalid(_SURROGATE) from None
    except json.JSONDecodeError as error:
        if not text.strip():
            raise Invalid("it is empty, and JSON was expected.") from None
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise Invalid(f"it is not JSON at line {error.lineno}, column {error.colno}: {cause}.") from None
    except ValueError:  # the interpreter's limit on digits was lowered
        raise Invalid(TOO_LONG) from None
    except RecursionError:
        raise Invalid(_TOO_DEEP) from None
    return value


def read_float(text: str) -> float:
    # Most long numbers were written from a float. orjson shows that several times sooner than `float` and `repr`.
    number: float = orjson.loads(text)
    if (len(text) < 16 and abs(number) > 1e-307) or orjson.dumps(number).decode() == text:
        return number
    return fraction(text)


def _not_a_number(name: str) -> NoReturn:
    raise Invalid(f"JSON cannot hold the number {name}. Use null or text.")


_load_digits = msgspec.json.Decoder(float_hook=read_float).decode
_DECODER = json.JSONDecoder(parse_int=integer, parse_float=fraction, parse_constant=_not_a_number)


def _dump_exactly(value: Any, *, objects: bool) -> bytes:
    try:
        return orjson.dumps(_plain(value, 1, objects))
    except TypeError:  # `_plain` lets nothing else through that orjson refuses
        raise Invalid(_SURROGATE) from None


def _plain(value: Any, depth: int, objects: bool) -> Any:
    if value is None or isinstance(value, _AS_THEY_ARE):
        return value
    if isinstance(value, Enum):
        return _plain(value.value, depth, objects)
    if isinstance(value, int):
        if abs(value) >= _INTEGER_BOUND:
            raise Invalid(TOO_LONG)
        return orjson.Fragment(str(int(value)))
    if type(value) is ExactFloat:
        return orjson.Fragment(repr(value))
    if isinstance(value, float):
        if not math.isfinite(value):
            raise Invalid(f"JSON cannot hold the number {value}. Use null, or to_string() on it.")
        return float(value)
    if not isinstance(value, dict | list | tuple):
        if objects and isinstance(value, bytes):
            return scalar_text(value)
        if objects and (form := as_json(value)) is not value:
            return _plain(form, depth, True)
        raise Invalid(
            f"JSON cannot hold a value of type {type(value).__name__}. Turn it into text, a number, a list or a dict."
        )
    if depth > MAX_DEPTH:
        raise Invalid(_TOO_DEEP)
    if isinstance(value, dict):
        return {_name(name): _plain(member, depth + 1, objects) for name, member in value.items()}
    return [_plain(item, depth + 1, objects) for item in value]


def _name(name: object) -> str:
    if not isinstance(name, str):
        raise Invalid(f"JSON cannot hold a dict with a key of type {type(name).__name__}. Use text for keys.")
    return str.__str__(name)
