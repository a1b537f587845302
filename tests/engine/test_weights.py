"""What is read at once is bounded, however the bytes are spread over values and headers."""

from aiokafka.record.default_records import DefaultRecordBatchBuilder

from semel.kafka.reading import KafkaCursor
from semel.kafka.records import decode
from semel.log import TopicPartition
from semel.testing.log import _Writer
from tests.engine.rig import receiver, simulate, step

MIB = 1 << 20


async def test_a_compressed_fetch_of_large_headers_is_decoded_a_little_at_a_time():
    builder = DefaultRecordBatchBuilder(2, 1, 0, -1, -1, -1, MIB)
    builder.append(0, 1, None, b"{}", [("trace", b"x" * 200_000)])
    batch = bytes(builder.build())
    data = b"".join(offset.to_bytes(8) + batch[8:] for offset in range(200))
    cursor = KafkaCursor(None, TopicPartition("orders", 0), 0, MIB)
    cursor._undecoded = decode(data, [], 0)
    assert sum(len(record.headers[0][1]) for record in await cursor.read()) < 4 * MIB, len(data)


def test_a_few_small_lists_do_not_make_one_huge_transaction(monkeypatch):
    sizes, commit = [], _Writer.commit

    async def measured(self, records, group, offsets):
        records = {place: list(each) for place, each in records.items()}
        sizes.append(sum(len(v or b"") + sum(len(h) for _, h in hs) for rs in records.values() for _, v, hs in rs))
        return await commit(self, records, group, offsets)

    monkeypatch.setattr(_Writer, "commit", measured)
    with simulate(step("save", receiver()), split="@") as sim:
        sim.send([1] * 200, times=20, headers={"trace": "x" * 40_000})
        sim.run()
    assert max(sizes) < 64 * MIB
