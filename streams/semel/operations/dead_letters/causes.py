"""Count dead letters by cause."""

from collections import defaultdict
from dataclasses import dataclass, replace

from semel.core import causes
from semel.operations.dead_letters.letter import Letter, Position


@dataclass
class Cause:
    """Times are in seconds since the epoch."""

    pipeline: str
    outcome: str
    step: str | None
    reason: str  # with `*` where its letters differ
    count: int
    first: float
    last: float
    example: Position

    def take_in(self, other: "Cause") -> None:
        self.count += other.count
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)


class Causes:
    """Its memory does not grow with the number of letters."""

    def __init__(self) -> None:
        self._kinds = defaultdict[object, causes.Causes[Cause]](lambda: causes.Causes(Cause.take_in))

    def add(self, letter: Letter) -> None:
        kind = letter.pipeline, letter.outcome, letter.step
        self._kinds[kind].add(letter.reason, Cause(*kind, "", 1, letter.first, letter.last, letter.position))

    def commonest_first(self) -> list[Cause]:
        found = (replace(cause, reason=reason) for some in self._kinds.values() for reason, cause in some)
        return sorted(found, key=lambda cause: (-cause.count, cause.first))
