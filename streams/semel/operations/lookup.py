"""Find the audit records of a key or a lane."""

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass
from operator import itemgetter
from typing import Literal, Protocol

import orjson

from semel.core.settings import Settings
from semel.log import Log
from semel.operations.audit import AuditRecord, keyed_lanes, parse_record
from semel.operations.ledgers import places_of, read_all
from semel.operations.selection import Key
from semel.pipeline.pipeline import Pipeline


@dataclass(frozen=True)
class Trail:
    records: list[AuditRecord]  # the latest ones, oldest first
    omitted: int  # how many earlier ones there are
    #: How far back the search went, in seconds since the epoch. None if the audit has no record.
    since: float | None = None
    #: How many of the audit's offsets an index has yet to take in, and so were not searched.
    behind: int = 0


class Lookup(Protocol):
    async def trail(self, pipeline: str, of: Literal["key", "lane"], name: Key, *, most: int = 1000) -> Trail:
        """`name` is as the event has it, whether or not the audit hashes it."""


@asynccontextmanager
async def opened(
    log: Log,
    settings: Settings,
    pipelines: Iterable[Pipeline],
    *,
    follow: Callable[[], AbstractContextManager[Log]] | None = None,
) -> AsyncIterator[Lookup]:
    """`follow` gives a log to a thread that keeps up with the audit meanwhile."""
    yield Scan(log, settings, pipelines)


class Scan:
    """Reads the whole audit topic."""

    def __init__(self, log: Log, settings: Settings, pipelines: Iterable[Pipeline] = ()) -> None:
        self._keyed = keyed_lanes(pipelines)
        self._log = log
        self._settings = settings

    async def trail(self, pipeline: str, of: Literal["key", "lane"], name: Key, *, most: int = 1000) -> Trail:
        of = "key" if pipeline in self._keyed else of
        needle, count = b'"%b":%b' % (of.encode(), orjson.dumps(self._settings.audited(name))), 0
        records: list[AuditRecord] = []
        for place in await places_of(self._log, self._settings.audit_topic):
            latest: deque[AuditRecord] = deque(maxlen=most)
            async for batch in read_all(self._log, place):
                for record in (parse_record(each.value) for each in batch if each.value and needle in each.value):
                    if record and record.get("pipeline") == pipeline:
                        latest.append(record)
                        count += 1
            records = sorted([*records, *latest], key=itemgetter("at"))[-most:]
        return Trail(records, count - len(records))
