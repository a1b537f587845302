"""What Debezium sends in place of a large value that an update left unchanged."""

import base64
import hashlib
import uuid
from collections.abc import Sequence
from typing import Any

_TEXT = "__debezium_unavailable_value"
_BYTES = _TEXT.encode()
_UUID = uuid.UUID(bytes=hashlib.md5(_BYTES, usedforsecurity=False).digest(), version=3)

# For text and JSON, for bytea as it is, as base64 or as hex, and for hstore as JSON text.
_FLAT = frozenset({_TEXT, _BYTES, base64.b64encode(_BYTES).decode(), _BYTES.hex(), f'{{"{_TEXT}":"{_TEXT}"}}'})
# For arrays of those, of UUIDs and of numbers, and for hstore as a map.
_NESTED = (*([form] for form in _FLAT), [_UUID], [str(_UUID)], list(_BYTES), {_TEXT: _TEXT})


def is_placeholder(value: Any) -> bool:
    return value in _FLAT if isinstance(value, str | bytes) else isinstance(value, list | dict) and value in _NESTED


def placeholders(column: Sequence[Any]) -> list[int]:
    """The indexes of the values that are Debezium's placeholder for one that an update left unchanged."""
    types = set(map(type, column))
    if not any(issubclass(kind, str | bytes | list | dict) for kind in types):
        return []
    if types <= {str, bytes, type(None)} and _FLAT.isdisjoint(column):
        return []
    return [index for index, value in enumerate(column) if is_placeholder(value)]
