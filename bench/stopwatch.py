"""Time any contender the same way: from outside, by its committed audit records.

While it works, only the audit topic's end offsets are polled. Offsets count transaction markers too, so the
records are read afterwards, and they tell how many deliveries had been judged at each poll.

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
_QUIET = 2.5  # longer than any contender's commit interval
_STALL = 900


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

    def start(self, worker: Worker) -> None:
        """Time from now. Without this, the time runs from the first commit."""
        self._polls.append(Poll(time.time(), self._starts, worker.cpu(), worker.peak_mb()))
        self._started = True

    def wait(self, worker: Worker, orders: Orders, *, replay: bool = False) -> None:
        """Return once every delivery has its audit record. Fails unless their outcomes are the right ones."""
        outcomes: Counter[str] = Counter()
        while outcomes.total() < orders.count:
            self._poll_until_quiet(worker, orders.count)
            outcomes = self._read()
        completed = 0 if replay else orders.distinct
        expect("audit records", outcomes, Counter(completed=completed, duplicate=orders.count - completed))

    @property
    def first(self) -> Poll:
        return next(poll for poll in self._polls if poll.judged or self._started)

    @property
    def last(self) -> Poll:
        return next(poll for poll in self._polls if poll.judged == self._polls[-1].judged)

    @property
    def half_way(self) -> Poll:
        return next(poll for poll in self._polls if 2 * poll.judged >= self._polls[-1].judged)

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
        polls, began, partitions = self._polls, time.time(), len(self._starts)
        while True:
            ends = self._trial.kafka.ends(self._trial.audit, partitions)
            if not polls or ends != polls[-1].ends:
                polls.append(Poll(time.time(), ends, worker.cpu(), worker.peak_mb()))
            worker.check()
            if time.time() - polls[-1].at > _STALL:
                raise worker.failure(f"committed nothing for {_STALL} s")
            if sum(ends) - sum(self._starts) >= count and time.time() - max(began, polls[-1].at) > _QUIET:
                return
            time.sleep(max(_POLL, partitions / 1000))

    def _read(self) -> Counter[str]:
        outcomes: Counter[str] = Counter()
        offsets = [array("q") for _ in self._starts]
        for message in self._trial.kafka.read(self._trial.audit, self._starts):
            # What was committed after the last poll is left for the next round.
            if message.offset() < self._polls[-1].ends[message.partition()]:
                outcomes[orjson.loads(message.value())["outcome"]] += 1
                offsets[message.partition()].append(message.offset())
        self._polls = [poll._replace(judged=sum(map(bisect_left, offsets, poll.ends))) for poll in self._polls]
        return outcomes


def feed(trial: Trial, topic: str, worker: Worker, orders: Orders) -> Stopwatch:
    """Hand a running worker these orders all at once, and wait until it has done them."""
    release, stopwatch = trial.kafka.stage(topic, orders.records(trial.kafka.partitions(topic))), Stopwatch(trial)
    stopwatch.start(worker)
    release()
    stopwatch.wait(worker, orders)
    return stopwatch
