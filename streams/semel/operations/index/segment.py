"""The index of one stretch of an audit partition: a hash table of digests and offsets, with no text of an event.

Its file has a head, and then the buckets. Each has a checksum, so that a search can read one bucket and trust it.
"""

import struct
from collections import defaultdict
from collections.abc import Collection, Iterable
from hashlib import blake2b
from itertools import accumulate
from typing import BinaryIO, Self
from zlib import crc32

import msgspec

from semel.log import Record
from semel.operations.audit import has_lane

#: Segment *n* has the offsets from `n * SPAN` on.
SPAN = 1 << 16
#: What a digest is of. `BARE` is the key of a record that has no lane.
KEY, LANE, BARE = "k", "l", "b"

_BUCKETS = 64
_ENTRY = struct.Struct(">6sH")  # a digest, and an offset within the segment
_PREFIX = struct.Struct(">II")  # the head's size and checksum
_FORMAT = 1  # it seeds that checksum, so another format's file is built again like a damaged one
_new_hash = blake2b(digest_size=6).copy


class Damaged(Exception):
    pass


class Head(msgspec.Struct, array_like=True, gc=False):
    end: int  # the first offset that it has yet to take in
    #: By pipeline, the time of the latest record that is of an event and does not give its lane.
    laneless: dict[str, str]
    edges: list[int]  # of the buckets, counted from the head's end
    sums: list[int]


class _Names(msgspec.Struct, gc=False):
    at: str
    outcome: str
    pipeline: str
    key: tuple[str, ...]
    lane: tuple[str, ...] = ()


_read_names = msgspec.json.Decoder(_Names).decode
_read_head = msgspec.msgpack.Decoder(Head).decode


def digest(kind: str, pipeline: str, name: Iterable[str]) -> bytes:
    state = _new_hash()
    state.update("\0".join((kind, pipeline, *name)).encode())
    return state.digest()


class Segment:
    """Reads a file. Whatever is wrong with that raises `Damaged`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        if len(prefix := file.read(_PREFIX.size)) < _PREFIX.size:
            raise Damaged
        size, checksum = _PREFIX.unpack(prefix)
        if crc32(head := file.read(min(size, SPAN * 16)), _FORMAT) != checksum:
            raise Damaged
        self.head, self._start = _read_head(head), _PREFIX.size + size

    def bucket(self, number: int) -> bytes:
        start, end = self.head.edges[number : number + 2]
        self._file.seek(self._start + start)
        if crc32(data := self._file.read(end - start)) != self.head.sums[number]:
            raise Damaged
        return data

    def find(self, digests: Collection[bytes]) -> list[int]:
        """The offsets, within the segment and rising, of the records that may have one of these."""
        wanted, found = defaultdict[int, set[bytes]](set), list[int]()
        for each in digests:
            wanted[each[0] % _BUCKETS].add(each)
        for number, some in wanted.items():
            if any(map((data := self.bucket(number)).__contains__, some)):
                found += [offset for each, offset in _ENTRY.iter_unpack(data) if each in some]
        return sorted(set(found))


class Draft:
    """A segment that is being added to."""

    def __init__(self, end: int) -> None:
        self.end = end
        self._laneless: dict[str, str] = {}
        self._buckets = [bytearray() for _ in range(_BUCKETS)]

    @classmethod
    def of(cls, segment: Segment) -> Self:
        draft = cls(segment.head.end)
        draft._laneless = segment.head.laneless
        draft._buckets = [bytearray(segment.bucket(number)) for number in range(_BUCKETS)]
        return draft

    def add(self, records: Iterable[Record]) -> None:
        """What names no event, or is no audit record, is left out."""
        buckets, pack = self._buckets, _ENTRY.pack
        for record in records:
            try:
                names = _read_names(record.value or b"")
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                continue
            pipeline, offset = names.pipeline, record.offset % SPAN
            if names.lane:
                lane, key = digest(LANE, pipeline, names.lane), digest(KEY, pipeline, names.key)
                buckets[lane[0] % _BUCKETS] += pack(lane, offset)
            elif names.key:
                key = digest(BARE, pipeline, names.key)
                if has_lane(names.outcome):
                    self._laneless[pipeline] = names.at
            else:
                continue
            buckets[key[0] % _BUCKETS] += pack(key, offset)

    def encode(self) -> bytes:
        edges, sums = [0, *accumulate(map(len, self._buckets))], list(map(crc32, self._buckets))
        head = msgspec.msgpack.encode(Head(self.end, self._laneless, edges, sums))
        return b"".join([_PREFIX.pack(len(head), crc32(head, _FORMAT)), head, *self._buckets])
