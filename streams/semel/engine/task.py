"""Put a partition's parts together, and run them for as long as this worker owns it and its transactions succeed."""

import asyncio
from collections.abc import Coroutine, Iterable
from functools import partial
from typing import Any, NamedTuple

from semel.engine.commit.committer import Commit, Offsets
from semel.engine.commit.loop import CommitLoop
from semel.engine.control.commands import Commands
from semel.engine.erase.eraser import Eraser
from semel.engine.erase.rights import obstacle
from semel.engine.execute.batch_caller import BatchCaller
from semel.engine.execute.batch_function_caller import BatchFunctionCaller
from semel.engine.execute.call import Services
from semel.engine.execute.caller import Caller
from semel.engine.execute.claim_caller import ClaimCaller
from semel.engine.execute.claims import Claims
from semel.engine.execute.doubts import Doubts
from semel.engine.execute.event_caller import EventCaller
from semel.engine.execute.known_calls import KnownCalls, recover
from semel.engine.execute.outcomes import Outcomes
from semel.engine.execute.publisher import Publisher
from semel.engine.execute.thread_caller import ThreadCaller
from semel.engine.host import Host, Shared
from semel.engine.outages import Outages
from semel.engine.repair.repairs import Repairs
from semel.engine.repair.task import Parts
from semel.engine.replica import Replica
from semel.engine.schedule.deduplicator import Deduplicator
from semel.engine.schedule.ingest import Ingest
from semel.engine.schedule.job import RUNNING
from semel.engine.schedule.lane_store import LaneStore
from semel.engine.schedule.loader import Loader
from semel.engine.schedule.open_events import OpenEvents
from semel.engine.schedule.read_ahead import ReadAhead
from semel.engine.schedule.reader import Reader
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.schedule.sweeper import Sweeper
from semel.engine.tasks import Tasks
from semel.ledger.formats import PROGRESS
from semel.log import TopicPartition
from semel.pipeline.functions import threads_of
from semel.tracing import tracer_for

_GLANCE, _CLOCK_GLANCE = 0.05, 1.0


class _Marker(NamedTuple):
    """Where a commit ended in the `open` changelog, and between which of the loop's times."""

    end: int
    began: float
    ended: float


