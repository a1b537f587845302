"""The local copy on RocksDB: one database for each partition, all sharing one memory budget."""

import asyncio
import errno
import fcntl
import functools
import os
import resource
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import rocksdict

from semel.core.errors import SemelError
from semel.core.settings import MIB
from semel.ledger.formats import SEEN, past
from semel.ledger.store import Change, Damaged, InUse, Unwritable

_FILES = 65_536
_CACHE = 96 * MIB
_WRITE_BUFFERS = 96 * MIB
_BLOBS_TO_MOVE = "blob_garbage_collection_age_cutoff"
#: The failures that say nothing against the data, and that a wipe would not cure.
_FIXES = {
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT, errno.EFBIG], "Make room, or give data_dir a larger disk"),
    **dict.fromkeys([errno.EACCES, errno.EROFS], "Let the worker write to data_dir"),
    errno.EMFILE: "Raise the limit on open files",
}

_open_now: set[Path] = set()


class RocksStore:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        try:
            directory.parent.mkdir(parents=True, exist_ok=True)
            # A lock of our own, because RocksDB's would go with the directory when it is wiped.
            self._lock = directory.with_suffix(".lock").open("w")
        except OSError as error:
            raise SemelError(f"{error.filename} cannot be written: {error.strerror}. Check data_dir.") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise InUse(f"{directory} is in use by another process. Stop that one.") from None
        # The changelog is the write-ahead log. With one column family, whole batches are flushed in order.
        self._writing = rocksdict.WriteOptions()
        self._writing.disable_wal = True  # type: ignore[method-assign, assignment]
        self._db: Any = None
        self._scrubbing = threading.Lock()
        try:
            self._open()
        except Damaged:
            self.wipe()

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        try:
            # For one key, setting up a MultiGet costs more than half as much again as the look-up.
            values: list[bytes | None] = [self._db.get(keys[0])] if len(keys) == 1 else self._db.get(keys)
        except Exception as error:
            raise self._meaning(error) from None
        return values

    def scan(self, start: bytes, stop: bytes, limit: int) -> list[tuple[bytes, bytes]]:
        with self._errors():
            reading: Any = rocksdict.ReadOptions()
            reading.fill_cache(False)
            reading.set_iterate_upper_bound(stop)
            pairs = list(islice(self._db.items(from_key=start, read_opt=reading), limit))
            if len(pairs) < limit:
                # `items` ends at a damaged block as it does at the end. Only a bare iterator tells which.
                cursor = self._db.iter(reading)
                cursor.seek(pairs[-1][0] + b"\0" if pairs else start)
                try:
                    cursor.status()
                finally:
                    del cursor  # a traceback would keep it, and with it the database, open
        return pairs if pairs and pairs[-1][0] < stop else [pair for pair in pairs if pair[0] < stop]

    def write(self, changes: Iterable[Change]) -> None:
        batch = rocksdict.WriteBatch(raw_mode=True)
        for key, value in changes:
            if value is None:
                del batch[key]
            else:
                batch[key] = value
        with self._errors():
            self._db.write(batch, self._writing)

    async def scrub(self) -> None:
        await asyncio.to_thread(self._scrub, self._db)

    def wipe(self) -> None:
        self._close_database()
        shutil.rmtree(self._directory, ignore_errors=True)
        self._open()

    def close(self) -> None:
        self._close_database()
        self._lock.close()

    def _scrub(self, db: Any) -> None:
        compacting: Any = rocksdict.CompactOptions()
        # Otherwise a file may just be moved to the last level, with what is deleted still in it.
        compacting.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force())
        with self._scrubbing, self._errors():
            # A blob file goes only once no value in it is in use, so all of those have to be moved.
            db.set_options({_BLOBS_TO_MOVE: "1.0"})
            db.flush()
            db.compact_range(None, SEEN, compacting)  # the keys are most of a ledger, and hold no content
            db.compact_range(past(SEEN), None, compacting)
            db.set_options({_BLOBS_TO_MOVE: "0.25"})

    def _open(self) -> None:
        _open_now.add(self._directory)
        options = _options(len(_open_now))
        with self._errors():
            # Without `column_families`, the stored options win and the shared cache is dropped silently.
            self._db = rocksdict.Rdict(str(self._directory), options, column_families={"default": options})

    def _close_database(self) -> None:
        _open_now.discard(self._directory)
        if self._db is not None:
            if self._scrubbing.locked():
                self._db.cancel_all_background(False)
            with self._scrubbing, suppress(Exception):  # a failed flush only means more to restore
                self._db.close()
            self._db = None

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # rocksdict raises nothing more specific
            raise self._meaning(error) from None

    def _meaning(self, error: Exception) -> SemelError:
        for number, fix in _FIXES.items():
            if (cause := os.strerror(number)) in str(error):
                return Unwritable(f"RocksDB cannot use {self._directory}: {cause}. {fix}.")
        return Damaged(f"{self._directory} is damaged: {error}")


@functools.cache
def _shared() -> tuple[rocksdict.Cache, rocksdict.WriteBufferManager]:
    # A database takes about nine descriptors, and the usual soft limit of 1,024 is meant for `select`.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard if hard > 0 else _FILES, _FILES)), hard))
    return rocksdict.Cache(_CACHE), rocksdict.WriteBufferManager(_WRITE_BUFFERS, False)


def _options(databases: int) -> rocksdict.Options:
    cache, write_buffers = _shared()
    table = rocksdict.BlockBasedOptions()
    table.set_block_cache(cache)
    table.set_bloom_filter(14, False)  # most keys are new, and each false positive reads a block
    # Filters and indexes live in the cache, in pieces, so that memory does not grow with the ledger.
    table.set_cache_index_and_filter_blocks(True)
    table.set_index_type(rocksdict.BlockBasedIndexType.two_level_index_search())
    table.set_partition_filters(True)
    table.set_metadata_block_size(64 << 10)  # a look-up of many keys fetches each piece once
    table.set_pin_top_level_index_and_filter(True)
    table.set_pin_l0_filter_and_index_blocks_in_cache(True)

    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(table)
    options.set_write_buffer_manager(write_buffers)
    options.set_write_buffer_size(16 * MIB)
    options.set_level_zero_file_num_compaction_trigger(2)  # a new key is looked for in each of these files
    options.set_arena_block_size(64 << 10)
    # A write buffer's filter is allotted whole. Hundreds of full ones would use up the budget, and force tiny flushes.
    options.set_memtable_prefix_bloom_ratio(0.02 * min(1, 8 / databases))
    options.set_memtable_whole_key_filtering(True)
    options.set_compression_type(rocksdict.DBCompressionType.none())  # the keys are hashes
    # A large entry is read once or twice. In a blob file it stays out of the cache, and compaction does not copy it.
    options.set_enable_blob_files(True)
    options.set_min_blob_size(64 << 10)
    options.set_enable_blob_gc(True)
    options.set_max_open_files(256)
    options.set_max_file_opening_threads(1)
    options.set_keep_log_file_num(2)
    options.set_stats_dump_period_sec(0)
    return options
