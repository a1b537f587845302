"""JSON in and out: quick, exact for integers, and with no error but `Invalid`.

What `dumps` writes, `loads` reads. Errors give a position and never the content.
"""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum
from itertools import accumulate
from typing import Any, NoReturn
from uuid import UUID

import orjson

from semel.core.errors import Invalid

MAX_DEPTH = 128
MAX_DIGITS = 4300  # Python's own limit: converting an integer takes quadratic time

_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} deep, which is the limit. Flatten it."
_TOO_LONG = f"an integer has more than {MAX_DIGITS} digits, which is the limit. Send it as text."
_SURROGATE = "some text holds half of a surrogate pair, so it is not Unicode. Do not cut text inside a pair."
_INTEGER_BOUND = 10**MAX_DIGITS
_BOM = b"\xef\xbb\xbf"
_NO_OBJECTS = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_DATACLASS

# orjson rounds an integer past 64 bits to a float. With its sign, such a one is 20 characters or more.
_SHAPE = bytes.maketrans(b"123456789-{", b"0000000000[")
_LONG_NUMBER = b"0" * 20
_AT_ONCE = 64  # documents that are searched for one together
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def loads(data: bytes) -> Any:
    """Parse UTF-8 JSON, with or without a byte order mark."""
    shape = data.translate(_SHAPE)
    if len(data) > 2 * MAX_DEPTH and shape.count(b"[") > MAX_DEPTH:
        _check_depth(data)
    if shape.find(_LONG_NUMBER) >= 0:
        return _load_exactly(data)
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return _load_exactly(data)


def loads_ahead(documents: Sequence[bytes]) -> list[Any]:
    """What `loads` gives for the first documents, with one look for trouble in all. The rest are left to it."""
    values: list[Any] = []
    if not may_be_deep(documents):
        with suppress(orjson.JSONDecodeError, Invalid):
            for start in range(0, len(documents), _AT_ONCE):
                some = documents[start : start + _AT_ONCE]
                values += map(orjson.loads if b" ".join(some).translate(_SHAPE).find(_LONG_NUMBER) < 0 else loads, some)
    return values


def may_be_deep(documents: Sequence[bytes]) -> bool:
    """Whether any has brackets enough to be nested past the limit."""
    return max(map(len, documents), default=0) > 2 * MAX_DEPTH and any(map(_has_many_brackets, documents))


def dumps(value: Any) -> bytes:
    """Compact JSON. A tuple is written as a list, a UUID as text and an enum as its value."""
    try:
        data = orjson.dumps(value, option=_NO_OBJECTS)
    except TypeError:
        return _dump_exactly(value)
    if _has_many_brackets(data):
        _check_depth(data)
    # orjson writes NaN and infinity as null. Reading its output back is the quickest way to rule that out.
    if data.find(b"null") >= 0 and orjson.loads(data) != value:
        return _dump_exactly(value)
    return data


def _has_many_brackets(data: bytes) -> bool:
    return len(data) > 2 * MAX_DEPTH and data.count(b"[") + data.count(b"{") > MAX_DEPTH


def _check_depth(data: bytes) -> None:
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _NOT_STRUCTURE)
    outside_text = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    if max(accumulate(memoryview(outside_text).cast("b")), default=0) > MAX_DEPTH:
        raise Invalid(_TOO_DEEP)


def _load_exactly(data: bytes) -> Any:
    """The slow way, for long numbers, a byte order mark, and saying what is wrong."""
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
        raise Invalid(_TOO_LONG) from None
    except RecursionError:
        raise Invalid(_TOO_DEEP) from None
    return value


def _integer(text: str) -> int:
    if len(text.lstrip("-")) > MAX_DIGITS:
        raise Invalid(_TOO_LONG)
    return int(text)


def _float(text: str) -> float:
    if math.isinf(number := float(text)):
        raise Invalid("a number is too large for a 64-bit float. Send it as text.")
    return number


def _not_a_number(name: str) -> NoReturn:
    raise Invalid(f"JSON cannot hold the number {name}. Use null or text.")


_DECODER = json.JSONDecoder(parse_int=_integer, parse_float=_float, parse_constant=_not_a_number)


def _dump_exactly(value: Any) -> bytes:
    try:
        return orjson.dumps(_plain(value, 1))
    except TypeError:  # `_plain` lets nothing else through that orjson refuses
        raise Invalid(_SURROGATE) from None


def _plain(value: Any, depth: int) -> Any:
    if value is None or isinstance(value, str | bool | UUID):
        return value
    if isinstance(value, Enum):
        return _plain(value.value, depth)
    if isinstance(value, int):
        if abs(value) >= _INTEGER_BOUND:
            raise Invalid(_TOO_LONG)
        return orjson.Fragment(str(int(value)))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else _not_a_number(str(value))
    if not isinstance(value, dict | list | tuple):
        raise Invalid(
            f"JSON cannot hold a value of type {type(value).__name__}. Turn it into text, a number, a list or a dict."
        )
    if depth > MAX_DEPTH:
        raise Invalid(_TOO_DEEP)
    if isinstance(value, dict):
        return {_name(name): _plain(member, depth + 1) for name, member in value.items()}
    return [_plain(item, depth + 1) for item in value]


def _name(name: object) -> str:
    if not isinstance(name, str):
        raise Invalid(f"JSON cannot hold a dict with a key of type {type(name).__name__}. Use text for keys.")
    return str.__str__(name)
