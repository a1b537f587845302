"""Carry each event to the ledger partition of its lane: in order, and at least once."""

import struct
from collections.abc import Iterator, Sequence

from semel.log import Outgoing, Record, TopicPartition

# A lane record has the source record's value and headers. Its key is this, the topic's name, and the source key.
_ENVELOPE = struct.Struct(">qqiBB")  # offset, timestamp, partition, flags, the name's length
#: The lowest bit of the flags says whether there is a key, and the others count the ledger's repartitions.
_FLAGS, _MODULUS = 20, 128
_POSITION = struct.Struct(">qq")


def wrap(source: TopicPartition, records: Sequence[Record], repartitions: int = 0) -> list[Outgoing]:
    name, pack, flags = source.topic.encode(), _POSITION.pack, repartitions % _MODULUS << 1
    bare, keyed = (_ENVELOPE.pack(0, 0, source.partition, flags | bit, len(name))[16:] + name for bit in (0, 1))
    return [
        (pack(each.offset, each.timestamp) + (bare if each.key is None else keyed + each.key), each.value, each.headers)
        for each in records
    ]


def strays(records: Sequence[Record], repartitions: int) -> list[Record]:
    """Those that a router from before a repartition wrote after it. They may be in any partition."""
    own = repartitions % _MODULUS
    others = [each for each in records if each.key and len(each.key) > _FLAGS and each.key[_FLAGS] >> 1 != own]
    return [each for each in others if next(unwrap([each]))[0] is not None]


def unwrap(records: Sequence[Record]) -> Iterator[tuple[TopicPartition | None, list[Record]]]:
    """The source records, in runs from one place. What no router wrote comes as it is, with no place."""
    unpack, new = _POSITION.unpack_from, tuple.__new__
    place, run, mark, keyed, end = None, list[Record](), b"?", False, 0
    for record in records:
        key = record.key or b""
        if not key.startswith(mark, 16) or place is None:
            if run:
                yield place, run
            run = []
            try:
                _, _, partition, flags, length = _ENVELOPE.unpack_from(key)
                keyed, end = bool(flags & 1), _ENVELOPE.size + length
                place, mark = TopicPartition(key[_ENVELOPE.size : end].decode("ascii"), partition), key[16:end]
            except (struct.error, UnicodeDecodeError):
                place, run = None, [record]
                continue
        offset, timestamp = unpack(key)
        run.append(new(Record, (offset, timestamp, key[end:] if keyed else None, record.value, record.headers)))
    if run:
        yield place, run
