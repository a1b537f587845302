"""What a partition waits for that is no event's fault. It is kept in the ledger, where `semel status` reads it."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from semel.core.audit import printable
from semel.core.errors import Invalid
from semel.core.signals import outage_behind
from semel.core.waits import probe_wait
from semel.engine.error_log import ErrorLog
from semel.formats.registry.waiting import pending_behind
from semel.ledger.formats import OUTAGES
from semel.ledger.ledger import Ledger
from semel.ledger.outages import Outage, Waiter, encode_outages, read_outages
from semel.log import LogError
from semel.pipeline.pipeline import Pipeline

FIRST_PROBE, SLOWEST_PROBE = 0.25, 5.0
#: A former owner's outage is over if nothing has met it for this many seconds.
UNCONFIRMED_FOR = 2 * SLOWEST_PROBE
_SLACK = 0.05


class CannotRead(LogError):
    """The registry or one of a pipeline's functions cannot answer for now, so its records cannot be judged yet."""

    def __init__(self, cause: str, wait: float) -> None:
        super().__init__(cause)
        self.wait = wait


class Fetching(CannotRead):
    """A schema is on its way, which is no outage so far."""


def raise_if_outage(error: Invalid) -> None:
    if pending := pending_behind(error):
        raise Fetching(str(pending), pending.pause) from None
    if signal := outage_behind(error):
        raise CannotRead(printable(str(signal)), probe_wait(signal)) from None


class Wait(NamedTuple):
    waiter: Waiter
    name: str
    partition: int | None = None  # of a topic that is read


class _Probe(NamedTuple):
    gap: float
    due: float  # by the loop's clock
    lapse: asyncio.TimerHandle


#: By waiter and name, the latest `next_try` that any of a pipeline's partitions on this worker has stored.
NextTries = dict[tuple[Waiter, str], float]


class Outages:
    def __init__(
        self,
        pipeline: Pipeline,
        run: str,
        now: Callable[[], float],
        ledger: Ledger,
        changed: Callable[[], None],
        next_tries: NextTries,
        errors: ErrorLog,
    ) -> None:
        self._errors = errors
        self._pipeline = pipeline
        self._run = run
        self._now = now
        self._ledger = ledger
        self._changed = changed
        self._next_tries = next_tries
        self._probes: dict[Wait, _Probe] = {}
        self._inherited: set[Wait] = set()
        self.current: dict[Wait, Outage] = {}

    def inherit(self) -> None:
        """A former owner's outages go on, until an attempt gets through or it is clear that none is coming."""
        if not (data := self._ledger.get(OUTAGES)):
            return
        steps = {stage.name for stage in self._pipeline.stages}
        for each in read_outages(data)[1]:
            if each.waiter == "read" or each.name in steps:
                self.current[what := Wait(each.waiter, each.name, each.partition)] = each
                self._inherited.add(what)
                if each.waiter != "call":  # of which the step's gate knows more
                    wait = max(0, (each.next_try or 0) - self._now()) if each.waiter == "verify" else 0
                    asyncio.get_running_loop().call_later(wait + UNCONFIRMED_FOR, self._end_if_inherited, what)
        self._store()

    def met(
        self, what: Wait, error: str, next_in: float, asked: float = 0, raised: BaseException | None = None
    ) -> None:
        """It lasts until `end`. `asked` is a wait that the next owner has to keep too.

        Many calls and partitions meet one outage, so only the first after each `next_try` brings its record up to date.
        """
        self._errors.outage(what.waiter, what.name, error, raised)
        earlier, now, subject = self.current.get(what), self._now(), (what.waiter, what.name)
        since, until = (earlier.since, earlier.until) if earlier else (now, None)
        until = max(until or 0, now + asked) if asked else None
        same = earlier and what not in self._inherited and abs((until or 0) - (earlier.until or 0)) < 1
        if same and now < self._next_tries.get(subject, 0) - _SLACK:
            return
        self._inherited.discard(what)
        self._next_tries[subject] = now + next_in
        self.current[what] = Outage(*subject, printable(error), since, until, now + next_in, what.partition)
        self._store()

    def stopped(self, what: Wait, why: str) -> None:
        """There is no next try: it lasts until a person has acted."""
        since = self.current[what].since if what in self.current else self._now()
        self._inherited.discard(what)
        self.current[what] = Outage(what.waiter, what.name, printable(why), since, partition=what.partition)
        self._store()

    def cut_short(self, what: Wait) -> None:
        """The wait that a step asked for holds no longer."""
        if outage := self.current.get(what):
            self._next_tries.pop((what.waiter, what.name), None)
            self.current[what] = replace(outage, until=None, next_try=self._now())
            self._store()

    def probed(self, what: Wait, error: str, wait: float, raised: BaseException | None = None) -> float:
        """An attempt has met an outage. Returns the seconds until the next, and ends the outage if none comes."""
        loop, probe = asyncio.get_running_loop(), self._probes.get(what)
        gap, delay = probe.gap if probe else FIRST_PROBE, self.remaining(what)
        if not delay:
            gap, delay = min(2 * gap, SLOWEST_PROBE), gap
        delay = max(delay, wait)
        self.met(what, error, delay, raised=raised)
        if probe is not None:
            probe.lapse.cancel()
        lapse = loop.call_later(delay + 12 * SLOWEST_PROBE, self.end, what)
        self._probes[what] = _Probe(gap, loop.time() + delay, lapse)
        return delay

    def remaining(self, what: Wait) -> float:
        """The seconds until the next attempt is due."""
        probe = self._probes.get(what)
        left = probe.due - asyncio.get_running_loop().time() if probe else 0
        return left if left > 0.002 else 0  # timers may fire a little early

    def eased(self, what: Wait) -> None:
        """An attempt got through, so the next that does not is repeated soon."""
        if probe := self._probes.get(what):
            self._probes[what] = probe._replace(gap=FIRST_PROBE)

    def end(self, what: Wait) -> None:
        if self.current.pop(what, None) is not None:
            self._inherited.discard(what)
            self._store()
            if probe := self._probes.pop(what, None):
                probe.lapse.cancel()
                self._errors.recovered(what.waiter, what.name)

    def _end_if_inherited(self, what: Wait) -> None:
        if what in self._inherited:
            self.end(what)

    def _store(self) -> None:
        self._ledger.put(OUTAGES, encode_outages(self._run, self.current.values()))
        self._changed()
