"""The local copy on real RocksDB."""

import hashlib
import re
import sys
from contextlib import ExitStack, closing

import pytest

from semel.core.errors import SemelError
from semel.ledger import rocks
from semel.ledger.rocks import RocksStore
from semel.ledger.store import Damaged, InUse
from tests.ledger.damage import damage_block
from tests.support.waiting import until

KEYS = sorted(b"s" + hashlib.sha256(b"%d" % number).digest()[:16] for number in range(5000))


@pytest.fixture
def open_store(tmp_path):
    opened = []

    def open_store():
        opened.append(RocksStore(tmp_path / "0"))
        return opened[-1]

    yield open_store
    for store in opened:
        store.close()


@pytest.fixture
def filled(open_store, tmp_path):
    store = open_store()
    store.write((key, key[::-1]) for key in KEYS)
    store.close()
    return tmp_path / "0"


def scan_all(store, limit):
    keys, start = [], b"s"
    while pairs := store.scan(start, b"t", limit):
        keys += [key for key, _ in pairs]
        start = keys[-1] + b"\0"
    return keys


def test_values_come_back_as_bytes_after_a_reopen(open_store):
    store = open_store()
    store.write([(b"a", b"\x80\x04K\x01."), (b"b", b""), (b"c", b"gone"), (b"c", None)])  # The first is a pickle.
    store.close()
    assert open_store().get_many([b"a", b"b", b"c", b"a"]) == [b"\x80\x04K\x01.", b"", None, b"\x80\x04K\x01."]


def test_a_scan_keeps_to_its_range_and_limit(filled, open_store):
    store = open_store()
    store.write([(b"r", b""), (b"t", b""), (KEYS[0], None)])
    assert scan_all(store, 999) == KEYS[1:]
    assert store.scan(KEYS[1], KEYS[3], 10) == store.scan(b"s", b"t", 2) == [(key, key[::-1]) for key in KEYS[1:3]]


@pytest.mark.parametrize(
    "read",
    [lambda store: store.get_many(KEYS), lambda store: scan_all(store, 1), lambda store: scan_all(store, 10_000)],
    ids=["get", "short scans", "long scan"],
)
def test_a_damaged_block_is_never_read_as_absent_keys(filled, open_store, read):
    damage_block(filled, KEYS[2000])
    store = open_store()
    with pytest.raises(Damaged) as caught:
        read(store)
    store.wipe()  # While the traceback is alive, as it is in an `except` block.
    assert "Corruption" in str(caught.value)
    store.write([(b"s1", b"new")])
    assert scan_all(store, 10) == [b"s1"]


@pytest.mark.parametrize("pattern", ["*.sst", "CURRENT", "MANIFEST-*"])
def test_a_copy_that_misses_a_file_opens_empty(filled, open_store, pattern):
    store = open_store()
    store.write([(b"~", b"a later checkpoint, in a second table")])
    store.close()
    min(filled.glob(pattern)).unlink()
    assert open_store().scan(b"", b"\xff", 10) == []


@pytest.mark.parametrize("pattern", ["*.sst", "CURRENT", "MANIFEST-*", "OPTIONS-*", "*.json"])
def test_a_copy_with_a_file_cut_short_is_whole_or_empty(filled, open_store, pattern):
    path = max(filled.glob(pattern))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert scan_all(open_store(), 10_000) in ([], KEYS)


def test_a_copy_in_use_is_refused_and_left_alone(filled, open_store):
    store = open_store()
    with pytest.raises(InUse, match="in use by another process"):
        open_store()
    assert scan_all(store, 10_000) == KEYS


def test_a_directory_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "ledgers").touch()
    with pytest.raises(SemelError, match=r"ledgers.*data_dir"):
        RocksStore(tmp_path / "ledgers" / "orders" / "0")


def test_the_shared_cache_survives_a_reopen(filled, open_store):
    cache, _ = rocks._shared()
    store = open_store()
    assert re.search(r"capacity : (\d+)", (filled / "LOG").read_text())[1] == str(rocks._CACHE)
    before = cache.get_usage()
    store.get_many(KEYS)
    assert cache.get_usage() > before + 16 * len(KEYS)


WRITER = """
import itertools, pathlib, sys
from semel.ledger.rocks import RocksStore

store = RocksStore(pathlib.Path(sys.argv[1]))
for number in itertools.count(1):
    changes = [(b"s%09d-%02d" % (number, index), bytes(2000)) for index in range(37)]
    store.write([*changes, (b"~", b"%d" % number)])
"""


def test_sigkill_tears_no_batch_and_frees_the_lock(tmp_path, open_store, workers):
    writer = workers(command=[sys.executable, "-c", WRITER, tmp_path / "0"])
    until(lambda: len(list((tmp_path / "0").glob("*.sst"))) >= 3)
    writer.kill()
    store = open_store()
    [last] = store.get_many([b"~"])
    assert scan_all(store, 1000) == [b"s%09d-%02d" % (n, index) for n in range(1, int(last) + 1) for index in range(37)]


def test_many_empty_write_buffers_leave_most_of_the_budget_for_keys(tmp_path):
    _, write_buffers = rocks._shared()
    before = write_buffers.get_usage()
    with ExitStack() as stack:
        for number in range(64):
            stack.enter_context(closing(RocksStore(tmp_path / str(number))))
        assert write_buffers.get_usage() - before < write_buffers.get_buffer_size() / 8


def test_a_large_value_is_kept_outside_the_tables_and_its_damage_is_noticed(open_store, tmp_path):
    pairs = [(key, key * 10_000) for key in KEYS[:3]]
    with closing(open_store()) as store:
        store.write(pairs)
    with closing(open_store()) as store:
        assert store.scan(b"s", b"t", 10) == pairs
    [blobs] = (tmp_path / "0").glob("*.blob")
    with blobs.open("r+b") as file:
        file.seek(blobs.stat().st_size // 2)
        file.write(b"\xff" * 64)
    store = open_store()
    with pytest.raises(Damaged):
        store.get_many(KEYS[:3])
    with pytest.raises(Damaged):
        store.scan(b"s", b"t", 10)
