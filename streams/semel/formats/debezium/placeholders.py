"""What Debezium sends in place of a large value that an update left unchanged."""

import base64
import hashlib
import uuid
from typing import Any

_TEXT = "__debezium_unavailable_value"
_BYTES = _TEXT.encode()

#: For text and JSON, for bytea as base64 or hex, and for hstore as JSON text.
PLACEHOLDERS = frozenset({_TEXT, base64.b64encode(_BYTES).decode(), _BYTES.hex(), f'{{"{_TEXT}":"{_TEXT}"}}'})

_UUID = str(uuid.UUID(bytes=hashlib.md5(_BYTES, usedforsecurity=False).digest(), version=3))
# For arrays of those, of UUIDs and of numbers, and for hstore as a map.
_NESTED = (*([form] for form in PLACEHOLDERS), [_BYTES], [_UUID], list(_BYTES), {_TEXT: _TEXT}, _BYTES)


def is_placeholder(value: Any) -> bool:
    return value in PLACEHOLDERS if isinstance(value, str) else value in _NESTED
