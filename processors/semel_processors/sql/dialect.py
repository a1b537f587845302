"""What semel says to one kind of database, and how it reads its errors, whatever the driver."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from semel import ConfigError, Reject, Retry, SemelError, Unavailable
from semel.steps import Context, Owner

_LONGEST_REASON = 300  # a database may quote the value that it refuses


class Dialect(ABC):
    """For one step. A `connection` here needs only `execute`, `commit` and `rollback`."""

    #: The base class of the driver's errors.
    error: type[Exception]
    #: The database in messages, without secrets.
    name: str

    def __init__(self, context: Context) -> None:
        self.timeout = context.timeout
        self.dry_run = context.dry_run
        self._owners = ""

    def keep_owners(self, connection: Any, prefix: str = "") -> None:
        """Use the table of owners in the schema that `prefix` names."""
        self._owners = f"{prefix}semel_owners"
        create = f"CREATE TABLE {self._owners} (name text PRIMARY KEY, epoch bigint NOT NULL)"
        self.provide(connection, self._owners, create)

    def provide(self, connection: Any, table: str, *create: str) -> None:
        """Create a table of semel's if it is missing. Other workers may be doing the same. A dry run only tries."""
        if self.has(connection, table):
            return
        self._lock_schema(connection)
        try:
            if not self.has(connection, table):
                for statement in create:
                    connection.execute(statement)
            (connection.rollback if self.dry_run else connection.commit)()
        except self.error as error:
            raise ConfigError(
                f"the table {table} is missing from {self.name}, and semel cannot create it: "
                f"{self.reason(error)}. Run this as a user who may, and let semel's user select, insert, "
                f"update and delete there: {'; '.join(create)};"
            ) from None

    def alter(self, connection: Any, table: str, *statements: str) -> None:
        """Change a table of semel's. Other workers may be doing the same."""
        self._lock_schema(connection)
        try:
            for statement in statements:
                connection.execute(statement)
            connection.commit()
        except self.error as error:
            raise ConfigError(
                f"{table} in {self.name} needs the column types of its table, and semel cannot change them: "
                f"{self.reason(error)}. Run this as a user who may, or the like: {'; '.join(statements)};"
            ) from None

    @contextmanager
    def changing_schema(self, connection: Any) -> Iterator[None]:
        """A transaction in which no other worker creates or alters tables."""
        self._lock_schema(connection)
        yield
        connection.commit()

    def check_owner(self, owner: Owner, highest: int) -> None:
        if highest > owner.epoch:
            raise Unavailable(
                f'a newer owner of "{owner.name}" has written to {self.name}: its epoch is {highest}, '
                f"and this worker's is {owner.epoch}. If the app's topics were made anew, delete that row "
                f"of {self._owners}."
            )

    def signal(self, error: Exception) -> Reject | Retry | Unavailable:
        """What an error of the driver's means for the event."""
        if self._is_foreign_key(error):
            return Retry(
                f"{self.reason(error)}. Only the events of one lane keep their order. If another event writes "
                "the related row, give both the same order_by."
            )
        if self._is_events_fault(error):
            return Reject(self.reason(error))
        return Unavailable(f"{self.name}: {self.reason(error)}")

    def unusable(self, error: Exception) -> SemelError:
        return SemelError(f"cannot use {self.name}: {self.reason(error)}. Check the url, and that the database is up.")

    def reason(self, error: Exception) -> str:
        """The database's own words, on one short line."""
        text = " ".join(self._message(error).split()).rstrip(".")
        return text if len(text) <= _LONGEST_REASON else f"{text[:_LONGEST_REASON]}…"

    @abstractmethod
    def pin(self, connection: Any, table: str) -> str:
        """A name for the table that holds whatever a user's function sets on its connection."""

    @abstractmethod
    def fence(self, owners: str, owner: Owner, lane: str | None) -> list[str]:
        """The statements that begin the work of a function. The last gives the owner's epoch, if it has a row.

        Without a lane they raise that epoch. With one they may leave it, so that other lanes need not wait.
        """

    @abstractmethod
    def is_conflict(self, error: Any) -> bool:
        """Whether the transaction lost to another, and may succeed if it begins again."""

    @abstractmethod
    def is_about_other_rows(self, error: Any) -> bool:
        """Whether a foreign key or a unique index refused a row, which it may take once other rows have changed."""

    @abstractmethod
    def is_locked(self, error: Any) -> bool:
        """Whether it gave up waiting for a lock."""

    @abstractmethod
    def is_mistake(self, error: Any) -> bool:
        """Whether a function's statement is wrong. Unlike a step's own, it was not checked at the start."""

    @abstractmethod
    def _lock_schema(self, connection: Any) -> None:
        """Begin a transaction in which no other worker creates tables."""

    @abstractmethod
    def has(self, connection: Any, table: str) -> bool: ...

    @abstractmethod
    def _is_foreign_key(self, error: Any) -> bool: ...

    @abstractmethod
    def _is_events_fault(self, error: Any) -> bool: ...

    @abstractmethod
    def _message(self, error: Any) -> str: ...


def literal(text: str) -> str:
    """For names that semel has checked, which hold no backslash."""
    return "'" + text.replace("'", "''") + "'"
