"""What writing takes for each kind of field: what reading gives, its JSON, and what a model holds."""

import dataclasses
import re
from base64 import b64decode
from collections.abc import Callable, Mapping, Sequence, Set
from enum import Enum
from functools import partial
from typing import Any

import msgspec
from google.protobuf.descriptor import EnumDescriptor
from google.protobuf.descriptor import FieldDescriptor as Field
from pydantic import BaseModel

from semel.core.objects import as_json
from semel.formats.protobuf.misfit import Misfit, wrong
from semel.formats.protobuf.numbers import as_double, as_integer, as_single

Convert = Callable[[Any], Any]

_INT32 = range(-(2**31), 2**31)
_INTEGER = re.compile("0|-?[1-9][0-9]{0,19}")
_BOOLEANS = {"true": True, "false": False}


def members_of(value: Any) -> Mapping[Any, Any]:
    """An object's members as they are. Its JSON would have bytes as text, and no NaN."""
    if type(value) is dict or isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        try:
            return members_of(value.model_dump(by_alias=True, warnings=False))
        except Exception as error:  # a serializer is the user's code, and its message may show content
            raise Misfit(f"its serializer raised {type(error.__cause__ or error).__name__}.") from None
    if isinstance(value, msgspec.Struct):
        members = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        return {name: member for name, member in members if member is not msgspec.UNSET}
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    raise wrong(value, "an object")


def items_of(value: Any) -> Sequence[Any]:
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, Set):
        return sorted(value, key=repr)  # a set's order differs between workers
    raise wrong(value, "a list")


def scalar_of(field: Field) -> Convert:
    if field.enum_type is not None:
        return _enum(field.enum_type)
    return as_bytes if field.type == Field.TYPE_BYTES else _SCALARS.get(field.cpp_type, as_text)


def key_of(field: Field) -> Convert:
    """For a map's keys, which come as text or as their own type."""
    convert = scalar_of(field)
    if field.type == Field.TYPE_STRING:
        return convert
    if field.type == Field.TYPE_BOOL:
        return lambda key: convert(_BOOLEANS.get(key, key))
    return lambda key: convert(int(key) if isinstance(key, str) and _INTEGER.fullmatch(key) else key)


def as_text(value: Any) -> str:
    """A UUID, a decimal or a time is the text that it is in JSON."""
    text = value if type(value) is str or isinstance(value, bytes | bytearray) else as_json(value)
    if not isinstance(text, str):
        raise wrong(value, "text")
    try:
        return text if text.isascii() else text.encode().decode()
    except UnicodeEncodeError:
        raise Misfit("the text holds half of a surrogate pair. Do not cut text inside a pair.") from None


def as_bytes(value: Any) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if not isinstance(value, str):
        raise wrong(value, "bytes, or text in base64")
    try:
        return b64decode(value, validate=True)
    except ValueError:
        raise Misfit("the text is not base64. Encode it, or give bytes.") from None


def _boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise wrong(value, "a boolean")
    return value


def _enum(enum: EnumDescriptor) -> Convert:
    numbers = {each.name: each.number for each in enum.values}

    def convert(value: Any) -> int:
        value = value.value if isinstance(value, Enum) else value
        number = numbers.get(value) if isinstance(value, str) else as_integer(value, _INT32)
        if number is None or (enum.is_closed and number not in enum.values_by_number):
            raise Misfit(f"it is not in the enum {enum.name}. Choose from: {', '.join(list(numbers)[:20])}.")
        return number

    return convert


_SCALARS: dict[int, Convert] = {
    Field.CPPTYPE_INT32: partial(as_integer, fitting=_INT32),
    Field.CPPTYPE_INT64: partial(as_integer, fitting=range(-(2**63), 2**63)),
    Field.CPPTYPE_UINT32: partial(as_integer, fitting=range(2**32)),
    Field.CPPTYPE_UINT64: partial(as_integer, fitting=range(2**64)),
    Field.CPPTYPE_DOUBLE: as_double,
    Field.CPPTYPE_FLOAT: as_single,
    Field.CPPTYPE_BOOL: _boolean,
}