class PartitionTask:
    def __init__(self, host: Host, shared: Shared, replica: Replica, known: KnownCalls) -> None:
        self._log = log = host.log
        self._shared = shared
        self._replica = replica
        self._known = known
        self.number = replica.number
        self.layout = layout = replica.layout
        self.ledger = ledger = replica.ledger
        self._transaction = transaction = replica.transaction
        self._tasks = tasks = Tasks()
        pipeline, number, origin, now = layout.pipeline, replica.number, replica.origin(), shared.clock.now
        origin = origin._replace(tracer=tracer_for(pipeline.name, layout.group))
        self._open = TopicPartition(layout.open, number)
        self._marker: _Marker | None = None
        self._disk_full: asyncio.Future[None] = asyncio.Future()

        self.outages = outages = Outages(
            pipeline, host.run, now, ledger, transaction.wanted.set, shared.next_tries, shared.errors
        )
        outages.inherit()
        self._scheduler = scheduler = Scheduler(pipeline, ledger, transaction, outages, shared.errors, now, tasks)
        self._read_ahead = read_ahead = ReadAhead(lambda: shared.budget, shared.gates, ledger, transaction, scheduler)
        self._store = store = LaneStore(origin, ledger, transaction, scheduler, lambda: read_ahead.may_load)
        self.timers = store.timers
        self._events = events = OpenEvents(pipeline, ledger, transaction, scheduler, store)
        self._loader = Loader(pipeline, ledger, transaction, scheduler, store, read_ahead)
        deduplicator = Deduplicator(ledger, transaction, scheduler, store, events)
        ingest = Ingest(layout, origin, ledger.progress, shared.decoder, deduplicator)
        self._reader = reader = Reader(
            *(log, layout, number),
            progress=ledger.progress,
            transaction=transaction,
            ingest=ingest,
            producer=shared.lane_producer,
            growth=shared.growth,
            large_batches=shared.large_batches,
            read_ahead=read_ahead,
            outages=outages,
            tasks=tasks,
            turns=host.turns,
        )
        parts = origin, shared.gates, ledger, transaction, store, events, ingest, read_ahead, tasks, host.turns
        self._repairs = Repairs(Parts(log, layout, number, *parts), scheduler)
        self._commands = Commands(
            *(log, pipeline, number),
            control=shared.control,
            ledger=ledger,
            transaction=transaction,
            events=events,
            reader=reader,
            repairs=self._repairs,
            eraser=Eraser(ledger, transaction, scheduler, store, events, partial(obstacle, log, layout.settings)),
            resumed=self._loader.rescan,
        )
        self._commits = CommitLoop(self._commit, transaction, reader, read_ahead, shared.commits, tasks)
        self._services = Services(ledger, transaction, Publisher(log, number), origin.tracer)
        self.mirror_again = self._commits.mirror_again

    @property
    def lost(self) -> list[str]:
        return list(self._reader.lost.values())

    @property
    def positions(self) -> dict[TopicPartition, int]:
        return self._reader.positions

    @property
    def waiting_since(self) -> float | None:
        return self._commits.waiting_since

    @property
    def commit_wait(self) -> float:
        """For how many seconds the commit that is under way has been wanted."""
        return 0 if (since := self.waiting_since) is None else self._transaction.now() - since

    @property
    def draining(self) -> bool:
        return self._tasks.draining

    @property
    def running(self) -> int:
        """How many events are in a call."""
        in_batches = sum(len(each.batch) for work in self._scheduler.batches.running if work for each in work.batches)
        return in_batches + sum(job.phase == RUNNING for job in self._scheduler.lanes.jobs.values())

    @property
    def idle(self) -> bool:
        """Whether all is committed, and nothing could go on without a person, another lane or a `delay`."""
        if self._commits.committing or self._tasks.busy or self._transaction.wanted.is_set():
            return False
        paused = self._read_ahead.paused
        return (
            self._loader.idle and self._commands.idle and self._repairs.idle and not self.timers.overdue
        ) and not any(
            job.unused or (job.under_way and not paused[job.stage]) for job in self._scheduler.lanes.jobs.values()
        )

    async def begin(self) -> None:
        """Commit the manifest, the first positions, and what is known of earlier claims."""
        recover(self.layout.pipeline, self.ledger, self._transaction, self._events, self._known)
        await self._commands.catch_up(self._commits.commit_now)
        await self._commits.commit_now()
        self._known.clear()

    async def run(self, drain: asyncio.Future[None]) -> None:
        """Until `drain` is done or the disk is full: then let running calls end, and commit. Raises what went wrong."""
        tasks, transaction = self._tasks, self._transaction
        committer = tasks.watch(self._commits.run())
        callers = [self._caller(index) for index in range(len(self._shared.gates))]
        starters = [tasks.watch(work) for work in (*(caller.run() for caller in callers), *self._chores())]
        reading = tasks.watch(self._reader.run())
        try:
            await self._unless_failed(drain, self._disk_full)
            tasks.draining = True
            self._reader.route_alone()
            for task in starters:
                task.cancel()
            for caller in callers:
                caller.stop()
            for call in list(tasks.busy):
                await self._unless_failed(call)
            reading.cancel()
            self._reader.stop()
            while tasks.busy and not tasks.failure.done():
                await self._unless_failed(next(iter(tasks.busy)))
            if not tasks.failure.done() and (self._commits.committing or transaction.wanted.is_set()):
                await self._unless_failed(tasks.start(transaction.committed()))
            if tasks.failure.done():
                committer.cancel()
                transaction.close()
                # Running calls still end in their own time: their outcomes are needed, and so is their order.
                if tasks.busy:
                    await asyncio.wait(tasks.busy)
                raise tasks.failure.result()
            if self.ledger.unwritable is not None:
                raise self.ledger.unwritable
        finally:
            tasks.draining = tasks.ended = True
            for task in (everything := [committer, reading, *starters, *tasks.busy]):
                task.cancel()
            await asyncio.wait(everything, timeout=1)

    async def _unless_failed(self, *futures: asyncio.Future[Any]) -> None:
        await asyncio.wait([*futures, self._tasks.failure], return_when=asyncio.FIRST_COMPLETED)

    def _caller(self, index: int) -> Caller:
        gates, clock, scheduler = self._shared.gates, self._shared.clock, self._scheduler
        gate, staging = gates[index], (self.ledger, self._transaction)
        outcomes = Outcomes(gate, scheduler, *staging, self.outages, clock, last=gate is gates[-1])
        parts = index, gate, scheduler, outcomes, self._services, self._tasks
        claiming = None
        if gate.stage.kind != "idempotent":
            claims = Claims(gate.stage, scheduler.lanes, *staging, clock, self._known)
            claiming = claims, Doubts(gate.stage, scheduler, outcomes, self._services, claims, self.outages)
        if batcher := self._shared.batchers.get(gate):
            return BatchFunctionCaller(*parts, batcher, lambda: self._shared.budget, claiming)
        if claiming:
            return ClaimCaller(*parts, *claiming)
        if gate.stage.batched:
            return BatchCaller(*parts)
        stage, traced = gate.stage, self._services.tracer is not None  # a span needs its call to pass through the slot
        in_series = threads_of(stage.step) and not (stage.rate or stage.once_per or traced)
        return ThreadCaller(*parts) if in_series else EventCaller(*parts)

    def _chores(self) -> Iterable[Coroutine[Any, Any, None]]:
        shared, remember = self._shared, self.layout.pipeline.remember
        sweeper = Sweeper(remember, self.ledger, self._transaction, shared.clock, lambda: self._reader.behind)
        yield self._loader.run()
        yield self.timers.run(self._loader.fire)
        yield self._commands.follow()
        yield shared.lease.tell_of_lifts(self._loader.rescan)
        yield sweeper.run(shared.watermark, shared.lease.purges, self._check_clock)
        yield self._watch_clock()
        yield self._repairs.run()

    async def _commit(self, offsets: Offsets) -> Commit:
        self._store.save(self._read_ahead.budget, self._read_ahead.paused)
        self._repairs.save()
        time = asyncio.get_running_loop().time
        began, commit = time(), await self._replica.commit(offsets)
        if commit.ends:
            self._shared.commit_timings.add(time() - began)
        if end := commit.ends.get(self._open):
            self._marker = _Marker(end, began, time())
        if self.ledger.unwritable and not self._disk_full.done():
            self._tasks.draining = True
            self._disk_full.set_result(None)
        return commit

    async def _watch_clock(self) -> None:
        while True:
            await asyncio.sleep(_CLOCK_GLANCE)
            if self._shared.clock.jumped:
                await self._check_clock()

    async def _check_clock(self) -> None:
        """Kafka tells its time in a commit, so make one."""
        self.ledger.put(PROGRESS, self.ledger.progress.encode())
        # Without awaiting it, which would store every event that is under way.
        self._transaction.wanted.set()
        asked = asyncio.get_running_loop().time()
        while self._marker is None or self._marker.began < asked:
            await asyncio.sleep(_GLANCE)
        end, began, ended = self._marker
        self._shared.clock.compare(await self._log.commit_time(self._open, end), began, ended)
