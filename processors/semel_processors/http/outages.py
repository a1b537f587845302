"""Tell a receiver that is down behind a proxy from one that a single event makes fail.

Both give 502, 503 or 504. The first should cost no attempts; the second must not pause a step for ever.
"""

from time import monotonic

from semel import Event

_PATIENCE = 900.0
_MOST = 10_000


class Outages:
    def __init__(self) -> None:
        self._successes = 0
        self._suspects: dict[tuple[str, ...], tuple[float, int]] = {}

    def succeeded(self, event: Event) -> None:
        self._successes += 1
        self._suspects.pop(event.key, None)

    def explain(self, event: Event) -> bool:
        """True until another call has worked since this event first failed, or a long time has passed."""
        since, successes = self._suspects.setdefault(event.key, (monotonic(), self._successes))
        if len(self._suspects) > _MOST:
            del self._suspects[next(iter(self._suspects))]
        return successes == self._successes and monotonic() - since < _PATIENCE
