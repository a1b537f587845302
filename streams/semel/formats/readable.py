"""Any value that a format gives, as JSON for a person."""

import math
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from semel.core.errors import Invalid
from semel.core.json import MAX_DEPTH, dumps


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
