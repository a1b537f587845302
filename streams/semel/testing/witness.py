"""How each call ended. A worker keeps little of that, and nothing after a crash."""

import asyncio
import logging
import traceback
from collections.abc import Iterable, Sequence
from typing import Any

from semel.core.event import Event
from semel.core.secrets import scrub
from semel.core.signals import Hold, Signal, Skip
from semel.core.tracebacks import own_frames
from semel.testing.points import StepName

logger = logging.getLogger("semel.testing")

#: A step, and an event's key.
CallName = tuple[StepName, tuple[str, ...]]


class Witness:
    """`shown` has the places whose tracebacks are in the log already, which several worlds may share."""

    def __init__(self, shown: set[object]) -> None:
        self._shown = shown
        #: The result of each call that had its effect.
        self.returned: dict[CallName, Any] = {}
        #: The traceback of each call whose last attempt raised.
        self.raised: dict[CallName, str] = {}

    def note_result(self, step: StepName, events: Iterable[Event], result: Any) -> None:
        for event in events:
            self.returned[step, event.key] = result
            self.raised.pop((step, event.key), None)

    def note_error(self, step: StepName, events: Sequence[Event], error: BaseException) -> None:
        """pytest shows the log of a test that fails, so that is where the traceback goes."""
        frames = list(traceback.walk_tb(error.__traceback__))
        own = frames[len(frames) - own_frames(error) :]
        cancelled = isinstance(error, asyncio.CancelledError)
        if cancelled and not own:
            return
        summary = traceback.TracebackException.from_exception(error)
        if own:
            summary.stack = traceback.StackSummary.from_list(summary.stack[-len(own) :])
        text = scrub("".join(summary.format()))
        self.raised |= {(step, event.key): text for event in events}
        place = step, type(error), tuple((frame.f_code, line) for frame, line in own or frames)
        usual = isinstance(error, Skip | Hold) or (isinstance(error, Signal) and not own)
        if not usual and place not in self._shown:
            self._shown.add(place)
            what = "was cancelled, at its timeout or by a stop" if cancelled else "raised"
            logger.warning('Step "%s" of "%s" %s:\n%s', *step, what, text)
