"""The table that an upsert writes to, as far as both databases agree."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from semel import ConfigError
from semel_processors.sql.database import Connection, Database, Work, listed, quote
from semel_processors.sql.values import Fit

# What an event does to its row. Any other action is an update that keeps some columns: it has a character
# for each column, which is KEEP for those.
UPSERT, DELETE, KEEP = "upsert", "delete", "k"
NO_ROW = "the event leaves a column unchanged (Debezium placeholder), but its row does not exist"

_LONGEST_NAME = 63  # in bytes; PostgreSQL cuts longer ones short


@dataclass(frozen=True)
class Target:
    """The step's options. `columns` starts with the key, and then the version."""

    table: str
    key: Sequence[str]
    version: str | None
    columns: Sequence[str]
    deletes: bool


class Column(NamedTuple):
    type: str  # as it would be declared
    fit: Fit


class Table(ABC):
    """Checks the table, and writes the SQL that applies a change to it.

    A change has the fields `action`, `c0`, `c1` and so on. The table that is written has no alias, because
    SQLite allows none in a trigger.
    """

    def __init__(self, database: Database, connection: Connection, target: Target) -> None:
        self.target = target
        self._database = database
        self._prefix, name = self._find(connection)
        self._table = self._prefix + quote(name)
        self._deleted = self._prefix + quote(_shortened(f"semel_deleted_{name}"))
        self._version = quote(target.version or "")
        self._identity = target.columns[: len(target.key) + bool(target.version)]
        self._fields = [f"c{index}" for index in range(len(target.columns))]

        found = self._columns(connection, self._table)
        for column in target.columns:
            if column not in found:
                raise ConfigError(
                    f'columns: the table {self._table} has no column "{column}" that can be written. '
                    f"Add it, or choose from: {', '.join(found)}."
                )
        self.columns = [found[column] for column in target.columns]
        if set(target.key) not in self._unique(connection):
            raise ConfigError(
                f"primary_key: {self._table} has no unique index on exactly these columns. Name its primary "
                f"key, or run: CREATE UNIQUE INDEX {quote(f'{name}_key')} "
                f"ON {self._table} ({listed(target.key)});"
            )
        database.keep_owners(connection, self._prefix)
        if target.version:
            self._keep_deleted(connection)

    def _keep_deleted(self, connection: Connection) -> None:
        declared = ", ".join(
            f"{quote(name)} {column.type} NOT NULL" for name, column in zip(self._identity, self.columns, strict=False)
        )
        create = f"CREATE TABLE {self._deleted} ({declared}, PRIMARY KEY ({listed(self.target.key)}))"
        self._database.provide(connection, self._deleted, create)
        if set(self._columns(connection, self._deleted)) != set(self._identity):
            raise ConfigError(
                f"{self._deleted} holds the versions of deleted rows for another primary_key or version. "
                f"Give it the columns {listed(self._identity)}, or drop it to forget those deletes."
            )

    @abstractmethod
    def write(self, columns: Sequence[Sequence[Any]], actions: Sequence[str] | None) -> Work:
        """The work that applies a batch, given by column, as if in order. No `actions` means all upserts."""

    @abstractmethod
    def _find(self, connection: Connection) -> tuple[str, str]:
        """The quoted schema with its dot, if there is one, and the table's own name."""

    @abstractmethod
    def _columns(self, connection: Connection, table: str) -> Mapping[str, Column]: ...

    @abstractmethod
    def _unique(self, connection: Connection) -> Collection[set[str]]:
        """The sets of columns that ON CONFLICT can name."""

    def _missing(self) -> ConfigError:
        return ConfigError(
            f'table: there is no table "{self.target.table}" in {self._database.name}. Create it, or correct the name.'
        )

    def _upsert(self, change: str, source: str = "", when: str = "1 = 1") -> str:
        """What follows INSERT."""
        target = self.target
        if target.version:
            when += f" AND NOT {self._deleted_at('>', change)}"
        # With nothing but a key, there is nothing to update.
        sets = ", ".join(f"{name} = excluded.{name}" for name in map(quote, target.columns[len(target.key) :]))
        then = f"UPDATE SET {sets} WHERE {self._not_newer(f'excluded.{self._version}')}" if sets else "NOTHING"
        return f"""INTO {self._table} ({listed(target.columns)})
            SELECT {", ".join(f"{change}.{field}" for field in self._fields)} {source} WHERE {when}
            ON CONFLICT ({listed(target.key)}) DO {then}"""

    def _update(self, change: str, when: str = "1 = 1") -> str:
        """An UPDATE that leaves some columns as they are."""
        sets = ", ".join(
            f"{name} = CASE substr({change}.action, {index + 1}, 1) "
            f"WHEN '{KEEP}' THEN {self._table}.{name} ELSE {change}.c{index} END"
            for index, name in enumerate(map(quote, self.target.columns))
            if index >= len(self.target.key) or len(self.target.key) == len(self.columns)
        )
        return f"UPDATE {self._table} SET {sets} WHERE {when} AND {self._may_change(change)}"

    def _delete(self, change: str, when: str = "1 = 1") -> str:
        delete = f"DELETE FROM {self._table} WHERE {when} AND {self._may_change(change)}"
        if not self.target.version:
            return delete
        fields = ", ".join(f"{change}.{field}" for field in self._fields[: len(self._identity)])
        return f"""{delete};
            INSERT INTO {self._deleted} ({listed(self._identity)}) SELECT {fields} WHERE {when}
            ON CONFLICT ({listed(self.target.key)}) DO UPDATE SET {self._version} = excluded.{self._version}
            WHERE {self._deleted}.{self._version} < excluded.{self._version}"""

    def _has_no_row(self, change: str) -> str:
        """A condition: the row is missing, and not because this update has been overtaken by a delete."""
        missing = f"NOT EXISTS (SELECT 1 FROM {self._table} AS t WHERE {self._same_key('t', change)})"
        return f"{missing} AND NOT {self._deleted_at('>=', change)}" if self.target.version else missing

    def _may_change(self, change: str) -> str:
        not_newer = self._not_newer(f"{change}.c{len(self.target.key)}")
        return f"{self._same_key(self._table, change)} AND {not_newer}"

    def _not_newer(self, version: str) -> str:
        return f"coalesce({self._table}.{self._version} <= {version}, 1 = 1)" if self.target.version else "1 = 1"

    def _deleted_at(self, comparison: str, change: str) -> str:
        return f"""EXISTS (SELECT 1 FROM {self._deleted} AS d WHERE {self._same_key("d", change)}
            AND d.{self._version} {comparison} {change}.c{len(self.target.key)})"""

    def _same_key(self, table: str, change: str) -> str:
        return " AND ".join(f"{table}.{quote(name)} = {change}.c{i}" for i, name in enumerate(self.target.key))


def _shortened(name: str) -> str:
    raw = name.encode()
    if len(raw) <= _LONGEST_NAME:
        return name
    return f"{raw[: _LONGEST_NAME - 9].decode(errors='ignore')}_{hashlib.sha256(raw).hexdigest()[:8]}"
