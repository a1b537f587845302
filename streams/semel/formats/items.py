"""An item from `split` is a record of JSON. If its list had a schema, a header says which texts stand for what."""

import math
from base64 import b64decode
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from semel.core.canonical import is_decimal
from semel.core.errors import Invalid
from semel.core.event import Headers
from semel.core.json import MAX_DEPTH, dumps_plain, loads
from semel.core.numbers import exact
from semel.core.scalars import scalar_text
from semel.core.times import Time
from semel.core.values import converted
from semel.formats.format import JSON, TEXT, Format

#: It has the item's shape, as far as that leads to such values: {"lines": {"0": {"price": "Decimal"}}}.
TYPES = "semel.types"

_READERS: dict[type, Callable[[str], Any]] = {
    Decimal: Decimal,
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    time: time.fromisoformat,
    UUID: UUID,
    bytes: b64decode,
    float: float,
    Time: lambda text: Time.read(text, datetime if "T" in text else time),
}
_BY_NAME = {kind.__qualname__: read for kind, read in _READERS.items()}


class TypedItems(Format):
    def read(self, data: bytes, headers: Headers = ()) -> Any:
        item, types = loads(data), dict(headers).get(TYPES)
        try:
            return _typed(item, loads(types)) if types else item
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError):
            raise Invalid(f"the item does not match its header {TYPES}. Send its whole record again.") from None


TYPED_ITEMS = TypedItems()


def item_format(source: Format) -> Format:
    return TYPED_ITEMS if source.built_in and source not in (JSON, TEXT) else JSON


def written(item: Any, format: Format) -> tuple[bytes, Headers]:
    """An item's value and the headers that it adds."""
    if format is not TYPED_ITEMS:
        return _json(item), ()
    plain, types = _untyped(item, MAX_DEPTH)
    return _json(plain), [(TYPES, dumps_plain(types))] if types else ()


def _json(item: Any) -> bytes:
    try:
        return dumps_plain(item)
    except Invalid:
        return dumps_plain(converted(item))


def _untyped(value: Any, depth: int) -> tuple[Any, Any]:
    """The value with text for what JSON lacks, and the types that this took away."""
    if depth and isinstance(value, dict | list | tuple):
        places = value.items() if isinstance(value, dict) else enumerate(value)
        parts = {place: _untyped(member, depth - 1) for place, member in places}
        plain = {place: part[0] for place, part in parts.items()}
        types = {str(place): part[1] for place, part in parts.items() if part[1]}
        return plain if isinstance(value, dict) else list(plain.values()), types
    if is_decimal(value):
        value = exact(value)
    if type(value) not in _READERS or (type(value) is float and math.isfinite(value)):
        return value, None
    return scalar_text(Decimal(value) if type(value) is float else value), type(value).__qualname__


def _typed(value: Any, types: Any) -> Any:
    if isinstance(types, str):
        return _BY_NAME[types](value)
    for name, inner in types.items():
        place = int(name) if isinstance(value, list) else name
        value[place] = _typed(value[place], inner)
    return value
