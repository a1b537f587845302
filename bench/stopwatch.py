"""Time any contender the same way: from outside, by its committed audit records.

While it works, only the audit topic's end offsets are polled. Offsets count transaction markers too, so the
records are read afterwards, and they tell how many deliveries had been judged at each poll. Records that end no
delivery, such as `step_done`, are counted and do not move the clock.

Work is done before it is committed, so timing from the first commit flatters whoever reads furthest ahead. Where a
contender allows it, `feed` shows a running worker its whole input at once, and times from that instant.
"""

import time
from array import array
from bisect import bisect_left
from collections import Counter
from typing import NamedTuple

import orjson

from bench.lab import Failed, Trial, expect
from bench.orders import Orders
from bench.results import Figures
from bench.worker import Worker

_POLL = 0.05
_QUIET = 0.3  # before a read, so that it takes no core from a contender that is still at work
_SUSPECT = 5  # a silence after which the records are read although there are too few, in case they are wrong
_STALL = 900
_ENDINGS = frozenset(["completed", "duplicate", "failed"])


class Poll(NamedTuple):
    at: float
    ends: list[int]
    cpu: float
    peak_mb: float
    judged: int = 0


class Stopwatch:
    """Make it before the work starts. It passes over the audit records that exist by then."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._starts = trial.kafka.ends(trial.audit)
        self._polls: list[Poll] = []
        self._started = False
        self._outcomes: Counter[str] = Counter()
        self._unread = list(self._starts)
        self._endings = [array("q") for _ in self._starts]  # their offsets, by partition
        self._polled = 0.0
        self._interval = max(_POLL, len(self._starts) / 1000)

    def start(self, worker: Worker) -> None:
        """Time from now. Without this, the time runs from the first commit."""
        self._polls.append(Poll(time.time(), self._starts, worker.cpu(), worker.peak_mb()))
        self._started = True

    def wait(self, worker: Worker, orders: Orders, *, replay: bool = False, step_done: int = 0) -> None:
        """Return once every delivery has its audit record, and each new event `step_done` more."""
        completed = 0 if replay else orders.distinct
        self.wait_for(worker, completed=completed, duplicate=orders.count - completed, step_done=step_done * completed)

    def wait_for(self, worker: Worker, **outcomes: int) -> None:
        """Return once there are so many audit records of each outcome. Fails if there are more, or others."""
        wanted = Counter(outcomes)
        while self._outcomes < wanted:
            passed = sum(self._unread) - sum(self._starts)  # with their markers
            self._poll_until_quiet(worker, passed + wanted.total() - self._outcomes.total())
            self._read(worker)
        expect("audit records", self._outcomes, wanted)
        self._polls = [poll._replace(judged=sum(map(bisect_left, self._endings, poll.ends))) for poll in self._polls]

    def poll(self, worker: Worker) -> int:
        """Note how far the audit topic has come. Returns its new offsets, which are a few more than its records."""
        ends = self._trial.kafka.ends(self._trial.audit, len(self._starts))
        self._polled = time.time()
        if not self._polls or ends != self._polls[-1].ends:
            self._polls.append(Poll(self._polled, ends, worker.cpu(), worker.peak_mb()))
        worker.check()
        return sum(ends) - sum(self._starts)

    @property
    def first(self) -> Poll:
        return next(poll for poll in self._polls if poll.judged or self._started)

    @property
    def last(self) -> Poll:
        return next(poll for poll in self._polls if poll.judged == self._polls[-1].judged)

    @property
    def half_way(self) -> Poll:
        return next(poll for poll in self._polls if 2 * poll.judged >= self._polls[-1].judged)

    def judged_by(self, at: float) -> int:
        return max((poll.judged for poll in self._polls if poll.at <= at), default=0)

    def figures(self) -> Figures:
        first, last = self.first, self.last
        if not (timed := last.judged - first.judged):
            raise Failed("The first commit held every event, so there is nothing to time. Raise --scale.")
        return {
            "events": last.judged,
            "events_per_s": timed / (last.at - first.at),
            "cpu_us_per_event": 1e6 * (last.cpu - first.cpu) / timed,
            "peak_mb": last.peak_mb,
            "seconds": last.at - first.at,
        }

    def _poll_until_quiet(self, worker: Worker, count: int) -> None:
        began = time.time()
        while True:
            enough = self.poll(worker) >= count
            if time.time() - self._polls[-1].at > _STALL:
                raise worker.failure(f"committed nothing for {_STALL} s")
            if time.time() - max(began, self._polls[-1].at) > (_QUIET if enough else _SUSPECT):
                return
            time.sleep(self._interval)

    def _read(self, worker: Worker) -> None:
        """Go on from the last read. The work may not be over, so the polls go on too."""
        for message in self._trial.kafka.read(self._trial.audit, list(self._unread)):
            outcome, partition, offset = orjson.loads(message.value())["outcome"], message.partition(), message.offset()
            self._outcomes[outcome] += 1
            self._unread[partition] = offset + 1
            if outcome in _ENDINGS:
                self._endings[partition].append(offset)
            if not offset % 1024 and time.time() - self._polled > self._interval:
                self.poll(worker)
        self.poll(worker)


def feed(trial: Trial, topic: str, worker: Worker, orders: Orders, step_done: int = 0) -> Stopwatch:
    """Hand a running worker these orders all at once, and wait until it has done them."""
    release, stopwatch = trial.kafka.stage(topic, orders.records(trial.kafka.partitions(topic))), Stopwatch(trial)
    stopwatch.start(worker)
    release()
    stopwatch.wait(worker, orders, step_done=step_done)
    return stopwatch
