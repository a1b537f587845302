"""Times and lengths of time, as an operator types and reads them."""

import re
import time

from semel.core.audit import timestamp
from semel.core.durations import seconds, time_or_ago, zoned_time
from semel.core.errors import ConfigError


def length(text: str, option: str) -> float:
    """As `seconds`, but a bare number is seconds."""
    return seconds(float(text) if text.isdecimal() else text, option)


def wait_of(text: str) -> float:
    """`--wait`, which may be zero."""
    return 0 if re.fullmatch(r"0+(\.0+)? ?(ms|[wdhms])?", text) else length(text, "--wait")


def instant(text: str, option: str) -> float:
    if (found := zoned_time(text)) is None or found < 0:
        raise ConfigError(f'{option}: "{text}" will not do. Write a time with its zone, such as 2026-03-01T09:00:00Z.')
    return found


def since_of(text: str | None, option: str = "--since") -> float | None:
    """`--since`: a time, or how long ago."""
    return None if text is None else time_or_ago(text, option, time.time())


def instant_of(at: float | None) -> str | None:
    return None if at is None else timestamp(at)


def age(since: float) -> str:
    """How long ago, roughly."""
    return _roughly(max(0, time.time() - since))


def ahead(until: float) -> str:
    """How soon, roughly."""
    return f"in {_roughly(left)}" if (left := until - time.time()) >= 1 else "now"


def _roughly(length: float) -> str:
    unit, size = next(((u, s) for u, s in (("d", 86400), ("h", 3600), ("m", 60)) if length >= 2 * s), ("s", 1))
    return f"{length // size:.0f}{unit}"
