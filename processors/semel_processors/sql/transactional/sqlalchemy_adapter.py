"""A SQLAlchemy `Connection` for a plain function, or an `AsyncConnection` for an async one.

An async engine is a plain one that runs in a greenlet, so the code that talks to it is the same for both.
"""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import sqlalchemy
from sqlalchemy.exc import DBAPIError, PendingRollbackError, StatementError
from sqlalchemy.util import await_only, greenlet_spawn

from semel import SemelError, Unavailable
from semel.steps import Context
from semel_processors.sql.dialect import Dialect
from semel_processors.sql.postgres_dialect import MOST_CONNECTIONS, PostgresDialect, hang_up
from semel_processors.sql.sqlite import SqliteDialect
from semel_processors.sql.transactional import guards
from semel_processors.sql.transactional.adapter import Adapter, Driver, Rows
from semel_processors.sql.transactional.invocation import BROKEN, Invocation, control
from semel_processors.sql.transactional.sessions import SessionWatch
from semel_processors.sql.transactional.transactions import Transactions

T = TypeVar("T")

_LOST = "8s2b"  # SQLAlchemy's code for a connection that is used after it has failed
_PLACEHOLDER = re.compile(r"[$?](\d)")


def prepare(engine: Any, context: Context) -> Transactions:
    """Connect, and create the tables that are missing."""
    plain = getattr(engine, "sync_engine", engine)
    url, sqlite = plain.url, plain.dialect.name == "sqlite"
    dialect: Dialect = SqliteDialect(context) if sqlite else PostgresDialect(context)
    dbapi = plain.dialect.loaded_dbapi
    dialect.error = dbapi.Error
    place = ":".join(str(part) for part in (url.host, url.port) if part)
    dialect.name = url.database if sqlite else f"postgresql://{place}/{url.database or ''}"
    kind = _SqliteAdapter if sqlite else _PostgresAdapter
    driver = _Driver(dialect, lambda: kind(engine, dialect), 1 if sqlite else MOST_CONNECTIONS, dbapi)
    try:
        with closing(_Setup(kind(engine, dialect))) as setup:
            return Transactions(driver, setup, context)
    except dialect.error as error:
        raise dialect.unusable(error) from None
    except Unavailable as error:
        raise SemelError(f"cannot use {error}. Check the url, and that the database is up.") from None


@dataclass
class _Driver(Driver):
    dbapi: Any

    def cause(self, error: Exception) -> Exception | None:
        if isinstance(error, PendingRollbackError):  # a session's quotes the error that was caught, and its parameters
            lost = error.code == _LOST
            error = (
                self.dbapi.OperationalError("the connection was lost") if lost else self.dbapi.ProgrammingError(BROKEN)
            )
        if not isinstance(error, StatementError) or not isinstance(error.orig, Exception):
            return super().cause(error)
        # SQLAlchemy's text lists every parameter. What is not the driver's is about one that it could not bind.
        unbound: Exception = self.dbapi.ProgrammingError(str(error.orig).partition("\n")[0])
        return super().cause(error.orig) or unbound


