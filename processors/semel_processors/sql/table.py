"""The table that an upsert writes to, as far as both databases agree."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from semel import ConfigError, Reject
from semel_processors.sql import versions
from semel_processors.sql.database import Connection, Database, Work, listed, quote
from semel_processors.sql.relation import Relation, shortened

# What an event does to its row. Any other action leaves some columns as they are, and has a character for each column:
# KEEP needs the row to be there, and ABSENT gives a new row the column's default.
UPSERT, DELETE = "upsert", "delete"
GIVEN, KEEP, ABSENT = "-", "k", "a"
NO_ROW = "the event leaves a column unchanged (Debezium placeholder), but its row does not exist"


@dataclass(frozen=True)
class Target:
    """The step's options. `columns` starts with the key, and then the version."""

    table: str
    key: Sequence[str]
    version: str | None
    columns: Sequence[str]
    deletes: bool
    keeps_absent: bool = False


class Declaration(NamedTuple):
    type: str
    default: str  # as SQL
    refuses_null: bool


class Table(Relation):
    """Checks the table as it is at one moment, and writes the SQL that applies a change to it.

    A change has the fields `action`, `c0`, `c1` and so on. The table that is written has no alias, because
    SQLite allows none in a trigger.
    """

    def __init__(self, database: Database, connection: Connection, target: Target) -> None:
        super().__init__(database, connection, target.table)
        self.target = target
        self._deleted_name = shortened(f"semel_deleted_{self._name}")
        self._deleted = self._prefix + quote(self._deleted_name)
        self._version = quote(target.version or "")
        self._identity = target.columns[: len(target.key) + bool(target.version)]
        self._fields = [f"c{index}" for index in range(len(target.columns))]

        found = self._columns(connection, self._name)
        for column in target.columns:
            if column not in found:
                raise ConfigError(
                    f'columns: the table {self._table} has no column "{column}" that can be written. '
                    f"Add it, or choose from: {', '.join(found)}."
                )
        self.columns = [found[column] for column in target.columns]
        self.fits = [column.fit for column in self.columns]
        self._text_version = bool(target.version) and self.columns[len(target.key)].may_hold_text
        if self._text_version:
            version = self.columns[len(target.key)]
            self.fits[len(target.key)] = versions.checked(version.fit, keeps_numbers=version.keeps_numbers)
        self._check_unique(connection, target.key)
        declarations = self._declarations(connection)
        self._declared = [declarations[column] for column in target.columns]
        if not target.keeps_absent:  # a default may call a function that only the table's own application has
            self._declared = [each._replace(default="NULL") for each in self._declared]
        database.keep_owners(connection, self._prefix)
        if target.version:
            self._keep_deleted(connection)

    def _keep_deleted(self, connection: Connection) -> None:
        declared = ", ".join(
            f"{quote(name)} {column.type} NOT NULL" for name, column in zip(self._identity, self.columns, strict=False)
        )
        create = f"CREATE TABLE {self._deleted} ({declared}, PRIMARY KEY ({listed(self.target.key)}))"
        self._database.provide(connection, self._deleted, create)
        if not self._database.has(connection, self._deleted):  # a dry run, which only compiles its statements
            self._deleted = f"(SELECT {listed(self._identity)} FROM {self._table})"
            return
        kept = self._columns(connection, self._deleted_name)
        if set(kept) != set(self._identity):
            raise ConfigError(
                f"{self._deleted} holds the versions of deleted rows for another primary_key or version. "
                f"Give it the columns {listed(self._identity)}, or drop it to forget those deletes."
            )
        types = {name: column.type for name, column in zip(self._identity, self.columns, strict=False)}
        stale = {name: kind for name, kind in types.items() if kind != kept[name].type}
        if stale and not self._database.dry_run:
            # The table was altered. With the old types, deleted rows' versions would be rounded or compared otherwise.
            self._database.alter(connection, self._deleted, *self._retype(self._deleted, self._identity, stale, create))

    @abstractmethod
    def write(self, columns: Sequence[Sequence[Any]], actions: Sequence[str] | None) -> Work:
        """The work that applies a batch, given by column, as if in order. No `actions` means all upserts."""

    def try_values(self, connection: Connection, given: Mapping[int, Any]) -> None:
        """Raise if the columns at these indexes would refuse their values. It reads no row, and writes nothing."""
        for index, value in given.items():
            if value is None and self._declared[index].refuses_null:
                raise Reject(f'the event has no value for "{self.target.columns[index]}", which is NOT NULL.')

    @abstractmethod
    def _declarations(self, connection: Connection) -> Mapping[str, Declaration]: ...

    @abstractmethod
    def _compare_text(self, left: str, comparison: str, right: str) -> str: ...

    def _upsert(self, change: str, source: str = "", when: str = "1 = 1") -> str:
        """What follows INSERT."""
        target = self.target
        if target.version:
            when += f" AND NOT {self._deleted_at('>', change)}"
        # With nothing but a key, there is nothing to update.
        sets = ", ".join(f"{name} = excluded.{name}" for name in map(quote, target.columns[len(target.key) :]))
        then = f"UPDATE SET {sets} WHERE {self._not_newer(f'excluded.{self._version}')}" if sets else "NOTHING"
        return f"""INTO {self._table} ({listed(target.columns)}) {self._overriding}
            SELECT {", ".join(f"{change}.{field}" for field in self._fields)} {source} WHERE {when}
            ON CONFLICT ({listed(target.key)}) DO {then}"""

    def _insert(self, change: str, when: str = "1 = 1") -> str:
        """What follows INSERT, for a new row with ABSENT columns. A row that is there is not tried as a new one."""
        values = ", ".join(
            f"CASE substr({change}.action, {index + 1}, 1) WHEN '{ABSENT}' THEN {column.default} "
            f"ELSE {change}.c{index} END"
            for index, column in enumerate(self._declared)
        )
        return f"""INTO {self._table} ({listed(self.target.columns)}) {self._overriding}
            SELECT {values} WHERE {when} AND {self._has_no_row(change, ">")}
            ON CONFLICT ({listed(self.target.key)}) DO NOTHING"""

    def _update(self, change: str, when: str = "1 = 1") -> str:
        """An UPDATE that leaves some columns as they are."""
        sets = ", ".join(
            f"{name} = CASE substr({change}.action, {index + 1}, 1) "
            f"WHEN '{GIVEN}' THEN {change}.c{index} ELSE {self._table}.{name} END"
            for index, name in enumerate(map(quote, self.target.columns))
            if index >= len(self.target.key) or len(self.target.key) == len(self.columns)
        )
        return f"UPDATE {self._table} SET {sets} WHERE {when} AND {self._may_change(change)}"

    def _delete(self, change: str, when: str = "1 = 1") -> str:
        delete = f"DELETE FROM {self._table} WHERE {when} AND {self._may_change(change)}"
        if not self.target.version:
            return delete
        fields = ", ".join(f"{change}.{field}" for field in self._fields[: len(self._identity)])
        older = self._compare(f"{self._deleted}.{self._version}", "<", f"excluded.{self._version}")
        return f"""{delete};
            INSERT INTO {self._deleted} ({listed(self._identity)}) SELECT {fields} WHERE {when}
            ON CONFLICT ({listed(self.target.key)}) DO UPDATE SET {self._version} = excluded.{self._version}
            WHERE {older}"""

    def _has_no_row(self, change: str, overtaken: str = ">=") -> str:
        """A condition: the row is missing, and not because this update has been overtaken by a delete."""
        missing = f"NOT EXISTS (SELECT 1 FROM {self._table} AS t WHERE {self._same_key('t', change)})"
        return f"{missing} AND NOT {self._deleted_at(overtaken, change)}" if self.target.version else missing

    def _may_change(self, change: str) -> str:
        return self._of_row(self._table, change, self._not_newer(f"{change}.c{len(self.target.key)}"))

    def _not_newer(self, version: str) -> str:
        if not self.target.version:
            return "1 = 1"
        return f"coalesce({self._compare(f'{self._table}.{self._version}', '<=', version)}, 1 = 1)"

    def _deleted_at(self, comparison: str, change: str) -> str:
        compared = self._compare(f"d.{self._version}", comparison, f"{change}.c{len(self.target.key)}")
        return f"EXISTS (SELECT 1 FROM {self._deleted} AS d WHERE {self._of_row('d', change, compared)})"

    def _of_row(self, table: str, change: str, condition: str) -> str:
        same = self._same_key(table, change)
        # Comparing text can raise an error, so the planner may not try it on other rows.
        return f"{same} AND CASE WHEN {same} THEN {condition} END" if self._text_version else f"{same} AND {condition}"

    def _compare(self, left: str, comparison: str, right: str) -> str:
        return self._compare_text(left, comparison, right) if self._text_version else f"{left} {comparison} {right}"

    def _same_key(self, table: str, change: str) -> str:
        return " AND ".join(f"{table}.{quote(name)} = {change}.c{i}" for i, name in enumerate(self.target.key))
