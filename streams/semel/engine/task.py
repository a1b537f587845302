"""Work one partition for as long as this worker owns it and its transactions succeed.

Everything that is decided is staged, and each commit takes all that is staged: the ledger's changes, their audit
records, the jobs that are not finished and the positions that they were read up to.
"""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any, NamedTuple

from semel.engine.commit.committer import changelog_ends, commit, sealed_changes
from semel.engine.control.commands import Commands
from semel.engine.convoy import Convoy, suits
from semel.engine.crew import Crew
from semel.engine.execute.batch_caller import BatchCaller
from semel.engine.execute.caller import Caller
from semel.engine.execute.claims import ClaimCaller
from semel.engine.execute.gate import Gate
from semel.engine.execute.known_calls import Knowledge, recover
from semel.engine.schedule.deduplicator import Deduplicator
from semel.engine.schedule.job import QUEUED, RUNNING, SLEEPING
from semel.engine.schedule.lane_store import LaneStore
from semel.engine.schedule.open_events import OpenEvents
from semel.engine.schedule.reader import Reader
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.schedule.sweeper import expire
from semel.engine.scope import Scope
from semel.ledger.formats import PROGRESS
from semel.ledger.ledger import Checkpoint
from semel.log import TopicPartition, Writer
from semel.waiting import set_within

COMMIT_INTERVAL = 0.2
#: Each commit has a fixed cost. So with a backlog and no job waiting, one is put off for this long.
_LONGEST_INTERVAL = 1.0
#: And where many partitions have a trickle, each waits longer, so that together they commit about this often a second.
_COMMIT_RATE = 12
#: An idle partition commits this often, which keeps its transactional id, its offsets and its local copy alive.
_KEEP_ALIVE = 3600.0
#: Kafka drops an offset that is not committed for a while, so those of quiet sources go along this often.
_MIRROR_ALL = 30.0
_PATIENCE, _GLANCE = 2.0, 0.05
_CLOCK_GLANCE = 1.0


class _Commit(NamedTuple):
    """Where a commit ended in the `open` changelog, and between which of the loop's times."""

    end: int
    began: float
    ended: float