class _Adapter(Adapter):
    """It has a pool of its own, so what a function leaves on a connection never reaches the engine's other users.

    Each transaction has a new `Connection`, which is of no use once it has ended.
    """

    def __init__(self, engine: Any, dialect: Dialect) -> None:
        self._given = engine
        self._engine = getattr(engine, "sync_engine", engine)
        self._dialect = dialect
        self._pool = self._engine.pool.recreate()
        self._connection: Any = None
        self._raw: Any = None  # the driver's own connection
        self._invocation: Invocation | None = None
        self._sessions: SessionWatch | None = None
        self._rolled_back = False

    async def begin(self, statements: Sequence[str]) -> Rows:
        def begin() -> Rows:
            self.connect()
            return [self.run(sql) for sql in statements][-1]

        return await self._do(begin)

    async def execute(self, sql: str, parameters: Sequence[Any] = ()) -> Rows:
        return await self._do(lambda: self.run(sql, parameters))

    async def lend(self, invocation: Invocation) -> Any:
        await self._do(lambda: self._guard(invocation))
        self._invocation, self._sessions = invocation, SessionWatch(self._connection)
        if self._given is self._engine:
            return self._connection
        from sqlalchemy.ext.asyncio import AsyncConnection

        return AsyncConnection(self._given, self._connection)

    async def take_back(self, invocation: Invocation) -> None:
        self._invocation = None
        if self._connection.invalidated:
            raise self._lost()
        if self._connection.closed:
            invocation.refuse(control('close() or "with connection"'))
        if self._rolled_back or not self._in_transaction():
            invocation.refuse(BROKEN)
        if self._sessions and (refusal := self._sessions.refusal()):
            invocation.refuse(refusal)
        await self._do(self._release)

    async def commit(self) -> None:
        await self._do(lambda: self.end(commit=True))

    async def rollback(self) -> None:
        await self._do(lambda: self.end(commit=False))

    async def close(self) -> None:
        await self._do(self.discard)

    def connect(self, *, setup: bool = False) -> None:
        """And begin."""
        try:
            pooled = self._pool.connect()
        except Exception as error:  # asyncpg raises its own errors here, and the system's
            raise Unavailable(f"{self._dialect.name}: {self._dialect.reason(error) or type(error).__name__}") from None
        self._raw, self._rolled_back = pooled.driver_connection, False
        self._connection = sqlalchemy.Connection(self._engine, pooled)
        for name, listener in (
            ("commit", lambda _: self._refuse("commit()")),
            ("set_connection_execution_options", self._on_options),
            ("rollback", self._on_rollback),
            ("before_cursor_execute", self._on_statement),
        ):
            sqlalchemy.event.listen(self._connection, name, listener)
        self._start(setup)

    def run(self, sql: str, parameters: Sequence[Any] = ()) -> Rows:
        if parameters:
            named = {f"p{number}": value for number, value in enumerate(parameters, 1)}
            result = self._connection.execute(sqlalchemy.text(_PLACEHOLDER.sub(r"(:p\1)", sql)), named)
        else:
            result = self._connection.exec_driver_sql(sql, execution_options={"no_parameters": True})
        return list(result) if result.returns_rows else []

    def end(self, *, commit: bool) -> None:
        self._end_invocation()
        if self._connection.invalidated:  # it would go on with one from the engine's pool
            raise self._lost()
        if commit:
            self._connection.commit()
        else:
            self._connection.rollback()
            # After a refused commit, SQLAlchemy takes the transaction for ended.
            self._connection.connection.rollback()
        self._connection.close()
        self._connection = None

    def discard(self) -> None:
        self._end_invocation()
        try:
            if self._connection is not None and not self._connection.closed:
                self._connection.invalidate()
                self._connection.close()
        finally:
            self._pool.dispose()

    async def _do(self, work: Callable[[], T]) -> T:
        return work() if self._given is self._engine else await greenlet_spawn(work)

    def _end_invocation(self) -> None:
        if self._sessions:
            self._sessions.end()
        self._invocation = self._sessions = None

    def _lost(self) -> Unavailable:
        return Unavailable(f"{self._dialect.name}: the connection was lost")

    def _refuse(self, what: str) -> None:
        if self._invocation:
            self._invocation.refuse(control(what))

    def _on_options(self, _: Any, options: dict[str, Any]) -> None:
        if "isolation_level" in options:
            self._refuse("isolation_level, which belongs on the engine")

    def _on_rollback(self, _: Any) -> None:
        # Not refused here: a `Session` rolls back by itself when a flush fails, and that error must get through.
        self._rolled_back = True

    def _on_statement(self, _: Any, __: Any, sql: str, *___: Any) -> None:
        if invocation := self._invocation:
            invocation.check()
            if self._rolled_back or not self._in_transaction():
                invocation.refuse(BROKEN)
            self._screen(invocation, sql)

    def _screen(self, invocation: Invocation, sql: str) -> None:
        pass

    @abstractmethod
    def _start(self, setup: bool) -> None: ...

    @abstractmethod
    def _guard(self, invocation: Invocation) -> None: ...

    @abstractmethod
    def _release(self) -> None: ...

    @abstractmethod
    def _in_transaction(self) -> bool: ...


