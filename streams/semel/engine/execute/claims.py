"""A step's claims in one partition: committed notes that calls are about to be made.

A claim stays in the event's entry for as long as its call may have had an effect that is not recorded. Whoever
finds one there, on any worker, knows that much: a keyed step is called again with the same key while the
receiver still remembers it, and anything else is in doubt.
"""

import asyncio
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from semel.core.signals import Reject
from semel.engine import renewal, state
from semel.engine.clock import Clock
from semel.engine.commit.transaction import Transaction
from semel.engine.execute.call import Call
from semel.engine.execute.call_times import token_series
from semel.engine.execute.known_calls import Known, KnownCalls, Reported
from semel.engine.schedule import once
from semel.engine.schedule.job import GONE, QUEUED, RUNNING, Job
from semel.engine.schedule.lanes import Lanes
from semel.engine.state import Input
from semel.ledger.formats import Claim
from semel.ledger.ledger import Ledger
from semel.pipeline.stage import SLACK, Stage

#: Claims are made in bulk under a window this long. Those that a crash leaves are in doubt only if their step cannot
#: run for all of it.
BULK_WINDOW = 6 * 3600.0
#: A claim that was made ahead of its call is taken back after this many seconds.
_UNUSED_FOR = 2.0
_MOST_AHEAD = 8192
_BARE = Reported(None)  # stands for a call that left nothing, so that its event can be freed


class _Unused(NamedTuple):
    transaction: int
    at: float


class Claims:
    def __init__(
        self, stage: Stage, lanes: Lanes, ledger: Ledger, transaction: Transaction, clock: Clock, known: KnownCalls
    ) -> None:
        self._stage = stage
        self._lanes = lanes
        self._ledger = ledger
        self._transaction = transaction
        self._clock = clock
        self._known = known
        self._loop = asyncio.get_running_loop()
        self._unused: dict[Job, _Unused] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._settled: list[str] = []  # tokens
        window = stage.window
        self.keyed = window is not None
        self.in_bulk = window is not None and window >= BULK_WINDOW and not stage.once_per
        self._ahead = stage.concurrency if self.in_bulk and not stage.rate else 0
        self._life = stage.timeout + SLACK if window is None else window
        #: No call starts with less time left than this.
        self.needed = stage.timeout if window is None else min(stage.timeout, window / 2)

    async def acquire(self, job: Job, queue: Iterable[Job]) -> Claim:
        """A committed claim for a job. Some of those in its step's `queue` may get theirs in the same commit."""
        if job.unused is None:
            self._make([job, *self._next_in(queue, job.stage)])
        assert job.unused is not None
        await self._transaction.committed(self._unused[job].transaction)
        return job.unused

    async def acquire_all(self, jobs: list[Job]) -> None:
        """A committed claim for each, as its `unused`."""
        if jobs:
            self._make(jobs)
            await self._transaction.committed()

    def use(self, job: Job, claim: Claim) -> None:
        """A call is about to be made under it."""
        job.unused, job.called = None, self._loop.time()
        self._unused.pop(job, None)
        self._known.pop(claim.token, None)

    def release(self, job: Job) -> None:
        """Take back a claim under which no call was made."""
        del self._unused[job]
        if (claim := job.unused) is not None and job.phase != GONE:
            del self._lanes.entry(job).claims[self._stage.name]
            self._settled.append(claim.token)
        job.unused = None

    def release_unused(self, before: float) -> None:
        stale = [job for job, made in self._unused.items() if made.at <= before and job.phase != RUNNING]
        for job in stale:
            self.release(job)
        if stale:
            self._ahead = max(self._ahead // 2, 1)

    def ended(self, call: Call, claim: Claim, *, unsure: bool) -> None:
        """It stays while its call, or with `unsure` an earlier one, may have had an effect that is not recorded."""
        if call.error is None:
            self._succeeded(call, claim)
        elif state.nothing_happened(call.error) and not unsure:
            self._nothing_happened(call.job, claim, refused=isinstance(call.error, Reject))

    def _succeeded(self, call: Call, claim: Claim) -> None:
        """It leaves the entry when the step is marked done."""
        self._known[claim.token] = Known(call.job.id, self._stage.name, _BARE if call.bare else call)
        self._settled.append(claim.token)

    def _nothing_happened(self, job: Job, claim: Claim, *, refused: bool) -> None:
        entry, stage = self._lanes.entry(job), self._stage
        self._known[claim.token] = Known(job.id, stage.name, None)
        self._settled.append(claim.token)
        del entry.claims[stage.name]
        once.give_back(self._ledger, stage, job)
        if self.keyed and refused:
            self._ledger.write_state(renewal.refusal_keys(stage.first_name, [job])[0], b"{}")

    def recorded(self) -> None:
        """The outcomes so far are staged, so this process need not know them once that is committed."""
        tokens, self._settled = self._settled, []

        def forget() -> None:
            for token in tokens:
                self._known.pop(token, None)

        if tokens:
            self._transaction.on_commit(forget)

    def left(self, claim: Claim, *, unsure: bool) -> float:
        """A window opens by the earliest clock. Once a call may have had its effect, it closes by the latest."""
        clock = self._clock
        return claim.deadline - (clock.now() if not self.keyed else clock.latest() if unsure else clock.earliest())

    def _next_in(self, queue: Iterable[Job], index: int) -> list[Job]:
        """As many as the step has been getting through."""
        name, room = self._stage.name, self._ahead - len(self._unused)
        waiting = (job for job in queue if job.phase == QUEUED and job.stage == index and not job.stopped)
        unclaimed = (job for job in waiting if job.entry is None or name not in job.entry.claims)
        jobs = list(dict.fromkeys(islice(unclaimed, max(room, 0))))
        if jobs and len(jobs) == room:
            self._ahead = min(2 * self._ahead, _MOST_AHEAD)
        return jobs

    def _make(self, jobs: list[Job]) -> None:
        stage, ledger, entries = self._stage, self._ledger, list(map(self._lanes.entry, jobs))
        if self.keyed:
            keys = renewal.refusal_keys(stage.first_name, jobs)
            for entry, key, refusal in zip(entries, keys, ledger.get_many(keys), strict=True):
                if refusal is not None and not entry.claims:
                    ledger.write_state(key, None)
                    renewal.renew(entry)
        deadline = (self._clock.earliest() if self.keyed else self._clock.now()) + self._life
        series = token_series(self._clock.now(), keyed=self.keyed)
        unused = _Unused(self._transaction.number, self._loop.time())
        for number, (job, entry) in enumerate(zip(jobs, entries, strict=True)):
            if stage.once_per:
                once.take(ledger, job.once, once.holder_of(job))
            state.apply(entry, Input.START)
            claim = job.unused = entry.claims[stage.name] = Claim(f"{series}{number:04x}", deadline)
            self._unused[job] = unused
            if not self.keyed:
                self._known[claim.token] = Known(job.id, stage.name, None)
        if len(jobs) > 1 and self._timer is None:
            self._timer = self._loop.call_later(_UNUSED_FOR, self._expire)

    def _expire(self) -> None:
        self.release_unused(self._loop.time() - _UNUSED_FOR)
        self._timer = self._loop.call_later(_UNUSED_FOR / 2, self._expire) if self._unused else None

    def close(self) -> None:
        self.release_unused(self._loop.time())
        if self._timer is not None:
            self._timer.cancel()
