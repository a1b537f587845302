"""What a partition waits for that is no event's fault. It is kept in the ledger, where `semel status` reads it."""

import asyncio
import logging
from collections.abc import Callable
from typing import NamedTuple

from semel.core.audit import printable
from semel.core.errors import Invalid
from semel.core.signals import outage_behind
from semel.core.waits import probe_wait
from semel.formats.registry.waiting import pending_behind
from semel.ledger.formats import OUTAGES
from semel.ledger.ledger import Ledger
from semel.ledger.outages import Outage, Waiter, encode_outages, read_outages
from semel.log import LogError
from semel.pipeline.pipeline import Pipeline

logger = logging.getLogger("semel")

FIRST_PROBE, SLOWEST_PROBE = 0.25, 5.0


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
    partition: int = 0  # of a topic that is read


class _Probe(NamedTuple):
    gap: float
    due: float  # by the loop's clock
    lapse: asyncio.TimerHandle


class Outages:
    def __init__(
        self, pipeline: Pipeline, run: str, now: Callable[[], float], ledger: Ledger, changed: Callable[[], None]
    ) -> None:
        """Of a former owner's outages, it keeps the waits that steps asked for. The rest show again if they last."""
        self._pipeline = pipeline.name
        self._run = run
        self._now = now
        self._ledger = ledger
        self._changed = changed
        self._probes: dict[Wait, _Probe] = {}
        self.current: dict[Wait, Outage] = {}
        steps = {stage.name for stage in pipeline.stages}
        if data := ledger.get(OUTAGES):
            lasting = (each for each in read_outages(data)[1] if each.name in steps and (each.until or 0) > self._now())
            self.current = {Wait(each.waiter, each.name): each for each in lasting}
            self._store()

    def begin(self, what: Wait, error: str, wait: float = 0) -> None:
        """It lasts until `end`."""
        earlier, now = self.current.get(what), self._now()
        since, until = (earlier.since, earlier.until) if earlier else (now, None)
        if earlier is None or wait or until:
            until = max(until or 0, now + wait) if wait else None
            self.current[what] = Outage(what.waiter, what.name, printable(error), since, until)
            self._store()

    def probed(self, what: Wait, error: str, wait: float) -> float:
        """An attempt has met an outage. Returns the seconds until the next, and ends the outage if none comes."""
        loop, probe = asyncio.get_running_loop(), self._probes.get(what)
        gap, delay = probe.gap if probe else FIRST_PROBE, self.remaining(what)
        if not delay:
            gap, delay = min(2 * gap, SLOWEST_PROBE), gap
        delay = max(delay, wait)
        if probe is None:
            self.begin(what, error)
            outage = self.current[what]
            logger.warning('In "%s", %s waits for an outage to end: %s', self._pipeline, outage.subject, outage.error)
        else:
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
        if (outage := self.current.pop(what, None)) is not None:
            self._store()
            if probe := self._probes.pop(what, None):
                probe.lapse.cancel()
                logger.info('In "%s", %s waits no more.', self._pipeline, outage.subject)

    def _store(self) -> None:
        self._ledger.put(OUTAGES, encode_outages(self._run, self.current.values()))
        self._changed()
