"""Apply an erasure to a partition: keep its marks, end its open events, and drop its lanes' state."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from functools import partial
from itertools import chain

from msgspec.structs import replace

from semel.core import keys
from semel.core.commands import PASSED_OVER, Command
from semel.core.errors import Invalid
from semel.engine.commit.transaction import Transaction
from semel.engine.repair.journal import blank_if_erased
from semel.engine.schedule.job import RUNNING
from semel.engine.schedule.lane_store import LaneStore
from semel.engine.schedule.open_events import OpenEvents
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.state import Input
from semel.ledger.erasures import Erasure, each_digest
from semel.ledger.formats import ASIDE, ENTRY, ERASURE, JOURNAL, LANE, STAMP_SIZE, STATE, Entry, LaneMark
from semel.ledger.ledger import Ledger

_GLANCE = 0.05
_AT_ONCE = 16
#: A transaction has to end within its timeout, however long the lane is.
_IN_A_COMMIT = 10_000

Commit = Callable[[], Awaitable[object]]


class Eraser:
    """`obstacle` says what would keep this worker from finishing an erasure, for the operator."""

    def __init__(
        self,
        ledger: Ledger,
        transaction: Transaction,
        scheduler: Scheduler,
        store: LaneStore,
        events: OpenEvents,
        obstacle: Callable[[], Awaitable[str | None]],
    ) -> None:
        self._obstacle = obstacle
        self._ledger = ledger
        self._transaction = transaction
        self._scheduler = scheduler
        self._store = store
        self._events = events

    async def erase(self, command: Command, commit: Commit) -> None:
        """It may be cut short and begun again. Its end is staged, for the caller to commit."""
        answer = partial(self._transaction.note, by=command.by, reason=command.reason, command=command.id)
        try:
            erasure = Erasure.of(command.result)
        except Invalid as error:
            answer(PASSED_OVER, (), None, action="erase", error=str(error))
            return
        # An operator's clock that is days ahead must not make new events look old.
        await self._apply(command, replace(erasure, at=min(erasure.at, int(self._transaction.now() * 1000))), commit)
        answer("erase", (), None, error=await self._obstacle())

    async def _apply(self, command: Command, erasure: Erasure, commit: Commit) -> None:
        ledger, name = self._ledger, ERASURE + keys.digest((command.id,))
        ledger.put(name, erasure.encode())
        ledger.erased.add(name, erasure)
        if lanes := dict.fromkeys(each_digest(erasure.lanes + erasure.homes)):
            with self._scheduler.halting(lanes):
                await self._let_calls_end(lanes)
                await commit()  # a scan sees only what is committed
                await self._end_events(command, lanes, commit)
                await self._drop_state(erasure)
                async for key, _ in self._scan([JOURNAL]):
                    blank_if_erased(ledger, key)
                for data in filter(None, ledger.get_many([LANE + lane for lane in lanes])):
                    self._store.drop_if_empty(LaneMark.decode(data).lane)
            await commit()
        ledger.scrub_for(name)

    async def _let_calls_end(self, lanes: Collection[bytes]) -> None:
        """A call cannot be taken back, and what it leaves behind has to go too."""
        jobs = self._scheduler.lanes.jobs
        while any(job.phase == RUNNING and job.line.digest in lanes for job in jobs.values()):
            await asyncio.sleep(_GLANCE)

    async def _end_events(self, command: Command, lanes: Collection[bytes], commit: Commit) -> None:
        ended = 0
        # In this order, because a stuck event may be set aside meanwhile, and none comes back.
        async for _, data in self._scan(chain((ENTRY + lane for lane in lanes), [ASIDE])):
            stored = Entry.decode(data)
            if not self._ledger.erased.covers(stored.key, stored.lane, stored.record):
                continue
            if (event := self._events.find(stored.id)) is not None and not event.running:
                entry, note = event.entry, self._transaction.note
                note(
                    "erased", (), entry.source, status=entry.status, step=entry.step, by=command.by, command=command.id
                )
                self._events.remove(event, Input.DISCARD)
                if (ended := ended + 1) % _IN_A_COMMIT == 0:
                    await commit()

    async def _drop_state(self, erasure: Erasure) -> None:
        """A step's state is an object. The rest, such as a `once_per` value, is digests that keep effects single."""
        async for key, data in self._scan(STATE + lane for lane in each_digest(erasure.lanes)):
            if data.startswith(b'{"', STAMP_SIZE):
                self._ledger.write_state(key, None)

    async def _scan(self, prefixes: Iterable[bytes]) -> AsyncIterator[tuple[bytes, bytes]]:
        if self._ledger.unwritable is not None:
            raise self._ledger.unwritable  # the local copy is out of date, and the next owner begins again
        for prefix in prefixes:
            start, stop = prefix, prefix + b"\xff" * 64
            while pairs := self._ledger.store.scan(start, stop, _AT_ONCE):
                for pair in pairs:
                    yield pair
                start = pairs[-1][0] + b"\0"
                await asyncio.sleep(0)
