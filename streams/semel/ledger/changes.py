"""A partition's two changelogs as its owner sees them: the local copy, under the changes that Kafka has yet to commit.

A change is staged, then sealed for a transaction, and reaches the local copy only once that has committed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Self

from semel.core.json import dumps, loads
from semel.ledger.formats import PROGRESS, Progress, known, past
from semel.ledger.store import Change, Store, Unwritable

Changes = dict[bytes, bytes | None]

_CHECKPOINT = b"~"  # in the local copy alone


@dataclass
class Checkpoint:
    """How far the local copy has come. It is written with every change, in the same batch."""

    ids: dict[str, str] = field(default_factory=dict)  # of the changelog topics
    offsets: dict[str, int] = field(default_factory=dict)
    current_at: float = 0  # when it last had everything

    @classmethod
    def read(cls, store: Store) -> Self | None:
        [data] = store.get_many([_CHECKPOINT])
        return None if data is None else known(cls, **loads(data))

    def change(self) -> Change:
        return _CHECKPOINT, dumps({"ids": self.ids, "offsets": self.offsets, "current_at": self.current_at})


class Changelogs:
    def __init__(self, store: Store) -> None:
        self.store = store
        #: The staged changes of each changelog. Write to these; they are replaced when sealed.
        self.seen: Changes = {}
        self.open: Changes = {}
        self._sealed_seen: Changes = {}
        self._sealed_open: Changes = {}
        self._unwritten: Changes = {}  # committed, and not taken by the local copy
        #: Why the local copy takes no more changes. Look-ups stay right, but scans of it are out of date.
        self.unwritable: Unwritable | None = None
        #: How often it has been sealed.
        self.seals = 0
        #: How many bytes of entries are staged.
        self.staged = 0
        self._progress = self.get(PROGRESS)
        self.progress = Progress.decode(self._progress) if self._progress else Progress()

    def get(self, key: bytes) -> bytes | None:
        for changes in reversed(self._layers()):
            if key in changes:
                return changes[key]
        return self.store.get_many([key])[0]

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        values = self.store.get_many(keys)
        for changes in self._layers():
            if changes and not changes.keys().isdisjoint(keys):
                values = list(map(changes.get, keys, values))
        return values

    def scan(self, kind: bytes, size: int) -> Iterator[list[bytes]]:
        """The committed values of one kind, `size` at a time."""
        start = kind
        while pairs := self.store.scan(start, past(kind), size):
            start = pairs[-1][0] + b"\0"
            yield [value for _, value in pairs]

    def pending(self, kind: bytes) -> list[bytes]:
        """The values of one kind in `open` that `scan` does not show yet."""
        layers = self._unwritten, self._sealed_open, self.open
        return [value for changes in layers for key, value in changes.items() if value and key.startswith(kind)]

    def unchanged(self, keys: list[bytes]) -> list[bytes]:
        """Those of these keys of `seen` that are no newer here than in the local copy."""
        staged, sealed, unwritten = self.seen, self._sealed_seen, self._unwritten
        return [key for key in keys if key not in staged and key not in sealed and key not in unwritten]

    def seal(self) -> tuple[Changes, Changes]:
        """The staged changes of `seen` and `open`, for one transaction."""
        if (progress := self.progress.encode()) != self._progress:
            self.open[PROGRESS] = self._progress = progress
        self.seals, self.staged = self.seals + 1, 0
        self._sealed_seen, self.seen = self.seen, {}
        self._sealed_open, self.open = self.open, {}
        return self._sealed_seen, self._sealed_open

    def committed(self, checkpoint: Checkpoint) -> None:
        changes = chain(_in_order(self._sealed_open), _in_order(self._sealed_seen), [checkpoint.change()])
        try:
            if self.unwritable is None:  # a later write would leave a gap behind its checkpoint
                self.store.write(changes)
        except Unwritable as error:
            self.unwritable = error
        if self.unwritable is not None:
            self._unwritten |= self._sealed_seen | self._sealed_open
        self._sealed_seen, self._sealed_open = {}, {}

    def _layers(self) -> tuple[Changes, ...]:
        """What lies over the local copy, oldest first."""
        return self._unwritten, self._sealed_seen, self._sealed_open, self.seen, self.open


def _in_order(changes: Changes) -> Iterator[Change]:
    """RocksDB inserts them quicker so."""
    keys = sorted(changes)
    return zip(keys, map(changes.get, keys), strict=True)
