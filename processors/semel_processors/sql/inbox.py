"""The record, in the database itself, of the events whose statements have run."""

import time
from collections.abc import Sequence
from typing import Any

from semel.steps import Context, dumps
from semel_processors.sql.database import Connection
from semel_processors.sql.dialect import Dialect

_SETTLING_SECONDS = 3600.0
_PRUNED_AT_LEAST = 1000

#: SQL with numbered placeholders, and their values.
Query = tuple[str, Sequence[Any]]

# Both use the database's clock, so that a worker with a wrong one prunes nothing early.
_SQLITE_NOW = "(julianday('now') - 2440587.5) * 86400"
_SQLITE = (
    f"""INSERT INTO {{0}} SELECT value, ?1, {_SQLITE_NOW} FROM json_each(?2) WHERE true
        ON CONFLICT DO NOTHING RETURNING key""",
    f"""DELETE FROM {{0}} WHERE key IN (
        SELECT key FROM {{0}} WHERE step = ?1 AND at < {_SQLITE_NOW} - ?2 LIMIT ?3)""",
)
_POSTGRES_NOW = "date_part('epoch', now())"
_POSTGRES = (
    f"""INSERT INTO {{0}} SELECT value, $1, {_POSTGRES_NOW} FROM json_array_elements_text($2::json)
        ON CONFLICT DO NOTHING RETURNING key""",
    f"""DELETE FROM {{0}} WHERE key = ANY(ARRAY(
        SELECT key FROM {{0}} WHERE step = $1 AND at < {_POSTGRES_NOW} - $2
        ORDER BY at LIMIT $3 FOR UPDATE SKIP LOCKED))""",
)


class Inbox:
    """One step's rows in `semel_inbox`."""

    def __init__(self, database: Dialect, connection: Connection, context: Context, *, sqlite: bool) -> None:
        database.provide(
            connection,
            "semel_inbox",
            "CREATE TABLE semel_inbox (key text PRIMARY KEY, step text NOT NULL, at double precision NOT NULL)",
            "CREATE INDEX semel_inbox_age ON semel_inbox (step, at)",
        )
        self.table = database.pin(connection, "semel_inbox")
        self.step = f"{context.app}/{context.pipeline}/{context.step}"
        self._add, self._prune = (sql.format(self.table) for sql in (_SQLITE if sqlite else _POSTGRES))
        self._remember = context.remember
        self._working_since: float | None = None

    def admit(self, connection: Connection, keys: Sequence[str]) -> set[str]:
        """Record the keys, and return those that are new."""
        added = connection.execute(*self.admission(keys)).fetchall()
        if pruning := self.pruning(len(keys)):
            connection.execute(*pruning)
        return {key for (key,) in added}

    def admission(self, keys: Sequence[str]) -> Query:
        """Its rows are the keys that are new."""
        return self._add, (self.step, dumps(keys).decode())

    def pruning(self, admitted: int) -> Query | None:
        """What to run after an admission, if anything."""
        if (since := self._working_since) is None:
            self._working_since = time.monotonic()
        # After a start or an outage, however long, the events that were in flight come again. Their rows
        # must still be here, so pruning waits.
        elif self._remember is not None and time.monotonic() - since > min(self._remember, _SETTLING_SECONDS):
            return self._prune, (self.step, self._remember, _PRUNED_AT_LEAST + admitted)
        return None

    def interrupted(self) -> None:
        """Note that a call may have committed without the engine learning of it."""
        self._working_since = None
