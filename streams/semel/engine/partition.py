"""One ledger partition on one worker: take it over, again after every failure, or keep it warm as a standby."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field

from semel.core import keys
from semel.core.commands import Command
from semel.core.event import Owner
from semel.engine.commit.committer import announce
from semel.engine.commit.transaction import Transaction
from semel.engine.control.lost_switches import check_control
from semel.engine.control.reporter import Reporter
from semel.engine.crew import Crew
from semel.engine.execute.known_calls import Knowledge, reported, reports
from semel.engine.scope import Scope
from semel.engine.takeover.positions import check_adoption, pin_manifest, settle_positions
from semel.engine.takeover.renames import pin_step_names
from semel.engine.takeover.restore import Restorer
from semel.engine.task import PartitionTask
from semel.layout import Layout
from semel.ledger.formats import BIRTH
from semel.ledger.ledger import Ledger
from semel.ledger.store import Damaged, InUse, Store
from semel.log import Log, LogError, TopicPartition
from semel.log.trouble import Trouble
from semel.waiting import Turns

logger = logging.getLogger("semel")

_STANDBY_INTERVAL = 1.0


@dataclass(frozen=True)
class Host:
    """What a worker runs on."""

    log: Log
    open_store: Callable[[str, int], Store]  # by pipeline and partition
    now: Callable[[], float]
    run: str
    turns: Turns = field(default_factory=Turns)


class Partition:
    def __init__(self, host: Host, crew: Crew, trouble: Trouble, reporter: Reporter, number: int) -> None:
        self._host = host
        self._crew = crew
        self._trouble = trouble
        self._reporter = reporter
        self._owning = False
        self._store: Store | None = None
        self._knowledge: Knowledge = {}
        self._task: asyncio.Task[None] | None = None
        self._drain: asyncio.Future[None] = asyncio.Future()
        self.number = number
        self.tenure: PartitionTask | None = None
        self.restorer: Restorer | None = None

    def own(self, layout: Layout, budget: int) -> asyncio.Task[None]:
        self._drain, self._owning = asyncio.Future(), True
        self._task = asyncio.create_task(self._own(layout, budget))
        return self._task

    def stand_by(self, layout: Layout) -> asyncio.Task[None]:
        self._owning = False
        self._task = asyncio.create_task(self._stand_by(layout))
        return self._task

    async def drain(self, timeout: float) -> None:
        """Start no more calls, and commit the outcomes of the running ones, for up to `timeout` seconds."""
        task = self._task
        if task is None or task.done():
            return
        if not self._drain.done():
            self._drain.set_result(None)
        if self.tenure is not None or (self._owning and self._knowledge):
            await asyncio.wait([task], timeout=timeout)
        if not task.done() and self.tenure is not None and (cut := self.tenure.running):
            logger.warning(
                'Partition %d of "%s" stops with %d events in a call, after %.0f s. Unsafe calls will be in doubt.',
                *(self.number, self.tenure.scope.pipeline.name, cut, timeout),
            )
        task.cancel()
        await asyncio.wait([task])

    def report(self, layout: Layout) -> None:
        """Hand what is known here of open claims to whoever owns them next. No tenure may be running."""
        host = self._host
        blank = Command("report", host.run, host.now(), pipeline=layout.pipeline.name, partition=self.number)
        told = dict(reports(self._knowledge, blank))
        self._reporter.add(told.values())
        for token in told:
            del self._knowledge[token]

    def close(self) -> None:
        if self._store is not None:
            self._store.close()
            self._store = None

    async def _own(self, layout: Layout, budget: int) -> None:
        failures = 0
        while not self._drain.done() or self._knowledge:
            try:
                self.tenure = await self._take_over(layout, budget)
                failures = 0
                self._trouble.over()
                await self.tenure.run(self._drain)
                return
            except NotOwner:
                self.report(layout)
                if self._drain.done():
                    return
            except (LogError, InUse, Damaged) as error:
                self._recover(error)
            except Exception:
                self.report(layout)  # the worker stops, and the calls that have ended need not be in doubt
                raise
            finally:
                self.tenure = None
            failures += 1
            await asyncio.sleep(min(0.05 * 2 ** min(failures, 10), 1))

    async def _take_over(self, layout: Layout, budget: int) -> PartitionTask:
        host, crew, name = self._host, self._crew, layout.pipeline.name
        store = self._open(layout)
        # Whoever fences last wins, even a worker that lost the partition long ago. So ask before and after.
        await self._confirm()
        writer = await host.log.fence(layout.transactional_id(self.number))
        await self._confirm()
        time, opened = asyncio.get_running_loop().time, TopicPartition(layout.open, self.number)
        began = time()
        ends = await announce(host.log, writer, layout, self.number, host.run, host.now())
        ended = time()
        crew.clock.compare(await host.log.commit_time(opened, ends[opened]), began, ended)
        self.restorer = Restorer(host.log, layout, self.number, store, host.now)
        await self.restorer.restore(ends)
        # If another owner has written meanwhile, the two changelogs were read at different moments and may disagree.
        await self._confirm()

        ledger, outbox = Ledger(store), Transaction(layout, self.number, host.run, host.now)
        scope = Scope(layout, self.number, Owner("", 0), host.log, ledger, outbox, crew.clock, budget, host.turns)
        check_adoption(scope)
        if pin_manifest(scope):
            ledger.progress.born = ledger.progress.commands = crew.control.end
        # The owner record's offset only ever grows in one ledger, so sinks can tell a stale owner by it.
        ledger_id = layout.topics[layout.open].id or keys.digest((repr(ledger.get(BIRTH)),)).hex()
        scope.owner = Owner(f"{layout.settings.name}/{name}/{self.number}/{ledger_id}", ends[opened])
        await pin_step_names(layout.pipeline, ledger)
        await check_control(scope, crew.control)
        await settle_positions(scope)
        for report in reversed(self._reporter.unsent):
            if report.partition == self.number:
                self._knowledge = reported(report) | self._knowledge  # the latest word on a claim holds
        tenure = PartitionTask(scope, crew, writer, self.restorer.checkpoint, self._knowledge)
        await tenure.begin()
        return tenure

    async def _confirm(self) -> None:
        if not await self._crew.permit.confirm_membership():
            raise NotOwner

    async def _stand_by(self, layout: Layout) -> None:
        host = self._host
        while True:
            try:
                self.restorer = Restorer(host.log, layout, self.number, self._open(layout), host.now)
                await self.restorer.restore()
            except (LogError, InUse, Damaged) as error:
                self._recover(error)
            await asyncio.sleep(_STANDBY_INTERVAL)

    def _open(self, layout: Layout) -> Store:
        if self._store is None:
            self._store = self._host.open_store(layout.pipeline.name, self.number)
        return self._store

    def _recover(self, error: Exception) -> None:
        self._trouble.report(error)
        if isinstance(error, Damaged) and self._store is not None:
            self._store.wipe()


class NotOwner(Exception):
    """The group has moved on without this worker. A rebalance will follow."""
