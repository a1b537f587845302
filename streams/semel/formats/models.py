"""Models as Python's own values, for a schema to take. In a model's JSON, bytes and decimals look like any text."""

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

_AS_THEY_ARE = frozenset({NoneType, bool, int, float, str, bytes, list, dict, Decimal, datetime, date, time, UUID})


def opened(value: Any) -> Any:
    """A model or a mapping as a dict, a set or a tuple as a list, and an enum as its value. Raises `Invalid`."""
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
        raise Invalid(f"a {kind.__name__} cannot be written: {raised(error.__cause__ or error, 'it')}") from None
    return bytes(value) if isinstance(value, bytearray | memoryview) else value