class _PostgresAdapter(_Adapter):
    def interrupt(self) -> None:
        hang_up(self._raw.fileno())

    def _start(self, setup: bool) -> None:
        # The setup must see the tables that another worker has made while it waited.
        if setup or self._connection.connection.dbapi_connection.autocommit:
            self._connection.execution_options(isolation_level="READ COMMITTED")
        self._connection.begin()

    def _guard(self, invocation: Invocation) -> None:
        self.run(guards.HOLD)

    def _release(self) -> None:
        self.run(guards.RELEASE)

    def _screen(self, invocation: Invocation, sql: str) -> None:
        guards.screen(invocation, sql)

    def _in_transaction(self) -> bool:
        raw = self._raw
        return bool(raw.is_in_transaction() if hasattr(raw, "is_in_transaction") else raw.info.transaction_status)


class _SqliteAdapter(_Adapter):
    def __init__(self, engine: Any, dialect: Dialect) -> None:
        super().__init__(engine, dialect)
        self._began = False
        self._watchdog = guards.Watchdog(dialect.timeout)

    def interrupt(self) -> None:
        self._watchdog.trip()

    def end(self, *, commit: bool) -> None:
        self._end_invocation()
        self._release()
        if self._began and self._in_transaction():  # in its autocommit mode, the driver would not end it
            self._connection.connection.cursor().execute("COMMIT" if commit else "ROLLBACK")
        super().end(commit=commit)

    def _start(self, setup: bool) -> None:
        assert isinstance(self._dialect, SqliteDialect)
        cursor = self._connection.connection.cursor()
        cursor.execute(f"PRAGMA busy_timeout = {self._dialect.patience * 1000:.0f}")
        if not self._in_transaction():
            cursor.execute("PRAGMA synchronous = FULL")
        self._connection.begin()
        # sqlite3 would begin only at the first write. The engine may have been set up to begin at once.
        self._began = not self._in_transaction()
        if self._began:
            cursor.execute("BEGIN IMMEDIATE")

    def _guard(self, invocation: Invocation) -> None:
        _wait(self._raw.set_authorizer(guards.authorizer(invocation, self._in_transaction)))
        _wait(self._raw.set_progress_handler(*self._watchdog.wind()))

    def _release(self) -> None:
        _wait(self._raw.set_authorizer(None))
        _wait(self._raw.set_progress_handler(None, 0))

    def _on_rollback(self, _: Any) -> None:
        super()._on_rollback(_)
        with suppress(Exception):  # the connection has gone
            self._release()

    def _in_transaction(self) -> bool:
        return bool(self._raw.in_transaction)


def _wait(setting: Any) -> None:
    """aiosqlite has the methods of sqlite3, as coroutines."""
    if setting is not None:
        await_only(setting)


class _Setup:
    """An adapter, as `Dialect` uses a connection to create tables. The adapter begins transactions in its own way."""

    def __init__(self, adapter: _Adapter) -> None:
        self._adapter = adapter
        self._rows: Rows = []
        self._open = False

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> "_Setup":
        begins = sql.startswith("BEGIN")
        try:
            if begins and self._open:
                self.commit()
            if not self._open:
                self._adapter.connect(setup=True)
                self._open = True
            self._rows = [] if begins else self._adapter.run(sql, parameters)
        except DBAPIError as error:
            raise error.orig or error from None
        return self

    def fetchall(self) -> Rows:
        return self._rows

    def fetchone(self) -> Sequence[Any]:
        return self._rows[0]

    def commit(self) -> None:
        self._open = False
        self._adapter.end(commit=True)

    def rollback(self) -> None:
        self._open = False
        self._adapter.end(commit=False)

    def close(self) -> None:
        self._adapter.discard()
