"""The results that belong to inbox rows.

They have a table of their own. A new column in `semel_inbox` would need a user who may alter it, and would break
the statements of older workers.
"""

from typing import Any

from semel import Reject, SemelError
from semel.steps import dumps, loads
from semel_processors.sql.database import Connection
from semel_processors.sql.dialect import Dialect
from semel_processors.sql.inbox import Inbox
from semel_processors.sql.transactional.adapter import Adapter

_LARGEST = 64 * 1024  # as in the ledger
_PRUNE_EVERY = 100


def storable(result: Any) -> bytes:
    """Raises for what the engine would drop once the transaction had committed."""
    try:
        data = dumps([[result]])[2:-2]  # as deep as it will be in the ledger
    except SemelError as error:
        raise Reject(f"nothing was committed, since the function's result cannot be stored: {error}") from None
    if len(data) > _LARGEST:
        raise Reject(
            f"nothing was committed, since the function's result is {len(data)} bytes, past the limit of 64 KiB. "
            "Keep it in a table, and return its id."
        )
    return data


class Results:
    """A result counts only with the inbox row of the same `at`, so one that has outlived its row does no harm."""

    def __init__(self, dialect: Dialect, connection: Connection, inbox: Inbox, *, sqlite: bool) -> None:
        create = "CREATE TABLE semel_results (key text PRIMARY KEY, at double precision NOT NULL, result text NOT NULL)"
        dialect.provide(connection, "semel_results", create)
        table, mark = dialect.pin(connection, "semel_results"), "?" if sqlite else "$"
        keys = "json_each(?1)" if sqlite else "json_array_elements_text($1::json)"
        self._find = f"SELECT result FROM {table} JOIN {inbox.table} USING (key, at) WHERE key = {mark}1"
        self._keep = f"""INSERT INTO {table} SELECT key, at, {mark}1 FROM {inbox.table} WHERE key = {mark}2
            ON CONFLICT (key) DO UPDATE SET at = excluded.at, result = excluded.result"""
        self._drop = f"DELETE FROM {table} WHERE key IN (SELECT value FROM {keys})"
        self._inbox = inbox
        self._admitted = 0

    async def find(self, adapter: Adapter, key: str) -> Any:
        rows = await adapter.execute(self._find, (key,))
        return loads(rows[0][0].encode()) if rows else None

    async def keep(self, adapter: Adapter, key: str, data: bytes) -> Any:
        """Returns the result as `find` would."""
        if data != b"null":
            await adapter.execute(self._keep, (data.decode(), key))
        return loads(data)

    async def prune(self, adapter: Adapter) -> None:
        """Call it for each admission. It prunes for many at once, as a batch of the `sql` step does."""
        if pruning := self._inbox.pruning(_PRUNE_EVERY):
            earlier, self._admitted = self._admitted, self._admitted + 1
            if earlier % _PRUNE_EVERY == 0 and (
                gone := await adapter.execute(f"{pruning[0]} RETURNING key", pruning[1])
            ):
                await adapter.execute(self._drop, (dumps([key for (key,) in gone]).decode(),))
