"""Count a pipeline's waiting events by what holds them up."""

from collections import defaultdict
from dataclasses import dataclass, replace

from semel.core.causes import Causes
from semel.operations.selection import Key
from semel.operations.standing.waits import Kind, Wait, Waits

_GRAVITY: tuple[Kind, ...] = "outage", "blocked", "retrying", "verifying", "paused", "delayed"


@dataclass
class Holdup:
    """Times are in seconds since the epoch."""

    kind: Kind
    step: str | None  # None if it is the reading of records that waits
    cause: str | None  # with `*` where the events' errors differ
    since: float | None
    until: float | None  # the soonest next try, or end of a delay
    count: int  # of open events. More may be unread
    oldest: float | None  # when the first of them was sent
    blocker: Key | None = None  # the event that has blocked some of them for longest
    status: str | None = None  # that event's
    others: bool = False  # other events block some of them

    def take_in(self, other: "Holdup") -> None:
        self.others = self.others or other.others or other.blocker != self.blocker
        if (other.since or 0) < (self.since or 0):
            self.since, self.blocker = other.since, other.blocker
        self.until = _least(self.until, other.until)
        self.count_in(other)

    def count_in(self, other: "Holdup") -> None:
        self.count, self.oldest = self.count + other.count, _least(self.oldest, other.oldest)


class Holdups:
    def __init__(self) -> None:
        self._kinds = defaultdict[object, Causes[Holdup]](lambda: Causes(Holdup.take_in))

    def add(self, wait: Wait, sent: float) -> None:
        blocker = wait.behind if wait.kind == "blocked" else None
        one = Holdup(wait.kind, wait.step, None, wait.since, wait.until, 1, sent, blocker, wait.status)
        self._kinds[wait.kind, wait.step, wait.status].add(wait.cause or "", one)

    def settled(self, waits: Waits) -> list[Holdup]:
        """The gravest first. An outage is among them even if no event is open."""
        outages = {
            (each.waiter == "verify", each.name): Holdup(
                "outage", None if each.waiter == "read" else each.name, each.error, each.since, each.next_try, 0, None
            )
            for each in waits.outages
        }
        found = list(outages.values())
        for cause, each in (pair for causes in self._kinds.values() for pair in causes):
            wait = waits.settle(Wait(each.kind, each.step or ""))
            if wait is not None and wait.kind == "outage":
                outages[each.kind == "verifying", wait.step].count_in(each)
            elif wait is not None:
                found.append(replace(each, cause=cause or None))
        return sorted(found, key=lambda each: (_GRAVITY.index(each.kind), each.since or 0))


def _least(*times: float | None) -> float | None:
    return min((each for each in times if each is not None), default=None)
