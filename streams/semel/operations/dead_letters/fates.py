"""What a redrive does with each letter, and the sum of that."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from semel.core.audit import printable
from semel.operations.dead_letters.causes import Cause, Causes
from semel.operations.dead_letters.letter import Letter, Position
from semel.operations.repair.order import Calls

#: Those that are sent to run, those that just leave the list, and those that stay in it.
RUNNING, LEAVING = ("run", "resumed"), ("duplicate", "skipped", "dismissed")
#: An earlier redrive or dismissal has it, and no worker has come to it yet.
QUEUED = "queued"
STAYING = ("invalid", "conflict", "too_old", "passed_over")


class Fate(NamedTuple):
    letter: Letter
    position: Position  # the letter's, or that of one of its items if it can be split now
    verdict: str
    why: str | None = None  # it stays in the list, or with a verdict that runs, why it may overwrite newer data
    later: int = 0  # how many later events of its lane are written again


OnFate = Callable[[Fate], object]


@dataclass(frozen=True)
class Plan:
    """What a redrive or a dismissal does, as of `at`. A cause here has a verdict as its `outcome`."""

    pipeline: str
    at: float
    verdicts: dict[str, int]
    staying: list[Cause]
    overwriting: list[Cause]  # those that are sent though they may overwrite newer data
    later: int  # how many later events are written again
    calls: list[Calls]
    remarks: list[str]
    id: str | None = None  # of the repair, once it has started


class Tally:
    def __init__(self, on_fate: OnFate | None) -> None:
        self._on_fate = on_fate
        self._staying, self._overwriting = Causes(), Causes()
        self.verdicts: Counter[str] = Counter()

    def add(self, fate: Fate) -> None:
        self.verdicts[fate.verdict] += 1
        if fate.why is not None:
            fate = fate._replace(why=(why := printable(fate.why)))
            told = fate.letter._replace(position=fate.position, outcome=fate.verdict, step=None, reason=why)
            (self._overwriting if fate.verdict in RUNNING else self._staying).add(told)
        if self._on_fate is not None:
            self._on_fate(fate)

    def plan(self, pipeline: str, at: float, later: int, calls: list[Calls], remarks: list[str]) -> Plan:
        verdicts = {each: self.verdicts[each] for each in (*RUNNING, *LEAVING, QUEUED, *STAYING) if self.verdicts[each]}
        causes = self._staying.commonest_first(), self._overwriting.commonest_first()
        return Plan(pipeline, at, verdicts, *causes, later, calls, remarks)
