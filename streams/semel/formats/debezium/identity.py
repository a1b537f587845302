"""A change's key and lane. Ledgers remember them, so neither may ever change."""

from collections.abc import Callable, Iterable
from datetime import date, time
from decimal import Decimal
from hashlib import blake2b
from typing import Any, cast

from semel.core.errors import Invalid
from semel.core.event import Event
from semel.core.expressions import Expression
from semel.core.json import dumps
from semel.formats.debezium.times import as_number
from semel.formats.numbers import packed

#: In place of a row. No row is written so, since text is quoted.
WHOLE_TABLE = "*"

_LONGEST = 1024
_NO_ROW = (
    "the record has no Kafka key, so its row is unknown. Name the columns that tell rows apart: "
    'envelope = { type = "debezium", primary_key = ["id"] }, or message.key.columns on the connector.'
)


def row_name(values: Iterable[Any]) -> str:
    """A primary key as Kafka Connect's JSON has it, which is all that a record with no schema tells."""
    text = ",".join([str(value) if type(value) is int else dumps(_as_json(value)).decode() for value in values])
    return text if len(text) <= _LONGEST else "#" + blake2b(text.encode(), digest_size=16).hexdigest()


def _as_json(value: Any) -> Any:
    if isinstance(value, Decimal):
        sign, digits, _ = value.as_tuple()
        value = packed(int(Decimal((sign, digits, 0))))
    if isinstance(value, dict):
        return {name: _as_json(member) for name, member in value.items()}
    return as_number(value) if isinstance(value, date | time) else value


def _change(event: Event) -> Any:
    """Not `parsed(event)`: a key's function would get that through `value`, which is first searched for long floats."""
    return cast(Any, event).parsed


def _key(event: Event) -> tuple[str, ...]:
    identity: tuple[str, ...] | None = _change(event).identity
    if identity is None:
        raise Invalid(_NO_ROW)
    return identity


def _lane(event: Event) -> tuple[str, ...]:
    return _key(event)[:2]


def _content(event: Event) -> Any:
    """All statements of a compressed MySQL transaction have one position, so a row's second would pass for a copy."""
    change = _change(event)
    return None if change["op"] == "r" or change["source"]["connector"] == "postgresql" else change.get("after")


class _Supplied(Expression):
    def __init__(self, function: Callable[[Event], Any], text: str, definition: str) -> None:
        super().__init__(function)
        self.text, self.definition = text, definition


KEY = _Supplied(_key, "table, row, op and position", "<debezium change>")
COMPARED = _Supplied(_content, "the row, from MySQL", "<debezium content>")
LANE = _Supplied(_lane, "table and row", "<debezium row>")
