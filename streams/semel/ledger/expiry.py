"""Stamp keys with their last sighting, and forget them once `remember` has passed."""

import math
from collections.abc import Iterator

from semel.ledger.changes import Changelogs
from semel.ledger.formats import LANE, OPEN, RESERVED, SEEN, STAMP_SIZE, STATE, past, stamp

_SLICE = 2048
_STEP_FOREVER = 4 * 86400  # keys are stamped all the same, so that `remember` can be lowered later


def step(remember: float | None) -> int:
    """Sightings are rounded up to this many seconds, so that most duplicates write nothing."""
    return _STEP_FOREVER if remember is None else max(1, int(remember / 8))


def sighting(time: float, step: int) -> int:
    return math.ceil(time / step) * step


def sweep(ledger: Changelogs, before: int, now: float) -> Iterator[int]:
    """Stage a tombstone for each key stamped earlier than `before`. Yields each slice's count, for pacing."""
    progress, limit, oldest = ledger.progress, stamp(before), stamp(max(int(now), before))
    progress.unjudged = {}  # expiry waits for the watermark, so all that a repartition carried over has been judged
    start, stop = SEEN, past(STATE)
    while pairs := ledger.store.scan(start, stop, _SLICE):
        start = pairs[-1][0] + b"\0"
        early = [pair for pair in pairs if pair[1] < oldest]  # soon hardly more than what is due
        oldest = min((value for _, value in early if value >= limit), default=oldest)
        due = ledger.unchanged([key for key, value in early if value < limit])
        if due and due[-1] >= STATE:
            due = [key for key in due if key < STATE or not _is_needed(ledger, key)]
        if due:
            ledger.seen.update(dict.fromkeys(due))
            newest = max(value for _, value in early if value < limit)
            progress.horizon = max(progress.horizon, int.from_bytes(newest[:STAMP_SIZE]))
        yield len(due)
    progress.oldest = int.from_bytes(oldest[:STAMP_SIZE])


def _is_needed(ledger: Changelogs, key: bytes) -> bool:
    """However old: the state of a lane that has open events, and the reservation of an open key."""
    digest, purpose = key[1:17], key[17:]
    if purpose == RESERVED:
        return (ledger.get(SEEN + digest) or b"").startswith(OPEN)
    return ledger.get(LANE + digest) is not None
