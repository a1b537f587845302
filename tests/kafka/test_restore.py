"""Any local disk can be lost, damaged or stale: the changelog decides."""

import logging
import shutil

import pytest

from semel.ledger.changes import Checkpoint
from semel.ledger.rocks import RocksStore
from tests.kafka.compaction import has_empty_control_batch, leave_empty_control_batch
from tests.ledger.damage import damage_block
from tests.support.waiting import until

FIRST = list(range(300))


@pytest.fixture
async def copy(shop, caplog):
    """The local copy that a worker left, after it had shipped `FIRST`."""
    caplog.set_level(logging.INFO, "semel")
    shop.options = {"partitioned": True}
    shop.create()
    shop.send(FIRST)
    await shop.work_off()
    assert shop.shipped() == FIRST
    return shop.directory / "disk" / "ledgers" / shop.name / "orders" / "0"


async def remembers(shop, ids=FIRST):
    shop.send([*ids, 1000])
    await shop.work_off()
    return shop.shipped() == [*ids, 1000]


async def test_a_lost_disk_is_restored_from_a_changelog_that_ends_in_a_marker(shop, copy):
    until(lambda: shop.kafka.read(shop.seen)[-1].offset == shop.kafka.bounds(shop.seen)[1] - 2, what="a last marker")
    shutil.rmtree(shop.directory / "disk")
    assert await remembers(shop)


async def test_a_lost_disk_is_restored_from_a_compacted_changelog(shop, broker, copy):
    written = shop.kafka.read(shop.seen)
    leave_empty_control_batch(broker, shop.kafka, shop.seen, written[0].key, written[0].value)
    assert not {message.offset for message in written} <= {message.offset for message in shop.kafka.read(shop.seen)}
    shutil.rmtree(shop.directory / "disk")
    assert await remembers(shop)
    assert has_empty_control_batch(broker, shop.seen)


async def test_a_damaged_block_is_wiped_and_restored(shop, copy, caplog):
    damage_block(copy, shop.kafka.read(shop.seen)[-1].key)
    assert await remembers(shop)
    assert "is damaged" in caplog.text


async def test_a_missing_file_is_wiped_and_restored(shop, copy):
    max(copy.glob("*.sst"), key=lambda path: path.stat().st_size).unlink()
    assert await remembers(shop)


async def test_a_stale_disk_catches_up_without_a_wipe(shop, copy, caplog):
    shop.send([500])
    await shop.work_off(disk="other")
    assert await remembers(shop, [*FIRST, 500])
    assert "wiped" not in caplog.text


async def test_another_ledgers_disk_hides_no_event(shop, copy, caplog):
    for topic in (shop.seen, shop.open):
        shop.kafka.delete(topic)
    await shop.work_off()
    assert "belongs to another ledger" in caplog.text
    assert shop.shipped() == sorted(FIRST * 2)


@pytest.mark.parametrize("fault", ["missed a deletion", "ahead of its changelog"])
async def test_a_disk_that_cannot_be_caught_up_is_wiped(shop, copy, caplog, fault):
    store = RocksStore(copy)
    checkpoint = Checkpoint.read(store)
    if fault == "missed a deletion":
        checkpoint.current_at -= int(shop.kafka.settings(shop.seen)["delete.retention.ms"]) / 1000
    else:
        checkpoint.offsets[shop.seen] += 1000
    store.write([(b"s-left-over", b"\xff\xff\xff\xf0"), checkpoint.change()])
    store.close()
    assert await remembers(shop)
    assert fault in caplog.text
    store = RocksStore(copy)
    assert store.get_many([b"s-left-over"]) == [None]
    store.close()
