"""Run a partition's expiry in the background, within a small share of the worker's time."""

import asyncio
from collections.abc import Awaitable, Callable

from semel.engine.crew import Crew
from semel.engine.schedule.reader import Reader
from semel.engine.scope import Scope
from semel.ledger import expiry

#: Events come first while a backlog waits: a key that is kept for longer costs nothing but disk.
_SHARE, _SHARE_IN_A_BACKLOG = 0.12, 0.04
_PAUSE, _LONGEST_TURN = 0.02, 0.05
_TOMBSTONES_A_COMMIT = 50_000


async def expire(scope: Scope, crew: Crew, reader: Reader, check_clock: Callable[[], Awaitable[None]]) -> None:
    """As records are judged, forget old keys, and end a `resume --discard-older` whose backlog has been read."""
    remember = scope.pipeline.remember
    while True:
        instant, progress = await crew.next_judged(), scope.ledger.progress
        clock = crew.clock.earliest(instant)
        for _, offset, command in crew.permit.purges:
            if command.at <= clock and str(offset) not in progress.purges:
                progress.purges[str(offset)] = scope.now()
                scope.outbox.wanted.set()
        if remember is not None and int(clock - remember) > progress.oldest:
            async with crew.sweeping:
                if crew.clock.compared < instant:
                    await check_clock()
                await _sweep(scope, reader, int(crew.clock.earliest(instant) - remember))


async def _sweep(scope: Scope, reader: Reader, before: int) -> None:
    time, ledger = asyncio.get_running_loop().time, scope.ledger
    staged, until, seals = 0, time(), ledger.seals
    for count in expiry.sweep(ledger, before, scope.now()):
        if count:
            staged += count
            scope.outbox.wanted.set()
        if time() < until and staged < _TOMBSTONES_A_COMMIT:
            continue
        paused = time()
        await asyncio.sleep(_PAUSE)
        # It does not press for the next commit, which would then store every event that is under way.
        while ledger.seals == seals and staged >= _TOMBSTONES_A_COMMIT:
            await asyncio.sleep(_PAUSE)
        if ledger.seals != seals:
            staged, seals = 0, ledger.seals
        # A busy loop comes round seldom. Turns grow with the wait, or expiry would stand still under load.
        share = _SHARE_IN_A_BACKLOG if reader.behind else _SHARE
        until = time() + min(share * (time() - paused), _LONGEST_TURN)
    scope.outbox.wanted.set()
