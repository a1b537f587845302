"""Log each new cause of trouble at once, with its traceback, and count its repeats.

A line names an event by its source position alone, since a key may be personal data.
"""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from semel.core.audit import printable
from semel.core.causes import shape
from semel.core.event import Source, spoken_source
from semel.core.tracebacks import users_traceback
from semel.ledger.outages import Waiter

logger = logging.getLogger("semel")

#: Repeats are told this often. In that time only so many new causes of a subject get a line, and the rest are counted.
_INTERVAL, _MOST_NEW = 60.0, 10
_MOST_KNOWN = 50
#: A cause is new again when it has not come for this many seconds.
_FORGET_ERROR, _FORGET_OUTAGE = 3600.0, _INTERVAL

Fate = Literal["retrying", "divided", "not_yet", "verifying", "failed", "in_doubt", "held", "invalid", "conflict"]

#: Each with its outcome in the audit, a level, and words.
_FATES: dict[Fate, tuple[str, int, str]] = {
    "retrying": ("retrying", logging.WARNING, "an event will be tried again"),
    "divided": ("retrying", logging.WARNING, "a batch will be tried again in parts"),
    "not_yet": ("retrying", logging.INFO, "an event waits for another"),
    "verifying": ("in_doubt", logging.WARNING, "an event is in doubt until verify answers"),
    "failed": ("failed", logging.ERROR, "an event failed"),
    "in_doubt": ("in_doubt", logging.ERROR, "an event is in doubt"),
    "held": ("held", logging.WARNING, "an event is held"),
    "invalid": ("invalid", logging.WARNING, "a record is invalid"),
    "conflict": ("conflict", logging.WARNING, "a record is in conflict"),
}
_WAITERS: dict[Waiter, str] = {
    "call": 'Step "{}" of "{}"',
    "start": 'What comes before step "{}" of "{}"',
    "verify": 'Verify of step "{}" of "{}"',
    "read": 'The reading of "{}" by "{}"',
}


class _Subject(NamedTuple):
    name: str | None  # a step, or a topic that is read
    fate: Fate | None = None
    waiter: Waiter | None = None


@dataclass(slots=True)
class _Tally:
    """The repeats that have not been told, and the latest of them."""

    count: int = 0
    text: str = ""
    source: Source | None = None
    at: float = 0


@dataclass
class _Causes:
    """Of one subject, so that a flood of causes hides none of another."""

    known: dict[object, _Tally] = field(default_factory=dict)  # the one that came longest ago first
    others: _Tally = field(default_factory=_Tally)
    new: int = 0
    lasts: bool = False  # an outage
    told: bool = False  # whether the log's last word is that it lasts


class ErrorLog:
    """One for a pipeline's partitions on a worker. Nothing is logged at a level above `loudest`."""

    def __init__(self, pipeline: str, loudest: int = logging.ERROR) -> None:
        self._pipeline = pipeline
        self._loudest = loudest
        self._subjects: defaultdict[_Subject, _Causes] = defaultdict(_Causes)
        self._timer: asyncio.TimerHandle | None = None

    def event(
        self, fate: Fate, step: str | None, source: Source, text: str, error: BaseException | None = None
    ) -> None:
        """A batch goes by its first event."""
        self._add(_Subject(step, fate), source, text, error)

    def outage(self, waiter: Waiter, name: str, text: str, error: BaseException | None = None) -> None:
        self._subjects[subject := _Subject(name, waiter=waiter)].lasts = True
        self._add(subject, None, text, error)

    def recovered(self, waiter: Waiter, name: str) -> None:
        causes = self._subjects[subject := _Subject(name, waiter=waiter)]
        causes.lasts = False
        if causes.told:
            causes.told = False
            self._write(logging.INFO, f"{self._who(subject)} is available again.", subject, {"outcome": "available"})

    def flush(self) -> None:
        """Tell the repeats so far."""
        if self._timer is not None:
            self._timer.cancel()
        self._timer = None
        for subject, causes in self._subjects.items():
            causes.new = 0
            for tally in (*causes.known.values(), causes.others):
                if tally.count:
                    self._tell(subject, tally)
                    tally.count = 0

    def _add(self, subject: _Subject, source: Source | None, text: str, error: BaseException | None) -> None:
        if not logger.isEnabledFor(min(self._level(subject), self._loudest)):
            return
        loop, causes, text = asyncio.get_running_loop(), self._subjects[subject], printable(text)
        self._timer = self._timer or loop.call_later(_INTERVAL, self.flush)
        cause, now = (type(error), shape(text)), loop.time()
        tally = causes.known.pop(cause, None)
        if tally and (tally.count or now - tally.at < (_FORGET_OUTAGE if subject.waiter else _FORGET_ERROR)):
            causes.known[cause] = tally
        elif causes.new >= _MOST_NEW:
            tally = causes.others
        else:
            causes.new += 1
            causes.known[cause] = tally = _Tally(0, text, source, now)
            self._tell(subject, tally, error)
            if len(causes.known) > _MOST_KNOWN and (oldest := causes.known.pop(next(iter(causes.known)))).count:
                self._tell(subject, oldest)
            return
        tally.count, tally.text, tally.source, tally.at = tally.count + 1, text, source, now

    def _tell(self, subject: _Subject, tally: _Tally, error: BaseException | None = None) -> None:
        causes, source = self._subjects[subject], tally.source
        if subject.fate:
            outcome, _, words = _FATES[subject.fate]
            said = f"{self._who(subject)}: {words}"
        else:
            causes.told = causes.lasts
            outcome, words = (
                ("unavailable", "is unavailable and waits") if causes.lasts else ("available", "had to wait")
            )
            said = f"{self._who(subject)} {words}"
        fields: dict[str, Any] = {"outcome": outcome, "error": tally.text}
        remarks = []
        if tally.count:
            fields["repeats"] = tally.count
            remarks.append(f"{tally.count:,} more time{'s' * (tally.count > 1)}")
        if tally is causes.others:
            fields["mixed"] = True
            remarks.append("for various causes")
        if source:
            fields["source"] = source._asdict()
            remarks.append(f"{'the last ' * (tally.count > 1)}at {spoken_source(source)}")
        said += f" ({', '.join(remarks)})" if remarks else ""
        trace = None
        with suppress(Exception):  # Python cannot format every error, such as one whose attributes raise
            trace = None if error is None else users_traceback(error)
        self._write(self._level(subject), f"{said}: {tally.text}", subject, fields, trace)

    def _who(self, subject: _Subject) -> str:
        if subject.name is None:
            return f'Pipeline "{self._pipeline}"'
        return _WAITERS[subject.waiter or "call"].format(subject.name, self._pipeline)

    def _level(self, subject: _Subject) -> int:
        return _FATES[subject.fate][1] if subject.fate else logging.WARNING

    def _write(
        self, level: int, said: str, subject: _Subject, fields: dict[str, Any], trace: str | None = None
    ) -> None:
        if logger.isEnabledFor(level := min(level, self._loudest)):
            named = {"topic" if subject.waiter == "read" else "step": subject.name} if subject.name else {}
            extra = {"fields": {"pipeline": self._pipeline, **named, **fields}}
            record = logger.makeRecord(logger.name, level, __file__, 0, said, (), None, extra=extra)
            record.exc_text = trace  # any formatter adds it, and none gets at the frames' variables
            logger.handle(record)
