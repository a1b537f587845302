"""Times and lengths of time, as an operator types and reads them."""

import re
import time
from contextlib import suppress
from datetime import datetime

from semel.core.durations import seconds
from semel.core.errors import ConfigError

_A_TIME = "a time with its zone, such as 2026-03-01T09:00:00Z"


def length(text: str, option: str) -> float:
    """As `seconds`, but a bare number is seconds."""
    return seconds(float(text) if text.isdecimal() else text, option)


def wait_of(text: str) -> float:
    """`--wait`, which may be zero."""
    return 0 if re.fullmatch(r"0+(\.0+)? ?(ms|[wdhms])?", text) else length(text, "--wait")


def instant(text: str, option: str) -> float:
    if (found := _stated(text)) is None or found < 0:
        raise ConfigError(f'{option}: "{text}" will not do. Write {_A_TIME}.')
    return found


def since_of(text: str | None, option: str = "--since") -> float | None:
    """`--since`: a time, or how long ago."""
    if text is None:
        return None
    with suppress(ConfigError):
        return time.time() - seconds(text, option)
    if (found := _stated(text)) is None:
        raise ConfigError(f'{option}: "{text}" will not do. Write how long ago, such as 2h, or {_A_TIME}.')
    return found


def age(since: float) -> str:
    """How long ago, roughly."""
    ago = max(0, time.time() - since)
    unit, size = next(((u, s) for u, s in (("d", 86400), ("h", 3600), ("m", 60)) if ago >= 2 * s), ("s", 1))
    return f"{ago // size:.0f}{unit}"


def _stated(text: str) -> float | None:
    with suppress(ValueError):
        # In the year 9999 an offset can lead past the last time that Python can write.
        if (moment := datetime.fromisoformat(text)).tzinfo is not None and moment.year < 9999:
            return moment.timestamp()
    return None
