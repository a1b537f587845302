"""What a format gives, as JSON for a person."""

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from semel.core.errors import Invalid
from semel.core.json import MAX_DEPTH, dumps
from semel.formats.records import RecordFormat
from semel.formats.registry.waiting import pending_behind
from semel.log import Record


def value_json(formats: RecordFormat, record: Record) -> bytes | None:
    """A record's value as steps get it, or None if its own bytes say as much. It raises as reading does."""
    if record.value is None:
        return None
    if formats.envelope and formats.built_in:
        try:
            return readable_json(formats.read(record))
        except Invalid as error:  # it may be no change, or have a key that cannot be read
            if pending_behind(error):
                raise
    return None if formats.value.readable else readable_json(formats.value.read(record.value, record.headers))


def key_json(formats: RecordFormat, record: Record) -> bytes | None:
    if record.key is None or formats.key is None or formats.key.readable:
        return None
    return readable_json(formats.read_key(record))


def readable_json(value: Any) -> bytes:
    """As `dumps`, but a number that JSON lacks is the text `NaN`, `Infinity` or `-Infinity`. Raises `Invalid`."""
    try:
        return dumps(value)
    except Invalid:
        return dumps(_finite(value, MAX_DEPTH))


def _finite(value: Any, depth: int) -> Any:
    if depth and isinstance(value, Mapping):
        return {name: _finite(member, depth - 1) for name, member in value.items()}
    if depth and isinstance(value, list | tuple):
        return [_finite(item, depth - 1) for item in value]
    if (type(value) is float and not math.isfinite(value)) or (isinstance(value, Decimal) and not value.is_finite()):
        return str(Decimal(value))
    return value
