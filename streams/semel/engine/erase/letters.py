"""Take erased letters out of the dead-letter topic. Kafka deletes only from the start, so the others are moved."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import suppress

import msgspec

from semel.core import audit, keys
from semel.core.errors import Invalid
from semel.core.json import loads
from semel.core.settings import Settings
from semel.engine.commit.dead_letters import open_letter
from semel.ledger.erasures import Erased, Erasure, digest_with_headers, each_digest
from semel.log import EARLIEST, WRITTEN, Cursor, Log, LogError, Record, TopicPartition, read_until


class Sieve:
    """Tells letters apart by their bytes and audit records, so that it needs no pipeline's format or functions."""

    def __init__(
        self, settings: Settings, erasures: Iterable[tuple[str, Erasure]], versions: Mapping[str, int]
    ) -> None:
        self._erased: dict[str, Erased] = {}
        for pipeline, erasure in erasures:
            if settings.hash_keys is not None:
                hashed = (keys.digest((settings.hashed(digest),)) for digest in each_digest(erasure.keys))
                erasure = msgspec.structs.replace(erasure, keys=erasure.keys + b"".join(hashed))
            if pipeline not in self._erased:
                self._erased[pipeline] = Erased(versions.get(pipeline, erasure.key_version))
            self._erased[pipeline].add(b"", erasure)

    def is_erased(self, letter: Record) -> bool:
        match _audited(letter):
            case {"pipeline": str(pipeline), "key": list(key)}, record if pipeline in self._erased:
                return self._erased[pipeline].covers(tuple(map(str, key)), (), record)
        return False


async def rewrite(
    log: Log, place: TopicPartition, end: int, sieve: Sieve, expired: float, leads: Callable[[], bool]
) -> None:
    """Move what stays of the letters before `end`, by which their segments have closed. Expired ones are dropped.

    If it is cut short nothing is lost. A next try with this `end` moves the rest, and a later one drops second copies.
    """
    [first], [last] = [(await log.offsets([place], at)).values() for at in (EARLIEST, WRITTEN)]
    cursor, wanted = log.cursor(place, first), False
    async for letters in _before(cursor, end):
        # A letter of an aborted transaction is in the broker's files, though nothing can read whose it is.
        if wanted := cursor.passed_aborted or any(map(sieve.is_erased, letters)):
            break
    if not wanted:
        return
    moved, oldest = set[bytes](), audit.timestamp(max(expired, 0))
    async for letters in _before(log.cursor(place, end), last):
        moved.update(map(digest_with_headers, letters))
    async for letters in _before(log.cursor(place, first), end):
        staying = []
        for letter in letters:
            name = digest_with_headers(letter)
            if name not in moved and not sieve.is_erased(letter) and str(_audited(letter)[0].get("at", "~")) >= oldest:
                staying.append((letter.key, letter.value, letter.headers))
                moved.add(name)
        if not leads():
            raise LogError("another worker has taken the dead letters over")
        if staying:
            await log.append({place: staying})
    await log.purge({place: end})


async def _before(cursor: Cursor, end: int) -> AsyncIterator[list[Record]]:
    async for records in read_until(cursor, end):
        yield [record for record in records if record.offset < end]


def _audited(letter: Record) -> tuple[dict[str, object], Record]:
    """Its audit record and its source record. What is no letter has an empty one, and itself."""
    if opened := open_letter(letter):
        with suppress(Invalid):
            if isinstance(record := loads(opened.audit), dict):
                sent = opened.timestamp or letter.timestamp
                return record, Record(letter.offset, sent, letter.key, letter.value, opened.headers)
    return {}, letter
