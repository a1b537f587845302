"""What has been erased from a pipeline. Every partition keeps all of it, as digests, for ever."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import chain
from typing import Any, Self

import msgspec

from semel.core import keys
from semel.core.errors import Invalid
from semel.ledger.formats import SEEN, typed
from semel.log import Record

Name = tuple[str, ...]

DIGEST_SIZE = 16
#: An erasure names by key all that the source had. So a record's time need decide only for far older ones, and a
#: producer whose clock is slow loses no new event.
CLOCK_MARGIN = 3_600_000


class Erasure(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """One command's marks: these names are the stored ones. Each field of bytes is a row of digests."""

    at: int  # in milliseconds
    key_version: int
    keys: bytes = b""
    records: bytes = b""  # those that no key tells: invalid ones, and their dead letters
    lanes: bytes = b""  # erased as a whole, with their steps' state
    homes: bytes = b""  # other lanes that the keys were found in
    homeless: bool = False  # some of the keys were not found, so a copy may come in any lane

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return typed(msgspec.json.Decoder(cls).decode, data, "an erasure in the ledger")

    def payload(self) -> Any:
        """As a command carries it."""
        return msgspec.to_builtins(self)

    @classmethod
    def of(cls, payload: Any) -> Self:
        try:
            return msgspec.convert(payload, cls)
        except msgspec.ValidationError:
            raise Invalid("it is not an erasure that this release knows") from None


def each_digest(row: bytes) -> Iterator[bytes]:
    return (row[start : start + DIGEST_SIZE] for start in range(0, len(row), DIGEST_SIZE))


def record_digest(record: Record) -> bytes:
    """Its copies have the same one, in the source and in the dead letters."""
    state = blake2b(len(record.key or b"").to_bytes(4) + (record.key or b""), digest_size=DIGEST_SIZE)
    state.update(record.value or b"")
    return state.digest()


def digest_with_headers(record: Record) -> bytes:
    """For a record whose key and value do not say whose it is, so that another customer's may have the same."""
    return blake2b(record_digest(record) + msgspec.msgpack.encode(record.headers), digest_size=DIGEST_SIZE).digest()


def _digests(record: Record) -> tuple[bytes, bytes]:
    return record_digest(record), digest_with_headers(record)


class Erased:
    """Says whether an event is erased, for a pipeline with this `key_version`. It is false while nothing is."""

    def __init__(self, key_version: int, erasures: Iterable[tuple[bytes, bytes]] = ()) -> None:
        self._key_version = key_version
        self._known: set[bytes] = set()
        self._keys: dict[bytes, tuple[int, int]] = {}  # as ids of key_version 1, with their erasure's time and version
        self._records: dict[bytes, int] = {}  # with their erasure's time
        self._lanes: dict[bytes, int] = {}  # with the time before which all their records are erased, or 0
        self._latest = -1
        #: Whether an erased key may come in a lane that `watches` does not know.
        self.homeless = False
        self.load(erasures)

    def __bool__(self) -> bool:
        return bool(self._known)

    def load(self, erasures: Iterable[tuple[bytes, bytes]]) -> None:
        """Add stored erasures, each under its ledger key."""
        for name, data in erasures:
            if name not in self._known:
                self.add(name, Erasure.decode(data))

    def add(self, name: bytes, erasure: Erasure) -> None:
        self._known.add(name)
        self._latest = max(self._latest, erasure.at)
        self.homeless |= erasure.homeless
        mark = erasure.at, erasure.key_version
        for digest in each_digest(erasure.keys):
            self._keys[SEEN + digest] = max(mark, self._keys.get(SEEN + digest, mark))
        for digest in each_digest(erasure.records):
            self._records[digest] = max(erasure.at, self._records.get(digest, 0))
        for row, before in ((erasure.homes, 0), (erasure.lanes, erasure.at - CLOCK_MARGIN)):
            for digest in each_digest(row):
                self._lanes[digest] = max(before, self._lanes.get(digest, 0))

    def covers(self, key: Name, lane: Name, record: Record) -> bool:
        """A key or a lane that is not known is empty. `record` is the source's, or an item of it under `split`."""
        if not self._known:
            return False
        time = record.timestamp
        mark = self._keys.get(SEEN + keys.digest(key)) if key else None
        if mark and (mark[1] == self._key_version or time <= mark[0]):
            return True
        if lane and 0 <= time < self._lanes.get(keys.digest(lane), 0):
            return True
        if not self._records or (key and time > self._latest):
            return False
        # A later event with a key of its own may well have the same bytes.
        return any(not key or time <= self._records[each] for each in _digests(record) if each in self._records)

    # Quick looks at many events. Where one is false, it gives no cause to ask `covers`.

    def has_any(self, names: Sequence[Name], ids: Sequence[bytes] = ()) -> bool:
        """Of these keys. Their ids spare the hashing."""
        return not self._keys.keys().isdisjoint(ids if ids and self._key_version == 1 else keys.digests(names, SEEN))

    def watches(self, lanes: Iterable[bytes]) -> bool:
        """Any of the lanes with these digests."""
        return not self._lanes.keys().isdisjoint(lanes)

    def may_have_any(self, records: Iterable[Record]) -> bool:
        """Of these records, by their bytes."""
        older = (record for record in records if record.timestamp <= self._latest) if self._records else ()
        return not self._records.keys().isdisjoint(chain.from_iterable(map(_digests, older)))

    def follows(self, records: Iterable[Record]) -> bool:
        """Whether an erasure came after one of these records."""
        return min([record.timestamp for record in records], default=self._latest + 1) <= self._latest
