"""Find the lanes whose parked events are due. The ledger has a timer for each gap, in the order of their times."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from semel.engine.commit.transaction import Transaction
from semel.engine.event import Name
from semel.engine.schedule.delays import Delays
from semel.ledger.formats import NEVER, Parked
from semel.ledger.ledger import Ledger
from semel.log import CHUNK
from semel.waiting import set_within

#: Timers that are close together fire together. A long wait is cut into pieces, as the time of day may be set.
_SHORTEST, _LONGEST = 0.05, 10.0


class Timers:
    def __init__(self, ledger: Ledger, transaction: Transaction, delays: Delays) -> None:
        self._ledger = ledger
        self._transaction = transaction
        self._delays = delays
        self._changed = asyncio.Event()
        #: For each step that waits, the first committed timer that has not fired: a time and a lane's digest.
        self._next = dict.fromkeys(delays.tags, (0, b""))
        self._staged: dict[int, int] = {}

    @property
    def next_due(self) -> float | None:
        """As a time of day."""
        return min((until / 1000 for until, _ in self._next.values() if until < NEVER), default=None)

    @property
    def overdue(self) -> bool:
        """Whether a timer's time has come. One for a debounce then waits until the source has been read that far."""
        now = self._delays.now()
        return any(until <= now for until, _ in self._next.values())

    def read_through(self, time: float) -> None:
        self._delays.read_through = int(time * 1000)
        self._changed.set()

    def add(self, gaps: Iterable[Parked]) -> None:
        """Their timers are staged or stored. Those that are due already are for the caller to fire."""
        for _, tag, until in gaps:
            index = self._delays.indexes[tag]
            if self._delays.clock(index) < until < self._staged.get(index, NEVER):
                self._staged[index] = until

    def seal(self) -> None:
        if self._staged:
            self._transaction.on_commit(partial(self._committed, self._staged))
            self._staged = {}

    async def run(self, fire: Callable[[list[Name]], Awaitable[None]]) -> None:
        delays = self._delays
        while self._next:
            self._changed.clear()
            due = [index for index, (until, _) in self._next.items() if until <= delays.clock(index)]
            busy = False
            for index in due:
                names, self._next[index] = self._ledger.timers(
                    delays.tags[index], self._next[index], delays.clock(index), CHUNK
                )
                busy |= len(names) == CHUNK
                await fire(names)
            if not busy:
                wait = min(until - delays.clock(index) for index, (until, _) in self._next.items()) / 1000
                await set_within(self._changed, min(max(wait, _SHORTEST), _LONGEST))

    def _committed(self, earliest: dict[int, int]) -> None:
        for index, until in earliest.items():
            self._next[index] = min(self._next[index], (until, b""))
        self._changed.set()
