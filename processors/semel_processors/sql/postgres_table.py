"""Apply a batch to a PostgreSQL table, sent as JSON.

One INSERT cannot touch a row twice, so upserts go in rounds: every row's first change, then every second one.
Where that is not the same as applying them in order, or would take many rounds, a loop on the server applies
them one by one.
"""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import orjson

from semel import ConfigError
from semel.steps import dumps
from semel_processors.sql import values
from semel_processors.sql.database import Connection, Database, Work, quote
from semel_processors.sql.table import DELETE, NO_ROW, UPSERT, Column, Table, Target

_MOST_ROUNDS = 8
_SAME_ROW_TWICE = "21000"
_TABLE_LOCKS = int.from_bytes(b"seml")
_FITS: dict[str, values.Fit] = {
    "smallint": values.integer,
    "integer": values.integer,
    "bigint": values.integer,
    "double precision": values.real,
}

# A domain is read as its base type, or a NOT NULL domain would refuse the columns that a delete leaves out.
_COLUMNS = """
    WITH RECURSIVE typed(position, name, type, modifier) AS (
        SELECT attnum, attname, atttypid, atttypmod FROM pg_attribute
        WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
            AND attgenerated = '' AND attidentity <> 'a'
        UNION ALL
        SELECT position, name, typbasetype, typtypmod
        FROM typed JOIN pg_type ON oid = type WHERE typtype = 'd'
    )
    SELECT name, format_type(type, modifier), (
        SELECT ' COLLATE ' || attcollation::regcollation FROM pg_attribute
        WHERE attrelid = $1::regclass AND attnum = position AND attcollation <> typcollation
    ) FROM typed JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY position"""
_UNIQUE = """
    SELECT ARRAY(
        SELECT attname::text FROM pg_attribute
        WHERE attrelid = indrelid AND attnum = ANY(indkey[:indnkeyatts - 1])
    ) FROM pg_index WHERE indrelid = $1::regclass
        AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL"""
# Whether a change to one row can bear on another: by a second unique index, a trigger or a key into itself.
_ENTANGLED = """
    SELECT count(*) > 1 OR EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = $1::regclass AND (NOT tgisinternal OR tgconstrrelid = tgrelid)
    ) FROM pg_index WHERE indrelid = $1::regclass AND (indisunique OR indisexclusion)"""


