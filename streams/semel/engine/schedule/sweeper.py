"""Run expiry in the background, within as small a share of the worker's time as keeps up with `remember`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from semel.engine.clock import Clock
from semel.engine.commit.transaction import Transaction
from semel.engine.control.lease import Purge
from semel.ledger import expiry
from semel.ledger.ledger import Ledger

#: Events come first while a backlog waits. But the share doubles with each eighth of `remember` that keys are overdue.
_SHARE, _SHARE_IN_A_BACKLOG, _LARGEST_SHARE = 0.12, 0.04, 1.0
_PAUSE, _LONGEST_TURN = 0.02, 0.1
_TOMBSTONES_A_COMMIT = 50_000


class Watermark:
    """The last instant of the loop's time whose source records have all reached their ledgers."""

    def __init__(self) -> None:
        self._tick = asyncio.Event()
        self._instant = 0.0
        #: A pipeline's partitions sweep one at a time.
        self.sweeping = asyncio.Lock()

    def advance(self, instant: float) -> None:
        self._instant = instant
        self._tick.set()
        self._tick = asyncio.Event()

    async def past(self, instant: float) -> None:
        while self._instant <= instant:
            await self._tick.wait()

    @property
    def instant(self) -> float:
        return self._instant


class Sweeper:
    def __init__(
        self, remember: float | None, ledger: Ledger, transaction: Transaction, clock: Clock, behind: Callable[[], bool]
    ) -> None:
        self._remember = remember
        self._ledger = ledger
        self._transaction = transaction
        self._clock = clock
        self._behind = behind

    async def run(
        self, watermark: Watermark, purges: Sequence[Purge], check_clock: Callable[[], Awaitable[None]]
    ) -> None:
        """As records are judged, forget old keys, and end a `resume --discard-older` whose backlog has been read."""
        remember, progress, clock, instant = self._remember, self._ledger.progress, self._clock, watermark.instant
        while True:
            await watermark.past(instant)
            judged = clock.earliest(instant := watermark.instant)
            for _, offset, command in purges:
                if command.at <= judged and str(offset) not in progress.purges:
                    progress.purges[str(offset)] = clock.now()
                    self._transaction.wanted.set()
            if remember is not None and int(judged - remember) > progress.oldest:
                async with watermark.sweeping:
                    if clock.compared < (instant := watermark.instant):
                        await check_clock()
                    await self._sweep(int(clock.earliest(instant) - remember), remember)

    async def _sweep(self, before: int, remember: float) -> None:
        time, ledger, transaction = asyncio.get_running_loop().time, self._ledger, self._transaction
        staged, until, seals = 0, time(), ledger.seals
        due_since = time() - (before - ledger.progress.oldest)
        for count in expiry.sweep(ledger, before, self._clock.now()):
            if count:
                staged += count
                transaction.wanted.set()
            if time() < until and staged < _TOMBSTONES_A_COMMIT:
                continue
            paused = time()
            await asyncio.sleep(_PAUSE)
            # It does not await the commit, which would then store every event that is under way.
            while ledger.seals == seals and staged >= _TOMBSTONES_A_COMMIT:
                transaction.pressing.set()
                await asyncio.sleep(_PAUSE)
            if ledger.seals != seals:
                staged, seals = 0, ledger.seals
            overdue = min(8 * (time() - due_since) / remember - 1, 8)
            share = (_SHARE_IN_A_BACKLOG if self._behind() else _SHARE) * 2 ** max(overdue, 0)
            # A busy loop comes round seldom. Turns grow with the wait, or expiry would stand still under load.
            until = time() + min(min(share, _LARGEST_SHARE) * (time() - paused), _LONGEST_TURN)
        transaction.wanted.set()
