"""What a transaction needs of a driver.

The methods are coroutines so that the transaction is written once. Those of a blocking driver never suspend, and
a thread runs them to their end without a loop.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from semel_processors.sql.dialect import Dialect
from semel_processors.sql.transactional.invocation import Invocation

Rows = Sequence[Sequence[Any]]


class Adapter(ABC):
    """One connection, behind the same methods for every driver. It connects at its first `begin`."""

    @abstractmethod
    async def begin(self, statements: Sequence[str]) -> Rows:
        """Begin a transaction with these, and return the rows of the last."""

    @abstractmethod
    async def execute(self, sql: str, parameters: Sequence[Any] = ()) -> Rows: ...

    @abstractmethod
    async def lend(self, invocation: Invocation) -> Any:
        """The connection for the function, on which it cannot commit."""

    @abstractmethod
    async def take_back(self, invocation: Invocation) -> None:
        """After the function has returned. Raises unless the transaction is the one that was lent, and is whole."""

    @abstractmethod
    async def commit(self) -> None: ...

    @abstractmethod
    async def rollback(self) -> None:
        """At any point after `begin`, with the connection lent or not."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, make the statement that is running give up. Must not block."""


@dataclass
class Driver:
    dialect: Dialect
    new_adapter: Callable[[], Adapter]
    most_connections: int

    def cause(self, error: Exception) -> Exception | None:
        """The driver's own error in what was raised, if there is one."""
        return error if isinstance(error, self.dialect.error) else None
