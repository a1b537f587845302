"""Fenced transactions on a database, run in threads.

A transaction first locks its owner's row in `semel_owners`, and commits only if its call is still wanted. So
an old owner cannot write after a new one has. Nor can a cancelled call land after a later one: either it
sees the cancellation and rolls back, or it was committing already, and the later call waits for its lock.
"""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, TypeVar

from semel import ConfigError, Reject, SemelError, Unavailable
from semel.steps import Context, Owner

T = TypeVar("T")
Connection = Any  # of sqlite3 or psycopg, which agree on `execute`, `commit`, `rollback` and `close`
Work = Callable[[Connection], None]

_LONGEST_REASON = 300  # a database may quote the value that it refuses


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(quote, names))


class Database(ABC):
    """One step's connections."""

    #: The base class of the driver's errors.
    error: ClassVar[type[Exception]]
    #: The database in messages, without secrets.
    name: str

    def __init__(self, context: Context, threads: int) -> None:
        self._timeout = context.timeout
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix=f"semel-{context.step}")
        self._idle: list[Connection] = []
        self._owners = ""

    async def open(self, check: Callable[[Connection], T]) -> T:
        """Connect and run `check`. If either fails, nothing stays open."""
        try:
            return await asyncio.wrap_future(self._threads.submit(self._open, check))
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        await asyncio.to_thread(self._close)

    async def transact(self, owner: Owner, work: Work) -> None:
        """Commit `work` in the owner's name, or raise `Reject` or `Unavailable`."""
        call = _Call(self._interrupt)
        try:
            await asyncio.wrap_future(self._threads.submit(self._transact, call, *owner, work))
        except asyncio.CancelledError:
            call.cancel()
            raise

    def keep_owners(self, connection: Connection, prefix: str = "") -> None:
        """Use the table of owners in the schema that `prefix` names."""
        self._owners = f"{prefix}semel_owners"
        create = f"CREATE TABLE {self._owners} (name text PRIMARY KEY, epoch bigint NOT NULL)"
        self.provide(connection, self._owners, create)

    def provide(self, connection: Connection, table: str, *create: str) -> None:
        """Create a table of semel's if it is missing. Other workers may be doing the same."""
        if self._exists(connection, table):
            return
        self._lock_schema(connection)
        try:
            if not self._exists(connection, table):
                for statement in create:
                    connection.execute(statement)
            connection.commit()
        except self.error as error:
            raise ConfigError(
                f"the table {table} is missing from {self.name}, and semel cannot create it: "
                f"{self.reason(error)}. Run this as a user who may, and let semel's user select, insert, "
                f"update and delete there: {'; '.join(create)};"
            ) from None

    def _open(self, check: Callable[[Connection], T]) -> T:
        try:
            self._idle.append(self._connect())
            return check(self._idle[0])
        except self.error as error:
            raise SemelError(
                f"cannot use {self.name}: {self.reason(error)}. Check the url, and that the database is up."
            ) from None

    def _close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        while self._idle:
            self._idle.pop().close()

    def _transact(self, call: "_Call", owner: str, epoch: int, work: Work) -> None:
        try:
            while not self._attempt(call, owner, epoch, work):
                pass
        except self.error as error:
            if self._is_events_fault(error):
                raise Reject(self.reason(error)) from None
            raise Unavailable(f"{self.name}: {self.reason(error)}") from None

    def _attempt(self, call: "_Call", owner: str, epoch: int, work: Work) -> bool:
        """Run the transaction. False means that an idle connection had gone stale, and was dropped."""
        try:
            connection, reused = self._idle.pop(), True
        except IndexError:
            connection, reused = self._connect(), False
        try:
            with call.using(connection):
                try:
                    highest = self._begin(connection, owner, epoch)
                except self.error:
                    if reused and self._is_lost(connection):
                        return False
                    raise
                if highest > epoch:
                    raise Unavailable(
                        f'a newer owner of "{owner}" has written to {self.name}: its epoch is {highest}, '
                        f"and this worker's is {epoch}. If the app's topics were made anew, delete that row "
                        f"of {self._owners}."
                    )
                work(connection)
                call.check()
                connection.commit()
            return True
        finally:
            try:
                connection.rollback()
            except self.error:
                connection.close()
            else:
                self._idle.append(connection)

    def reason(self, error: Exception) -> str:
        """The database's own words, on one short line."""
        text = " ".join(self._message(error).split()).rstrip(".")
        return text if len(text) <= _LONGEST_REASON else f"{text[:_LONGEST_REASON]}…"

    @abstractmethod
    def _connect(self) -> Connection: ...

    @abstractmethod
    def _begin(self, connection: Connection, owner: str, epoch: int) -> int:
        """Begin, lock the owner's row, raise its epoch to `epoch` and return what it then is."""

    @abstractmethod
    def _lock_schema(self, connection: Connection) -> None:
        """Begin a transaction in which no other worker creates tables."""

    @abstractmethod
    def _exists(self, connection: Connection, table: str) -> bool: ...

    @abstractmethod
    def _interrupt(self, connection: Connection) -> None:
        """Make the thread that waits on this connection give up. Must not block."""

    @abstractmethod
    def _is_lost(self, connection: Connection) -> bool: ...

    @abstractmethod
    def _is_events_fault(self, error: Any) -> bool: ...

    @abstractmethod
    def _message(self, error: Any) -> str: ...


class _Call:
    """Carries a cancellation from the event loop to a transaction's thread."""

    def __init__(self, interrupt: Work) -> None:
        self._interrupt = interrupt
        self._cancelled = False
        self._connection: Connection | None = None
        self._lock = threading.Lock()  # an interrupt must not hit the connection's next user

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            if self._connection is not None:
                with suppress(Exception):  # the connection has ended by itself
                    self._interrupt(self._connection)

    def check(self) -> None:
        if self._cancelled:
            raise Unavailable("the call was cancelled")

    @contextmanager
    def using(self, connection: Connection) -> Iterator[None]:
        with self._lock:
            self.check()
            self._connection = connection
        try:
            yield
        finally:
            with self._lock:
                self._connection = None
