"""What the partitions of a dry run find, together."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from semel.engine.offline.unknowns import Unknowns

#: Why an event gets to a step. It is `new` to the ledger; or it had failed and is `resumed`; or it waited `behind` one
#: that is; or it is new, and `unread` so far. Any `other` would get there in any case.
Cause = Literal["new", "resumed", "behind", "unread", "other"]


@dataclass
class Calls:
    """One step's."""

    events: Counter[Cause] = field(default_factory=Counter)
    until: float = 0  # when the last of their waits for `delay` or `debounce` ends, if that is still to come
    paused: bool = False


@dataclass
class Findings:
    at: float  # the real time of day
    unknowns: Unknowns
    calls: dict[str, Calls]
    #: The audit records that would be written, by outcome, and under `run` how many events were new.
    outcomes: Counter[str] = field(default_factory=Counter)
    #: How many events would be left behind a stuck one, by its status.
    blocked: Counter[str] = field(default_factory=Counter)
