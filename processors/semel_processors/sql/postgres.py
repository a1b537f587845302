"""Connections to a PostgreSQL server. No other module of the steps imports psycopg."""

import os
import socket
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.errors import error_from_result
from psycopg.generators import execute
from psycopg.pq import ExecStatus
from psycopg.sql import quote as literal

from semel import ConfigError
from semel.steps import Context, Owner
from semel_processors.sql.database import Connection, Database

_MOST_CONNECTIONS = 8  # a server allows 100 by default, for all steps of all workers
_STALLED_MS = 10_000  # how long a frozen worker's transaction may keep the next owner waiting
_SCHEMA_LOCK = int.from_bytes(b"semel")
_READ_ONLY = "25006"
_FOREIGN_KEY = ("23503", "23001")  # the second is for RESTRICT
_DEFAULTS = {
    "application_name": "semel",
    "connect_timeout": 5,
    "keepalives_idle": 30,
    "keepalives_interval": 5,
    "tcp_user_timeout": 15_000,
}
# The SQLSTATE classes that are about the connection, the server or the schema. Any other, such as a code of a
# trigger's own, is about the data.
_OUTAGES = (
    "08",
    "0A",
    "25",
    "26",
    "28",
    "3D",
    "3F",
    "40",
    "42",
    "53",
    "55",
    "57",
    "58",
    "72",
    "F0",
    "HV",
    "XX",
)


def parameter_types(connection: Connection, sql: str) -> list[int]:
    """The types that the server infers. In a transaction, the statement's tables then stay as they are."""
    line = connection.pgconn

    def answer() -> Any:
        [result] = connection.wait(execute(line))
        if result.status == ExecStatus.FATAL_ERROR:
            raise error_from_result(result)
        return result

    line.send_prepare(b"", sql.encode())
    answer()
    line.send_describe_prepared(b"")
    described = answer()
    return [described.param_type(index) for index in range(described.nparams)]


class Postgres(Database):
    """A few connections. They keep no session state, so a pooler may stand between."""

    error = psycopg.Error

    def __init__(self, given: dict[str, Any], context: Context) -> None:
        self._settings: dict[str, Any] = {**_DEFAULTS, **given, "client_encoding": "utf8"}
        place = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        self.name = f"postgresql://{place}/{given.get('dbname', '')}"
        super().__init__(context, threads=min(context.concurrency, _MOST_CONNECTIONS))

    def _connect(self) -> Connection:
        connection = self._dial()
        try:
            if connection.execute("SHOW transaction_read_only").fetchone() == ("on",):
                # The url may lead to several servers, of which this is merely the first.
                with suppress(psycopg.OperationalError):
                    connection, standby = self._dial(target_session_attrs="read-write"), connection
                    standby.close()
        except psycopg.Error:
            connection.close()
            raise
        return connection

    def _dial(self, **defaults: Any) -> Connection:
        # A raw cursor takes $1 for a parameter, and leaves "%" alone.
        return psycopg.connect(
            autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **defaults | self._settings
        )

    def _begin(self, connection: Connection, owner: Owner, query: str) -> tuple[int, Any]:
        cursor = connection.execute(
            f"""{self._start()};
            SELECT set_config('synchronous_commit', 'on', true)
                WHERE current_setting('synchronous_commit') = 'off';
            INSERT INTO {self._owners} AS o VALUES ({literal(owner.name, connection)}, {owner.epoch:d})
                ON CONFLICT (name) DO UPDATE SET epoch = greatest(o.epoch, excluded.epoch) RETURNING epoch;
            {query}"""
        )
        while not cursor.statusmessage.startswith("INSERT"):
            cursor.nextset()
        [highest] = cursor.fetchone()
        while cursor.nextset():
            pass
        return int(highest), cursor.fetchone()[0]

    def _start(self) -> str:
        return f"""BEGIN ISOLATION LEVEL READ COMMITTED;
            SET LOCAL statement_timeout = {min(self._timeout * 1000 + 1, 2**31 - 1):.0f};
            SET LOCAL idle_in_transaction_session_timeout = {_STALLED_MS}"""

    def _lock_schema(self, connection: Connection) -> None:
        connection.execute(f"{self._start()}; SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")

    def _exists(self, connection: Connection, table: str) -> bool:
        # Reading pg_class takes a lock, and with it this session learns of tables made while it waited.
        rights = connection.execute(
            """SELECT bool_and(has_table_privilege(oid, privilege)) FROM pg_class,
            unnest('{select,insert,update}'::text[]) AS privilege WHERE oid = to_regclass($1)""",
            (table,),
        ).fetchone()[0]
        if rights is False:
            raise ConfigError(
                f"semel's user may not write to {table}. "
                f'Run: GRANT SELECT, INSERT, UPDATE, DELETE ON {table} TO "{connection.info.user}";'
            )
        return rights is not None

    def _interrupt(self, connection: Connection) -> None:
        with socket.socket(fileno=os.dup(connection.fileno())) as line:
            line.shutdown(socket.SHUT_RDWR)

    def _is_stale(self, connection: Connection, error: psycopg.Error) -> bool:
        return bool(connection.closed) or error.sqlstate == _READ_ONLY

    def _is_foreign_key(self, error: psycopg.Error) -> bool:
        return error.sqlstate in _FOREIGN_KEY

    def _is_events_fault(self, error: psycopg.Error) -> bool:
        if error.sqlstate is None:
            return isinstance(error, psycopg.DataError)
        # Two errors about a value share the schema's class: a row that a security policy refuses, and bad
        # syntax in a value such as a tsvector.
        if error.diag.source_function == "ExecWithCheckOptions" or error.sqlstate == "42601":
            return True
        return not error.sqlstate.startswith(_OUTAGES)

    def _message(self, error: psycopg.Error) -> str:
        # Only the first line: the detail and the context quote whole rows.
        return error.diag.message_primary or str(error).partition("\n")[0]
