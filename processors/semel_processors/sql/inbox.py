"""The record, in the database itself, of the events whose statements have run."""

import time
from collections.abc import Sequence

from semel.steps import Context, dumps
from semel_processors.sql.database import Connection, Database

_SETTLING_SECONDS = 3600.0
_PRUNED_AT_LEAST = 1000

# Both use the database's clock, so that a worker with a wrong one prunes nothing early.
_SQLITE_NOW = "(julianday('now') - 2440587.5) * 86400"
_SQLITE = (
    f"""INSERT INTO semel_inbox SELECT value, ?1, {_SQLITE_NOW} FROM json_each(?2) WHERE true
        ON CONFLICT DO NOTHING RETURNING key""",
    f"""DELETE FROM semel_inbox WHERE key IN (
        SELECT key FROM semel_inbox WHERE step = ?1 AND at < {_SQLITE_NOW} - ?2 LIMIT ?3)""",
)
_POSTGRES_NOW = "date_part('epoch', now())"
_POSTGRES = (
    f"""INSERT INTO semel_inbox SELECT value, $1, {_POSTGRES_NOW} FROM json_array_elements_text($2::json)
        ON CONFLICT DO NOTHING RETURNING key""",
    f"""DELETE FROM semel_inbox WHERE key = ANY(ARRAY(
        SELECT key FROM semel_inbox WHERE step = $1 AND at < {_POSTGRES_NOW} - $2
        ORDER BY at LIMIT $3 FOR UPDATE SKIP LOCKED))""",
)


class Inbox:
    """One step's rows in `semel_inbox`."""

    def __init__(self, database: Database, connection: Connection, context: Context, *, sqlite: bool) -> None:
        database.provide(
            connection,
            "semel_inbox",
            "CREATE TABLE semel_inbox (key text PRIMARY KEY, step text NOT NULL, at double precision NOT NULL)",
            "CREATE INDEX semel_inbox_age ON semel_inbox (step, at)",
        )
        self._add, self._prune = _SQLITE if sqlite else _POSTGRES
        self._step = f"{context.app}/{context.pipeline}/{context.step}"
        self._remember = context.remember
        self._working_since: float | None = None

    def admit(self, connection: Connection, keys: Sequence[str]) -> set[str]:
        """Record the keys, and return those that are new."""
        added = connection.execute(self._add, (self._step, dumps(keys).decode())).fetchall()
        if self._working_since is None:
            self._working_since = time.monotonic()
        # After a start or an outage, however long, the events that were in flight come again. Their rows
        # must still be here, so pruning waits.
        elif self._remember is not None and (
            time.monotonic() - self._working_since > min(self._remember, _SETTLING_SECONDS)
        ):
            connection.execute(self._prune, (self._step, self._remember, _PRUNED_AT_LEAST + len(keys)))
        return {key for (key,) in added}

    def interrupted(self) -> None:
        """Note that a call may have committed without the engine learning of it."""
        self._working_since = None
