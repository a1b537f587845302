"""A local copy of a ledger, in memory."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Mapping

from semel.ledger.store import Change


class MemoryStore:
    def __init__(self) -> None:
        self._data: dict[bytes, bytes] = {}
        self._keys: list[bytes] = []  # in order

    @property
    def data(self) -> Mapping[bytes, bytes]:
        return self._data

    @data.setter
    def data(self, data: Mapping[bytes, bytes]) -> None:
        self._data, self._keys = dict(data), sorted(data)

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        return list(map(self._data.get, keys))

    def scan(self, start: bytes, stop: bytes, limit: int) -> list[tuple[bytes, bytes]]:
        first = bisect_left(self._keys, start)
        end = min(bisect_left(self._keys, stop), first + limit)
        return [(key, self._data[key]) for key in self._keys[first:end]]

    def write(self, changes: Iterable[Change]) -> None:
        for key, value in changes:
            if value is not None:
                if key not in self._data:
                    insort(self._keys, key)
                self._data[key] = value
            elif self._data.pop(key, None) is not None:
                del self._keys[bisect_left(self._keys, key)]

    async def scrub(self) -> None:
        pass

    def wipe(self) -> None:
        self.data = {}

    def close(self) -> None:
        pass