class PostgresTable(Table):
    def __init__(self, database: Database, connection: Connection, target: Target) -> None:
        super().__init__(database, connection, target)
        [(self._entangled,)] = connection.execute(_ENTANGLED, (self._table,))
        # Unlike a cast, this refuses text that is too long for its column.
        typed = ", ".join(f"c{index} {column.type}" for index, column in enumerate(self.columns))
        shape = f"AS semel_row(action text, {typed})"
        self._at_once = "INSERT " + self._upsert("semel_row", f"FROM json_to_recordset($1::json) {shape}")
        loop = f"""#variable_conflict use_column
            DECLARE semel_change record;
            BEGIN FOR semel_change IN
                SELECT * FROM json_to_recordset(current_setting('semel.batch')::json) {shape}
            LOOP
                IF semel_change.action = '{UPSERT}' THEN INSERT {self._upsert("semel_change")};
                ELSIF semel_change.action = '{DELETE}' THEN {self._delete("semel_change")};
                ELSIF {self._has_no_row("semel_change")} THEN RAISE '{NO_ROW}';
                ELSE {self._update("semel_change")};
                END IF;
            END LOOP; END"""
        self._one_by_one = "DO E'" + loop.replace("\\", "\\\\").replace("'", "''") + "'"
        self._check_rights(connection)

    def _check_rights(self, connection: Connection) -> None:
        try:
            connection.execute(f"EXPLAIN {self._at_once}", ("[]",))
            if self.target.deletes:
                connection.execute(f"EXPLAIN DELETE FROM {self._table}")
        except self._database.error as error:
            if connection.closed:
                raise
            raise ConfigError(
                f"table: cannot write to {self._table}: {self._database.reason(error)}. semel's user needs "
                "SELECT, INSERT, UPDATE and, with delete_when, DELETE. A version's type needs an order."
            ) from None

    def write(self, columns: Sequence[Sequence[Any]], actions: Sequence[str] | None) -> Work:
        changes = list(map(dict, map(zip, repeat(self._fields), zip(*columns, strict=True))))
        rounds = [] if actions else [_json(part) for part in self._rounds(columns, changes)]

        def work(connection: Connection) -> None:
            if self.target.version:
                # With a version, any partition may write any row. Taking turns keeps an upsert from missing
                # a delete that has not committed yet, and batches from deadlocking.
                connection.execute(f"SELECT pg_advisory_xact_lock({_TABLE_LOCKS}, {self._oid}::oid::int)")
            if rounds and self._apply_rounds(connection, rounds):
                return
            for change, action in zip(changes, actions or [UPSERT] * len(changes), strict=True):
                change["action"] = action
            # DO takes no parameters, and a function would need the right to create one.
            connection.execute("SELECT set_config('semel.batch', $1, true) IS NULL", (_json(changes),))
            connection.execute(self._one_by_one)

        return work

    def _rounds(self, columns: Sequence[Sequence[Any]], changes: list[Any]) -> list[list[Any]]:
        """The changes in rounds, or none if they must go one by one."""
        if self._entangled:
            return []
        width = len(self.target.key)
        keys = columns[0] if width == 1 else list(zip(*columns[:width], strict=True))
        try:
            distinct = len(set(keys)) == len(keys)
        except TypeError:  # a list or an object in the key
            return []
        if distinct:
            return [changes]
        rounds: list[list[Any]] = [[] for _ in range(_MOST_ROUNDS)]
        counts: dict[Any, int] = {}
        for key, change in zip(keys, changes, strict=True):
            turn = counts[key] = counts.get(key, -1) + 1
            if turn == _MOST_ROUNDS:
                return []
            rounds[turn].append(change)
        return [part for part in rounds if part]

    def _apply_rounds(self, connection: Connection, rounds: Sequence[str]) -> bool:
        # Keys that differ here can be equal there, as a UUID is in upper and in lower case.
        spelled_freely = any(column.fit is not values.integer for column in self.columns[: len(self.target.key)])
        if spelled_freely:
            connection.execute("SAVEPOINT rounds")
        try:
            for part in rounds:
                connection.execute(self._at_once, (part,))
        except self._database.error as error:
            if not spelled_freely or getattr(error, "sqlstate", None) != _SAME_ROW_TWICE:
                raise
            connection.execute("ROLLBACK TO rounds")
            return False
        return True

    def _find(self, connection: Connection) -> tuple[str, str]:
        table = self.target.table
        found = connection.execute(
            """SELECT nspname, relname, c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE relkind IN ('r', 'p') AND c.oid IN (to_regclass($1), to_regclass($2))""",
            (quote(table), ".".join(map(quote, table.split(".", 1)))),
        ).fetchone()
        if not found:
            raise self._missing()
        schema, name, self._oid = found
        return f"{quote(schema)}.", name

    def _columns(self, connection: Connection, table: str) -> dict[str, Column]:
        return {
            name: Column(kind + (collation or ""), _FITS.get(kind, values.json_value))
            for name, kind, collation in connection.execute(_COLUMNS, (table,))
        }

    def _unique(self, connection: Connection) -> list[set[str]]:
        return [set(names) for (names,) in connection.execute(_UNIQUE, (self._table,))]


def _json(changes: list[Any]) -> str:
    # Each value has been checked, and `dumps` would check the whole batch again.
    try:
        return orjson.dumps(changes).decode()
    except TypeError:  # an integer past 64 bits
        return dumps(changes).decode()
