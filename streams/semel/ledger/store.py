"""A partition's local copy of its ledger. It can be lost or stale at any time: Kafka has the truth."""

from collections.abc import Iterable
from typing import Protocol

from semel.core.errors import SemelError

Change = tuple[bytes, bytes | None]  # None deletes


class Damaged(SemelError):
    """The local copy cannot be trusted. It is wiped and restored."""


class Unwritable(SemelError):
    """The disk takes no more. What the local copy holds is sound."""


class InUse(SemelError):
    """Another process has the local copy open."""


class Store(Protocol):
    def get_many(self, keys: list[bytes]) -> list[bytes | None]: ...

    def scan(self, start: bytes, stop: bytes, limit: int) -> list[tuple[bytes, bytes]]:
        """The first `limit` pairs with `start <= key < stop`, in order."""

    def write(self, changes: Iterable[Change]) -> None:
        """All of the changes or none. A crash may lose the latest writes, but never an earlier one alone."""

    async def scrub(self) -> None:
        """Remove from the disk every value that has been deleted or replaced, but for the keys' stamps."""

    def wipe(self) -> None: ...

    def close(self) -> None: ...
