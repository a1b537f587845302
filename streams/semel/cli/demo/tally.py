"""The demo's counts, and whether they agree."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple


class Line(NamedTuple):
    what: str
    expected: int
    counted: int
    right: bool


@dataclass(frozen=True)
class Tally:
    orders: list[str]
    #: The topic's records, each time that it was read.
    deliveries: int
    #: From the audit topic.
    outcomes: Counter[str]
    #: How often each order took effect, by where that was counted.
    effects: dict[str, Counter[str]]
    replays_after_kill: int
    replays_after_rewind: int

    def lines(self) -> list[Line]:
        orders, dropped = len(self.orders), self.outcomes["duplicate"]
        totals = [
            ("Deliveries", self.deliveries, self.outcomes["completed"] + dropped),
            ("Duplicates dropped", self.deliveries - orders, dropped),
        ]
        once = Counter(self.orders)
        return [
            *(Line(what, expected, counted, expected == counted) for what, expected, counted in totals),
            # Order by order, so that a lost effect cannot hide a doubled one.
            *(Line(what, orders, counts.total(), counts == once) for what, counts in self.effects.items()),
            Line("HTTP: requests after the rewind", 0, self.replays_after_rewind, not self.replays_after_rewind),
        ]
