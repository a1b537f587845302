"""Kafka's record batches, to and from semel's records."""

import struct
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from aiokafka.errors import KafkaError
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder, _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords

from semel.log import CHUNK, LogError, Outgoing, Record

_ABORT = b"\0\0"  # the end of a marker's key
_LENGTH = slice(8, 12)
_HEADER = struct.Struct(">q8xb6xi")  # a batch's first offset, its format, and its last record's place in it


class Producer(NamedTuple):
    id: int = -1
    epoch: int = -1


class Decoded(NamedTuple):
    records: list[Record]
    position: int  # the offset after them
    compressed: bool = False


def decode(data: bytes, aborted: list[tuple[int, int]], position: int) -> Iterator[Decoded]:
    """A fetch's committed records from `position` on, a few at a time. Each batch gives at least one piece.

    `aborted` lists the (producer, first offset) of the aborted transactions in the fetch.
    """
    batches, aborted, aborting = MemoryRecords(data), sorted(aborted, key=lambda pair: -pair[1]), set()
    index = 0
    try:
        while batches.has_next():
            batch, index = batches.next_batch(), index + 1
            if not batch.validate_crc():
                raise LogError(f"the batch at offset {position} is corrupt")
            while aborted and aborted[-1][1] < batch.next_offset:
                aborting.add(aborted.pop()[0])
            if batch.is_control_batch:
                # The log cleaner can leave a marker's batch with no record in it.
                if any(marker.key.endswith(_ABORT) for marker in batch):
                    aborting.discard(batch.producer_id)
            elif not (batch.is_transactional and batch.producer_id in aborting):
                compressed = type(batch) is not DefaultRecordBatch or batch.compression_type != 0
                for records in _slices(batch, data, index):
                    if records[0].offset < position:
                        records = [record for record in records if record.offset >= position]
                    if records:
                        position = records[-1].offset + 1
                        yield Decoded(records, position, compressed)
            position = max(position, batch.next_offset)
            yield Decoded([], position)
    except KafkaError as error:
        raise LogError(f"the batch at offset {position} cannot be read: {error}") from None


def first_batch_end(data: bytes) -> int:
    """The offset after a fetch's first batch, which comes whole however little was asked for. 0 if it has none."""
    if len(data) < _HEADER.size:
        return 0
    base, magic, last = _HEADER.unpack_from(data)
    return int(base + last + 1) if magic == 2 else 0


def marker_time(data: bytes) -> float | None:
    """The time of a fetch's first batch, if that is a transaction's marker. The broker writes those itself."""
    batches = MemoryRecords(data)
    if not (batches.has_next() and (batch := batches.next_batch()).is_control_batch):
        return None
    return next((marker.timestamp / 1000 for marker in batch), None)


def _slices(batch: Any, data: bytes, index: int) -> Iterator[list[Record]]:
    """After a header that aiokafka cannot read, it starts again from the batch's first record."""
    records = chain(batch)  # the batch itself can be iterated only from its start
    if type(batch) is not DefaultRecordBatch:  # Kafka's older formats may have no timestamp
        records = chain(Record(r.offset, r.timestamp or -1, r.key, r.value, r.headers) for r in batch)
    try:
        while some := list(islice(records, CHUNK)):
            yield some
    except UnicodeDecodeError:
        yield _with_odd_headers(data, index)


def encode(records: Iterable[Outgoing], size: int, producer: Producer, sequence: int) -> Iterator[tuple[bytes, int]]:
    """Batches of up to `size` bytes (or of one larger record), each with its number of records."""
    now, transactional = int(time.time() * 1000), producer.id >= 0

    def begin() -> Any:
        return DefaultRecordBatchBuilder(2, 0, transactional, *producer, sequence if transactional else -1, size)

    builder, count = begin(), 0
    append = builder.append
    for key, value, headers in records:
        if type(headers) is not list:
            headers = list(headers)
        if append(count, now, key, value, headers) is None:
            yield bytes(builder.build()), count
            sequence = following(sequence, count)
            builder, count = begin(), 0
            append = builder.append
            append(0, now, key, value, headers)
        count += 1
    if count:
        yield bytes(builder.build()), count


def following(sequence: int, count: int) -> int:
    """Sequence numbers wrap to 0, not to a negative number."""
    return (sequence + count) & 0x7FFFFFFF


class _Lenient(bytearray):
    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        return _Lenient(part) if isinstance(index, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def _with_odd_headers(data: bytes, index: int) -> list[Record]:
    """The records of a fetch's `index`th batch. Kafka takes header names that are not UTF-8; aiokafka does not."""
    start = end = 0
    for _ in range(index):
        start = end
        end += _LENGTH.stop + int.from_bytes(data[start + _LENGTH.start : start + _LENGTH.stop])
    batch = iter(_DefaultRecordBatchPy(data[start:end]))
    batch._buffer = _Lenient(batch._buffer)
    return [Record(each.offset, each.timestamp, each.key, each.value, each.headers) for each in batch]
