"""The fit for each of a statement's placeholders, by where it goes in the schema as it is now."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from semel_processors.sql import sqlite_types, values
from semel_processors.sql.database import Connection
from semel_processors.sql.destinations import destinations
from semel_processors.sql.placeholders import Statement
from semel_processors.sql.postgres_types import Types, untyped_text
from semel_processors.sql.values import Fit, WholeFit

_JSON_TYPES = (114, 3802)


class SqliteParameters:
    def __init__(self, statement: Statement) -> None:
        self._count = len(statement.names)
        self._destinations = destinations(statement.sql)

    def fits(self, connection: Connection) -> list[Fit]:
        fits: list[Fit] = [values.scalar] * self._count
        columns: dict[str | int, Fit] = {}
        for number, (table, column) in self._destinations.items():
            if not columns:  # a statement writes one table
                for position, each in enumerate(sqlite_types.declared(connection, table)):
                    columns[position] = columns[each.name.lower()] = each.bind
            fits[number] = columns.get(column.lower() if isinstance(column, str) else column, values.scalar)
        return fits


class PostgresParameters:
    """PostgreSQL is sent text of no type, which it reads as whatever the statement needs there."""

    def __init__(self, statement: Statement) -> None:
        self._statement = statement
        self._types = Types()

    def fits(self, connection: Connection) -> list[Fit]:
        from semel_processors.sql.postgres import parameter_types  # which needs the extra

        oids = parameter_types(connection, self._statement.sql) if self._statement.names else []
        return [self._fit(connection, oid) for oid in oids]

    def _fit(self, connection: Connection, oid: int) -> Fit:
        if oid in _JSON_TYPES:
            return _document
        fit = self._types.fit(connection, oid)
        if fit in (values.json_value, values.integer):  # the server reads these exactly or not at all
            return values.text
        return WholeFit(partial(untyped_text, fit), partial(_is_text_already, fit))


def _is_text_already(fit: Fit, column: Sequence[Any], types: set[type]) -> bool:
    return types == {str} and values.fit_already(fit, column, types)


def _document(value: Any) -> str:
    """Text that holds a JSON object or list is that document. Any other stays text, even "1" or "null"."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            json.loads(value)
            return values.text(value)
    return values.json_text(value)
