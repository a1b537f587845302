"""How long to wait after a call that raised."""

import math
from contextlib import suppress
from datetime import date, timedelta
from typing import Any

from semel.core.durations import seconds
from semel.core.errors import ConfigError
from semel.core.signals import Signal

#: A wait of more than ten years is a way to say never, or a time that was mistaken for a length.
LONGEST_WAIT = 3653 * 86400


def asked_wait(error: BaseException) -> tuple[float, str]:
    """The seconds in an error's `after`, and what to add to its message if they cannot be kept.

    What is no length of time asks for none, and is no reason for doubt.
    """
    asked = None
    with suppress(Exception):  # a client's error may look its attributes up in a reply
        asked = getattr(error, "after", None)
    length = _length(asked)
    if length is None:
        ignored = ' (its `after` was ignored: give a length of time, such as 30 or "2h")'
        return 0, ignored if isinstance(error, Signal) else ""
    if length > LONGEST_WAIT:
        return length, " (its `after` is a date, or over ten years: give a length of time)"
    return length, ""


def probe_wait(error: BaseException) -> float:
    """As `asked_wait`, in an outage. That cannot fail an event, so a wait with no end gives way to probes."""
    wait, _ = asked_wait(error)
    return wait if wait <= LONGEST_WAIT else 0


def back_off(attempt: int, jitter: float) -> float:
    """Seconds to wait after a failed attempt: a quarter, doubling up to a minute. `jitter` is in [0, 1)."""
    return min(0.25 * 2.0 ** min(attempt - 1, 10), 60) * (1 + jitter / 4)


def patient_wait(waited: float) -> float:
    """Seconds until the next look, for an event that has waited so long for another."""
    return min(max(waited / 2, 0.1), 60)


def _length(asked: Any) -> float | None:
    if isinstance(asked, date):
        return math.inf
    with suppress(OverflowError, TypeError, ValueError):  # also text, as a Retry-After header has it
        number = asked.total_seconds() if isinstance(asked, timedelta) else float(asked or 0)
        return None if math.isnan(number) else max(number, 0)
    with suppress(ConfigError, OverflowError, TypeError, ValueError):
        return seconds(asked, "after")
    return math.inf if isinstance(asked, int) and asked > 0 else None
