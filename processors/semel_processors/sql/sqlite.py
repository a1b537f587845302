"""Connections to a SQLite file."""

import sqlite3
import time
from pathlib import Path
from typing import Any

from semel import ConfigError, SemelError
from semel.steps import Context, Owner
from semel_processors.sql.database import Connection, Database
from semel_processors.sql.dialect import Dialect, literal

_BUSY_SECONDS = 5.0
_BAD_DATA = (sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH, sqlite3.SQLITE_TOOBIG)
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
# SQLITE_ERROR is both a function's complaint about a value and a table that has gone or changed.
_SCHEMA_CHANGED = ("no such ", "has no column", "values were supplied", "ON CONFLICT clause", "key mismatch")
_RAISE = (
    "INSERT INTO {} VALUES ({}) ON CONFLICT (name) DO UPDATE SET epoch = max(epoch, excluded.epoch) RETURNING epoch"
)


class _Connection(sqlite3.Connection):
    inode: int | None


class SqliteDialect(Dialect):
    error = sqlite3.Error

    def __init__(self, context: Context) -> None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise SemelError(f"this Python has SQLite {sqlite3.sqlite_version}. Install 3.35 or later.")
        super().__init__(context)
        #: For how many seconds a connection waits for the file's lock.
        self.patience = min(_BUSY_SECONDS, context.timeout / 2)

    def pin(self, connection: Connection, table: str) -> str:
        return f"main.{table}"

    def fence(self, owners: str, owner: Owner, lane: str | None) -> list[str]:
        return [_RAISE.format(owners, f"{literal(owner.name)}, {owner.epoch:d}")]

    def is_conflict(self, error: sqlite3.Error) -> bool:
        return False  # there is one writer at a time

    def is_about_other_rows(self, error: sqlite3.Error) -> bool:
        return self._is_foreign_key(error) or str(error).startswith("UNIQUE constraint failed")

    def is_locked(self, error: sqlite3.Error) -> bool:
        return _code(error) in _BUSY

    def is_mistake(self, error: sqlite3.Error) -> bool:
        return not _code(error) and isinstance(error, sqlite3.ProgrammingError | sqlite3.InterfaceError)

    def _lock_schema(self, connection: Connection) -> None:
        connection.execute("BEGIN IMMEDIATE")

    def has(self, connection: Connection, table: str) -> bool:
        return bool(connection.execute(f"PRAGMA table_info({table})").fetchall())

    def _is_foreign_key(self, error: sqlite3.Error) -> bool:
        # RESTRICT has the code of a trigger.
        return str(error) == "FOREIGN KEY constraint failed"

    def _is_events_fault(self, error: sqlite3.Error) -> bool:
        if _code(error) == sqlite3.SQLITE_ERROR:
            return not any(sign in str(error) for sign in _SCHEMA_CHANGED)
        return _code(error) in _BAD_DATA

    def _message(self, error: sqlite3.Error) -> str:
        return str(error)


class Sqlite(Database, SqliteDialect):
    """One connection in one thread, because SQLite has one writer at a time."""

    def __init__(self, path: str, context: Context) -> None:
        self._path = Path(path).absolute()
        self.name = str(self._path)
        if not self._path.is_file():
            raise ConfigError(f"url: there is no file {self._path}. Create it with its tables, or correct the path.")
        super().__init__(context, threads=1)

    def _connect(self) -> Connection:
        return self.connect()

    def connect(self, **options: Any) -> Connection:
        inode = self._inode()
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw",
            uri=True,
            timeout=self.patience,
            isolation_level=None,
            check_same_thread=False,
            factory=_Connection,
            **options,
        )
        connection.inode = inode
        try:
            if not self.dry_run:  # the mode is stored in the file
                _use_wal(connection, self.patience)
            for setting in ("synchronous=FULL", "foreign_keys=ON", "temp_store=MEMORY", "cache_size=-16384"):
                connection.execute(f"PRAGMA {setting}")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _inode(self) -> int | None:
        try:
            return self._path.stat().st_ino
        except OSError:
            return None

    def check_file(self, connection: Connection) -> None:
        if connection.inode != self._inode():
            # SQLite would go on writing to a file that nobody can open.
            connection.inode = None
            connection.close()
            raise sqlite3.OperationalError("the file was removed or replaced")

    def _begin(self, connection: Connection, owner: Owner, query: str) -> tuple[int, Any]:
        self.check_file(connection)
        connection.execute("BEGIN IMMEDIATE")
        [(highest, seen)] = connection.execute(f"{_RAISE.format(self._owners, '?, ?')}, ({query})", owner)
        return int(highest), seen

    def _interrupt(self, connection: Connection) -> None:
        connection.interrupt()

    def _is_stale(self, connection: Connection, error: sqlite3.Error) -> bool:
        return connection.inode is None or _code(error) == sqlite3.SQLITE_READONLY


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _use_wal(connection: sqlite3.Connection, patience: float) -> None:
    # When two workers switch a file at once, one is refused without the busy timeout's wait.
    deadline = time.monotonic() + patience
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL").fetchall()
            return
        except sqlite3.Error as error:
            if _code(error) not in _BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
