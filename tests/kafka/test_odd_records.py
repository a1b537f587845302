"""Records that Kafka allows and producers seldom write."""

import pytest
from aiokafka.record._crc32c import crc as crc32c
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from aiokafka.record.legacy_records import _LegacyRecordBatchBuilderPy

from semel.engine.decode import router
from semel.kafka.records import Producer, decode, encode
from semel.log import TopicPartition


def untimed(magic):
    if magic == 2:
        builder = _DefaultRecordBatchBuilderPy(2, 0, 0, -1, -1, -1, 1000)
        builder.append(0, -1, None, b"{}", [])
    else:
        builder = _LegacyRecordBatchBuilderPy(magic, 0, 1000)
        builder.append(0, -1, None, b"{}")
    return bytes(builder.build())


@pytest.mark.parametrize("magic", [0, 1, 2])
def test_a_record_with_no_timestamp_can_be_routed(magic):
    records = next(decode(untimed(magic), [], 0)).records
    assert router.wrap(TopicPartition("orders", 0), records)
    assert records[0].timestamp == -1


@pytest.mark.parametrize("start", [0, 300, 650])
def test_an_unreadable_header_deep_in_a_batch_neither_repeats_nor_drops_a_record(start):
    records = [(None, b"{}", [("a??", b"v")] if offset == 600 else []) for offset in range(700)]
    [(batch, _)] = encode(records, 100_000, Producer(), 0)
    batch = batch.replace(b"a??", b"a\xff\xfe")
    pieces = list(decode(batch[:17] + crc32c(batch[21:]).to_bytes(4) + batch[21:], [], start))
    assert [record.offset for piece in pieces for record in piece.records] == list(range(start, 700))
    assert all(piece.position == piece.records[-1].offset + 1 for piece in pieces if piece.records)
