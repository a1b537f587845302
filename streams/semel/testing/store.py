"""A local copy of a ledger, in memory."""

from collections.abc import Iterable

from semel.ledger.store import Change


class MemoryStore:
    def __init__(self) -> None:
        self.data: dict[bytes, bytes] = {}

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        return list(map(self.data.get, keys))

    def scan(self, start: bytes, stop: bytes, limit: int) -> list[tuple[bytes, bytes]]:
        return sorted(pair for pair in self.data.items() if start <= pair[0] < stop)[:limit]

    def write(self, changes: Iterable[Change]) -> None:
        for key, value in changes:
            if value is None:
                self.data.pop(key, None)
            else:
                self.data[key] = value

    def wipe(self) -> None:
        self.data.clear()

    def close(self) -> None:
        pass
