"""What writing takes in every schema language: what reading gives, its JSON, and models. It raises `Misfit`."""

import binascii
import dataclasses
from collections.abc import Mapping, Set
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from types import NoneType
from typing import Any
from uuid import UUID

import msgspec

from semel.core.errors import Invalid
from semel.core.misfits import raised
from semel.core.objects import as_json
from semel.formats.misfit import Misfit, wrong

_AS_THEY_ARE = frozenset({NoneType, bool, int, float, str, bytes, list, dict, Decimal, datetime, date, time, UUID})
_FROM_URL_SAFE = str.maketrans("-_", "+/")  # the base64 that Pydantic writes


def opened(value: Any) -> Any:
    """A model or a mapping as a dict, a set or a tuple as a list, and an enum as its value.

    A model's JSON would not do: there, bytes and decimals look like any text.
    """
    kind: Any = type(value)
    if kind in _AS_THEY_ARE:
        return value
    try:
        if isinstance(value, Enum):
            return opened(value.value)
        if hasattr(kind, "__pydantic_serializer__"):
            held = kind.__pydantic_serializer__.to_python(value, by_alias=True, warnings=False)
            return held if type(held) is kind else opened(held)
        if isinstance(value, msgspec.Struct):
            members = zip(kind.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
            return {name: member for name, member in members if member is not msgspec.UNSET}
        if dataclasses.is_dataclass(kind):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(kind)}
        if isinstance(value, Set):  # its order differs between workers
            return sorted(value, key=None if {*map(type, value)} in ({int}, {str}) else repr)
        if isinstance(value, Mapping | tuple):
            return dict(value) if isinstance(value, Mapping) else list(value)
    except Exception as error:  # a serializer or a property is the user's code
        raise Misfit(f"a {kind.__name__} cannot be written: {raised(error.__cause__ or error, 'it')}") from None
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


def as_object(value: Any) -> dict[Any, Any]:
    if not isinstance(members := opened(value), dict):
        raise wrong(value, "an object")
    return members


def as_list(value: Any) -> list[Any]:
    if not isinstance(items := opened(value), list):
        raise wrong(value, "a list")
    return items


def as_boolean(value: Any) -> bool:
    if not isinstance(value, bool | str) or value not in (True, False, "true", "false"):
        raise Misfit("it should be true or false.")
    return value in (True, "true")


def as_text(value: Any) -> str:
    """A UUID, a decimal or a time is the text that it is in JSON."""
    try:
        text = value if type(value) is str else as_json(value)
    except Invalid as error:
        raise Misfit(str(error)) from None
    if not isinstance(text, str):
        raise wrong(value, "text", "" if value is None else "Convert it with to_string().")
    try:
        return text if type(text) is str and text.isascii() else text.encode().decode()
    except UnicodeEncodeError:
        raise Misfit("the text holds half of a surrogate pair. Do not cut text inside a pair.") from None


def as_bytes(value: Any) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if not isinstance(value, str):
        raise wrong(value, "bytes, or text in base64")
    try:
        return binascii.a2b_base64(value.translate(_FROM_URL_SAFE), strict_mode=True)
    except ValueError:
        raise Misfit("the text is not base64. Encode it, or give bytes.") from None
