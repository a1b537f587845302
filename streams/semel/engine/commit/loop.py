"""Decide when a partition commits, and which of its positions go to the consumer group."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable

from semel.engine.commit.committer import PATIENCE, Commit, Offsets
from semel.engine.commit.transaction import Transaction
from semel.engine.schedule.read_ahead import ReadAhead
from semel.engine.schedule.reader import Reader
from semel.engine.tasks import Tasks
from semel.log import Log, TopicPartition
from semel.log.stability import unstable
from semel.waiting import set_within

COMMIT_INTERVAL = 0.2
#: Each commit has a fixed cost. So with a backlog, one is put off for this long.
_LONGEST_INTERVAL = 1.0
#: And where many partitions have a trickle, each waits longer, so that together they commit about this often a second.
_COMMIT_RATE = 12
#: Among hundreds of partitions even the longest interval grows, so that commits come no oftener than this.
_HIGHEST_RATE = 50
#: An idle partition commits this often, which keeps its transactional id, its offsets and its local copy alive.
_KEEP_ALIVE = 3600.0
#: Kafka drops an offset that is not committed for a while, so those of quiet sources go along this often.
_MIRROR_ALL = 30.0


class Commits:
    """What a pipeline's partitions on one worker have committed, and are about to."""

    def __init__(self) -> None:
        self._time = asyncio.get_running_loop().time
        self._ends: dict[TopicPartition, int] = {}
        self._due = -math.inf
        #: The audit records, by outcome.
        self.outcomes: Counter[str] = Counter()
        #: How many partitions have something to commit, and wait for more.
        self.gathering = 0

    def add(self, commit: Commit) -> None:
        self.outcomes.update(commit.outcomes)
        if commit.ends:
            self._ends |= {place: max(end, self._ends.get(place, 0)) for place, end in commit.ends.items()}
            self._due = self._time() + PATIENCE

    async def are_stable(self, log: Log) -> bool:
        """Whether readers see it all, or it is no use waiting: another's open transaction may hide it for long."""
        return self._time() > self._due or not await unstable(log, dict(self._ends))


class CommitLoop:
    """`commit` stores what is unfinished, and makes one transaction."""

    def __init__(
        self,
        commit: Callable[[Offsets], Awaitable[Commit]],
        transaction: Transaction,
        reader: Reader,
        read_ahead: ReadAhead,
        commits: Commits,
        tasks: Tasks,
    ) -> None:
        self._commit = commit
        self._transaction = transaction
        self._reader = reader
        self._read_ahead = read_ahead
        self._commits = commits
        self._tasks = tasks
        self._time = asyncio.get_running_loop().time
        self._mirrored: dict[TopicPartition, int] = {}
        self._mirrored_at = self._all_mirrored_at = -math.inf
        self.committing = False
        #: The wall-clock time at which the commit that is under way was first wanted.
        self.waiting_since: float | None = None

    def mirror_again(self) -> None:
        """The consumer group has lost some of the positions."""
        self._mirrored = {}
        self._transaction.wanted.set()

    async def run(self) -> None:
        while True:
            await set_within(self._transaction.wanted, _KEEP_ALIVE)
            self.waiting_since = self._transaction.now()
            await self._gather()
            await self._transaction.cohort.gather()
            await self._read_ahead.let_finish()
            await self.commit_now()
            self.waiting_since = None

    async def commit_now(self) -> None:
        transaction, now = self._transaction, self._time()
        # Mirroring doubles a transaction's cost, so those that come thick and fast for claims mostly go without.
        hurried = transaction.awaited and not self._tasks.draining and now < self._mirrored_at + _LONGEST_INTERVAL
        if not hurried and now >= self._all_mirrored_at + _MIRROR_ALL:
            self._mirrored, self._all_mirrored_at = {}, now
        positions = self._reader.positions
        moved = {place: offset for place, offset in positions.items() if 0 <= offset != self._mirrored.get(place)}
        self.committing = True
        self._read_ahead.sealed()
        self._commits.add(await self._commit({} if hurried else moved))
        self.committing = False
        if moved and hurried:
            transaction.wanted.set()
        elif moved:
            self._mirrored, self._mirrored_at = self._mirrored | moved, now

    async def _gather(self) -> None:
        """Wait for more to commit. How long that is worth can change meanwhile, so it is asked again."""
        waited, wait = 0.0, COMMIT_INTERVAL
        self._commits.gathering += 1
        try:
            while wait > 0 and not await set_within(self._transaction.pressing, wait):
                waited += wait
                interval = self._interval()
                wait = min(interval - waited, max(COMMIT_INTERVAL, interval / 5))
        finally:
            self._commits.gathering -= 1

    def _interval(self) -> float:
        if self._read_ahead.stalled:  # its reader waits for the commit
            return COMMIT_INTERVAL
        gathering = self._commits.gathering
        if self._transaction.publishes and not self._reader.behind:  # and so do others
            return max(COMMIT_INTERVAL, gathering / (2 * _HIGHEST_RATE))
        longest = max(_LONGEST_INTERVAL, gathering / _HIGHEST_RATE)
        return longest if self._reader.behind else min(gathering / _COMMIT_RATE, longest)
