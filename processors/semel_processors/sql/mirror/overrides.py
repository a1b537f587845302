"""Evaluate a column's expression, but never on a placeholder for an unchanged value."""

import re
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from typing import Any, cast

from semel import ConfigError, Event, Reject
from semel.steps import Change, Expression, Spec, dumps, parsed, preparing

UNCHANGED = object()

_ENVELOPE = ("after", "before", "op", "source", "transaction", "ts_ms", "ts_ns", "ts_us")
_PARSE_JSON = re.compile(r"\s*parse_json\s*\((.*)\)\s*", re.DOTALL)


def compiled(name: str, spec: Spec) -> Expression:
    """A field that no change has would be null in every row."""
    expression = Expression(spec, f"columns.{name}")
    if unknown := [field for field in expression.fields if field not in _ENVELOPE]:
        raise ConfigError(
            f'columns.{name}: "{expression.text}" reads "{unknown[0]}", and a change has only {", ".join(_ENVELOPE)}. '
            f"For a column of the source, write {in_after(unknown[0])}."
        )
    return expression


def in_after(column: str) -> str:
    return f"after.{column}" if column.isidentifier() and column.isascii() else f"after.{dumps(column).decode()}"


def parsed_column(expression: Expression) -> str | None:
    """The `x` of an expression that is just `parse_json(after.x)`."""
    with suppress(ConfigError):
        if call := _PARSE_JSON.fullmatch(expression.text):
            match Expression(call[1]).path:
                case ("after", column):
                    return column
    return None


def evaluate(name: str, expression: Expression, event: Event, change: Change) -> Any:
    """The value, or `UNCHANGED` if all that the expression reads is so."""
    if not change.unchanged:
        return expression.evaluate(event)
    row, value = _Watched(change["after"]), None
    try:
        with preparing():
            value = expression.evaluate(with_row(event, row))
    except Reject:
        if row.read.isdisjoint(change.unchanged):
            raise
    # What a function reads through a model cannot be seen, and is most likely the column itself.
    read = row.read or ({name} if expression.is_function else set())
    if read.isdisjoint(change.unchanged):
        return value
    if read <= change.unchanged:
        return UNCHANGED
    raise Reject(
        f'columns.{name} reads "{min(read & change.unchanged)}", a large value that the change left out, and other '
        "columns too. Make it a generated column of the target, or set REPLICA IDENTITY FULL on the source table."
    )


def with_row(event: Event, row: Mapping[str, Any]) -> Event:
    """The event with another `after`."""
    change = copy(parsed(event))
    change["after"] = row
    return cast(Event, _Altered(event, change))


class _Altered:
    parsed = None

    def __init__(self, event: Event, change: Any) -> None:
        self._event = event
        self.parsed = change
        self.value = change if event.value is parsed(event) else event.value

    def __getattr__(self, name: str) -> Any:
        return getattr(self._event, name)


class _Watched(dict[str, Any]):
    """A row that notes which of its columns are read."""

    def __init__(self, row: Mapping[str, Any]) -> None:
        super().__init__(row)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.read.add(name)
        return super().get(name, default)

    def items(self) -> Any:
        self.read.update(self)
        return super().items()

    def values(self) -> Any:
        self.read.update(self)
        return super().values()
