"""Tell whether the audit still says what became of all of a window's records."""

from itertools import chain

from semel.core.audit import timestamp
from semel.core.event import Source
from semel.core.settings import Settings
from semel.log import EARLIEST, LATEST, Log, TopicPartition, read_until
from semel.operations.ledgers import places_of
from semel.operations.repair.ledger import LedgerFacts
from semel.operations.repair.trail import Trail, Window
from semel.pipeline.pipeline import Pipeline

_GLIMPSE = 16 << 10


async def audit_gap(
    log: Log, settings: Settings, pipeline: Pipeline, ledger: LedgerFacts, trail: Trail, window: Window, now: float
) -> str | None:
    """A quiet audit cannot be told from one that has lost its start, so the source's records have to show it."""
    reach, cut = await audit_reach(log, settings, now)
    if reach <= window.since:
        return None
    places = [place for topic in pipeline.topics for place in await places_of(log, topic)]
    open = {*chain.from_iterable(snapshot.entries.values() for snapshot in ledger.snapshots)}
    span = Window(window.since, min(reach, window.until))
    unaudited = sum([await _unaudited(log, place, ledger, open, trail, span) for place in places])
    if unaudited:
        return f"the audit begins at {timestamp(reach)}, and does not say what became of {unaudited:,} older records"
    sources = [await _first(log, place, now) for place in places]
    if cut and window.since and (older := [time for offset, time in sources if offset and time > window.since]):
        return f"the audit begins at {timestamp(reach)}, and the source at {timestamp(max(older))}"
    return None


async def audit_reach(log: Log, settings: Settings, now: float) -> tuple[float, bool]:
    """The time from which the audit is whole, and whether it has lost its start."""
    firsts = [await _first(log, place, now) for place in await places_of(log, settings.audit_topic)]
    cut = [time for offset, time in firsts if offset]
    return max(cut) if cut else min((time for _, time in firsts), default=now), bool(cut)


async def _first(log: Log, place: TopicPartition, now: float) -> tuple[int, float]:
    """Where a partition starts, and the time of its first record."""
    start, end = [(await log.offsets([place], at))[place] for at in (EARLIEST, LATEST)]
    async for records in read_until(log.cursor(place, start, _GLIMPSE), end):
        if records:
            return start, records[0].timestamp / 1000
    return start, now


async def _unaudited(
    log: Log, place: TopicPartition, ledger: LedgerFacts, open: set[Source], trail: Trail, span: Window
) -> int:
    start, end = [(await log.offsets([place], int(time * 1000)))[place] for time in span]
    start, end = max(start, ledger.barrier.get(str(place), 0)), min(end, ledger.judged[str(place)])
    audited, known, count = (story.offset for story in trail.stories(place)), -1, 0
    async for records in read_until(log.cursor(place, start), end):
        for record in records:
            while known < record.offset:
                known = next(audited, 1 << 63)
            if record.offset < min(known, end) and record.timestamp >= span.since * 1000:
                count += Source(*place, record.offset) not in open
    return count