class PartitionTask:
    def __init__(self, scope: Scope, crew: Crew, writer: Writer, checkpoint: Checkpoint, knowledge: Knowledge) -> None:
        self.scope = scope
        self._crew = crew
        self._writer = writer
        self._checkpoint = checkpoint
        self._knowledge = knowledge
        self._mirrored: dict[TopicPartition, int] = {}
        self._mirrored_at = self._all_mirrored_at = 0.0
        self._last_commit: _Commit | None = None
        self._disk_full: asyncio.Future[None] = asyncio.Future()
        self._committing = False
        #: The wall-clock time at which the commit that is under way was first wanted.
        self.waiting_since: float | None = None
        self._lanes = lanes = Scheduler(scope)
        self._convoy = convoy = Convoy(scope, lanes, crew.gates[0] if suits(scope.pipeline) else None)
        self._shelf = shelf = LaneStore(scope, lanes, convoy, crew.paused)
        self._cases = cases = OpenEvents(scope, lanes, shelf)
        self._reader = Reader(scope, crew.screen, Deduplicator(scope, crew.screen, lanes, convoy, shelf, cases), lanes)
        self._commands = Commands(scope, crew.control, cases, shelf, self._reader)

    @property
    def lost(self) -> list[str]:
        return list(self._reader.lost.values())

    @property
    def positions(self) -> dict[TopicPartition, int]:
        return {place: self.scope.ledger.progress.positions[str(place)] for place in self._reader.places}

    @property
    def running(self) -> int:
        """How many events are in a call."""
        return sum(job.phase == RUNNING for job in self._lanes.jobs.values())

    @property
    def idle(self) -> bool:
        """Whether all is committed, and nothing is left that could go on without a person."""
        scope, stages = self.scope, self.scope.pipeline.stages
        if self._committing or scope.busy or scope.outbox.wanted.is_set():
            return False
        return (self._shelf.idle and self._commands.idle) and not any(
            job.phase in (QUEUED, RUNNING, SLEEPING) and not self._crew.paused(stages[job.stage])
            for job in self._lanes.jobs.values()
        )

    def mirror_again(self) -> None:
        """The consumer group has lost some of the positions."""
        self._mirrored = {}
        self.scope.outbox.wanted.set()

    async def begin(self) -> None:
        """Commit the manifest, the first positions, and what is known of earlier claims."""
        recover(self.scope, self._cases, self._knowledge)
        await self._commands.catch_up()
        await self._commit()
        self._knowledge.clear()

    async def run(self, drain: asyncio.Future[None]) -> None:
        """Until `drain` is done or the disk is full: then let running calls end, and commit. Raises what went wrong."""
        scope = self.scope
        committer = scope.watch(self._commit_when_wanted())
        starters = [scope.watch(work) for work in self._starters()]
        try:
            await self._unless_failed(drain, self._disk_full)
            scope.draining = True
            self._reader.stop()
            for task in starters:
                task.cancel()
            while scope.busy and not scope.failure.done():
                await self._unless_failed(next(iter(scope.busy)))
            if not scope.failure.done() and (self._committing or scope.outbox.wanted.is_set()):
                await self._unless_failed(scope.start(scope.outbox.committed()))
            if scope.failure.done():
                committer.cancel()
                scope.outbox.close()
                # Running calls still end in their own time: their outcomes are needed, and so is their order.
                if scope.busy:
                    await asyncio.wait(scope.busy)
                raise scope.failure.result()
            if scope.ledger.unwritable is not None:
                raise scope.ledger.unwritable
        finally:
            scope.draining = scope.ended = True
            tasks = [committer, *starters, *scope.busy]
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=1)

    async def _unless_failed(self, *futures: asyncio.Future[Any]) -> None:
        await asyncio.wait([*futures, self.scope.failure], return_when=asyncio.FIRST_COMPLETED)

    async def _watch_clock(self) -> None:
        while True:
            await asyncio.sleep(_CLOCK_GLANCE)
            if self._crew.clock.jumped:
                await self._check_clock()

    async def _check_clock(self) -> None:
        """Kafka tells its time in a commit, so make one."""
        scope = self.scope
        scope.ledger.open[PROGRESS] = scope.ledger.progress.encode()
        # Without pressing for it, which would store every event that is under way.
        scope.outbox.wanted.set()
        asked = asyncio.get_running_loop().time()
        while self._last_commit is None or self._last_commit.began < asked:
            await asyncio.sleep(_GLANCE)
        end, began, ended = self._last_commit
        self._crew.clock.compare(
            await scope.log.commit_time(TopicPartition(scope.layout.open, scope.number), end), began, ended
        )

    def _starters(self) -> Iterable[Coroutine[Any, Any, None]]:
        for index, gate in enumerate(self._crew.gates):
            yield self._caller(gate, index).run()
        yield self._shelf.load()
        yield self._commands.follow()
        yield expire(self.scope, self._crew, self._reader, self._check_clock)
        yield self._watch_clock()
        yield self._reader.run()

    def _caller(self, gate: Gate, index: int) -> Caller:
        if gate.stage.step.kind != "idempotent":
            return ClaimCaller(self.scope, self._lanes, gate, index, self._knowledge)
        if gate.stage.batched:
            return BatchCaller(self.scope, self._lanes, gate, index, self._convoy)
        return Caller(self.scope, self._lanes, gate, index)

    async def _commit_when_wanted(self) -> None:
        outbox = self.scope.outbox
        while True:
            await set_within(outbox.wanted, _KEEP_ALIVE)
            self.waiting_since = self.scope.now()
            await self._gather()
            self._reader.hold()
            await self._let_jobs_finish()
            await self._commit()
            self.waiting_since = None

    async def _gather(self) -> None:
        """Wait for more to commit. How long that is worth can change meanwhile, so it is asked again."""
        waited, wait = 0.0, COMMIT_INTERVAL
        self._crew.gathering += 1
        try:
            while wait > 0 and not await set_within(self.scope.outbox.pressing, wait):
                waited += wait
                wait = min(self._interval() - waited, COMMIT_INTERVAL)
        finally:
            self._crew.gathering -= 1

    def _interval(self) -> float:
        if self._reader.behind and not self._lanes.lanes:
            return _LONGEST_INTERVAL
        if self.scope.outbox.publishes or self._lanes.weight >= self.scope.budget:  # readers wait for the commit
            return COMMIT_INTERVAL
        return min(self._crew.gathering / _COMMIT_RATE, _LONGEST_INTERVAL)

    async def _let_jobs_finish(self) -> None:
        """Storing a job costs more than a quick step does, so wait for new ones while they get on well."""
        lanes, outbox, time = self._lanes, self.scope.outbox, asyncio.get_running_loop().time
        limit, glance, before = time() + _PATIENCE, time() + _GLANCE, lanes.fresh
        while lanes.fresh and not outbox.awaited and time() < limit:
            if time() >= glance:
                if lanes.fresh > 0.9 * before and not self._batch_is_due():
                    return
                glance, before = time() + _GLANCE, lanes.fresh
            lanes.left.clear()
            await set_within(lanes.left, glance - time())

    def _batch_is_due(self) -> bool:
        queued = zip(self._crew.gates, self._lanes.queues, strict=True)
        return self._lanes.batches > 0 or any(
            (queue or self._convoy.waiting)
            and gate.stage.batched
            and gate.available
            and not self._crew.paused(gate.stage)
            for gate, queue in queued
        )

    async def _commit(self) -> None:
        scope, layout = self.scope, self.scope.layout
        self._shelf.save()
        changes = sealed_changes(scope)
        # Mirroring doubles a transaction's cost, so those that come thick and fast for claims mostly go without.
        hurried = scope.outbox.awaited and not scope.draining and scope.now() < self._mirrored_at + COMMIT_INTERVAL
        records, confirm = scope.outbox.seal()
        self._reader.sealed()
        records |= changes
        time = asyncio.get_running_loop().time
        if not hurried and time() >= self._all_mirrored_at + _MIRROR_ALL:
            self._mirrored, self._all_mirrored_at = {}, time()
        moved = {place: offset for place, offset in self.positions.items() if 0 <= offset != self._mirrored.get(place)}
        if moved and hurried:
            moved = {}
            scope.outbox.wanted.set()
        if records or moved:
            began, asked, self._committing = scope.now(), time(), True
            ends = await commit(scope.log, self._writer, layout, records, moved)
            if end := ends.get(TopicPartition(layout.open, scope.number)):
                self._last_commit = _Commit(end, asked, time())
            if moved:
                self._mirrored, self._mirrored_at = self._mirrored | moved, began
            self._checkpoint.current_at = began
            self._checkpoint.offsets |= {place.topic: end for place, end in changelog_ends(layout, ends).items()}
            self._crew.written.add(ends)
            scope.ledger.committed(self._checkpoint)
            self._committing = False
            if scope.ledger.unwritable and not self._disk_full.done():
                scope.draining = True
                self._disk_full.set_result(None)
        self._crew.outcomes.update(confirm())
