"""Carry each event to the ledger partition of its lane: in order, and at least once."""

import struct
from collections.abc import Iterator, Sequence

from semel.log import Outgoing, Record, TopicPartition

# A lane record has the source record's value and headers. Its key is this, the topic's name, and the source key.
_ENVELOPE = struct.Struct(">qqi?B")  # offset, timestamp, partition, whether there is a key, the name's length
_POSITION = struct.Struct(">qq")


def wrap(source: TopicPartition, records: Sequence[Record]) -> list[Outgoing]:
    name, pack = source.topic.encode(), _POSITION.pack
    bare, keyed = (_ENVELOPE.pack(0, 0, source.partition, flag, len(name))[16:] + name for flag in (False, True))
    return [
        (pack(each.offset, each.timestamp) + (bare if each.key is None else keyed + each.key), each.value, each.headers)
        for each in records
    ]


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
                _, _, partition, keyed, length = _ENVELOPE.unpack_from(key)
                end = _ENVELOPE.size + length
                place, mark = TopicPartition(key[_ENVELOPE.size : end].decode("ascii"), partition), key[16:end]
            except (struct.error, UnicodeDecodeError):
                place, run = None, [record]
                continue
        offset, timestamp = unpack(key)
        run.append(new(Record, (offset, timestamp, key[end:] if keyed else None, record.value, record.headers)))
    if run:
        yield place, run
