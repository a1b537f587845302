"""What a partition waits for that is no event's fault. It is kept in the ledger, where `semel status` reads it."""

import asyncio
import logging
from collections.abc import Callable, Collection
from dataclasses import asdict, dataclass, fields
from typing import Literal, NamedTuple

from semel.core.audit import printable
from semel.core.errors import Invalid
from semel.core.json import dumps, loads
from semel.core.signals import outage_behind
from semel.core.transitions import probe_wait
from semel.ledger.formats import OUTAGES
from semel.ledger.ledger import Ledger
from semel.log import LogError

logger = logging.getLogger("semel")

FIRST_PROBE, SLOWEST_PROBE = 0.25, 5.0

#: A step's calls, its `verify`, what is asked of an event before it starts a step, or the reading of records.
Waiter = Literal["call", "verify", "start", "read"]


class CannotRead(LogError):
    """One of a pipeline's functions cannot answer for now, so nothing can be said of its records yet."""

    def __init__(self, cause: str, wait: float) -> None:
        super().__init__(cause)
        self.wait = wait


def raise_if_outage(error: Invalid) -> None:
    if signal := outage_behind(error):
        raise CannotRead(printable(str(signal)), probe_wait(signal)) from None


@dataclass(frozen=True)
class Outage:
    waiter: Waiter
    name: str  # the step, or the topic that is read
    error: str
    since: float
    until: float | None = None  # the end of the wait that a step asked for

    @property
    def subject(self) -> str:
        return {"read": 'the reading of "{}"', "verify": 'verify of "{}"'}.get(self.waiter, 'step "{}"').format(
            self.name
        )


def decode(data: bytes) -> tuple[str, list[Outage]]:
    """The run that wrote a record, and its outages."""
    record, names = loads(data), [field.name for field in fields(Outage)]
    return record["run"], [Outage(**{name: each.get(name) for name in names}) for each in record["outages"]]


class Wait(NamedTuple):
    waiter: Waiter
    name: str
    partition: int = 0  # of a topic that is read


class _Probe(NamedTuple):
    gap: float
    due: float  # by the loop's clock
    lapse: asyncio.TimerHandle


class Outages:
    def __init__(self, pipeline: str, run: str, now: Callable[[], float], changed: Callable[[], None]) -> None:
        self._pipeline = pipeline
        self._run = run
        self._now = now
        self._changed = changed
        self._ledger: Ledger | None = None
        self._probes: dict[Wait, _Probe] = {}
        self.current: dict[Wait, Outage] = {}

    def keep_in(self, ledger: Ledger, steps: Collection[str]) -> None:
        """Of a former owner's outages, keep the waits that steps asked for. The rest show again if they last."""
        self._ledger = ledger
        if data := ledger.get(OUTAGES):
            lasting = (each for each in decode(data)[1] if each.name in steps and (each.until or 0) > self._now())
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
        assert self._ledger is not None
        outages = list(map(asdict, self.current.values()))
        self._ledger.open[OUTAGES] = dumps({"run": self._run, "outages": outages}) if outages else None
        self._changed()
