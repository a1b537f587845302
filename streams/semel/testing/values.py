"""Keys and times as a test writes them."""

import math
from contextlib import suppress
from datetime import datetime
from typing import Any
from uuid import UUID

from semel.core import keys
from semel.core.errors import ConfigError
from semel.core.expressions import Expression

_Part = str | int | UUID
#: A key's one part, or all of its parts.
Key = _Part | tuple[_Part, ...] | list[_Part]


def parts_of(key: Key, option: str = "key") -> tuple[str, ...]:
    """As the engine reads an event's key, so that `1` and `"1"` are one."""
    no_event: Any = None
    return keys.Key([Expression(lambda _: key, option)], option)(no_event)


def seconds_of(time: datetime | str | float, option: str) -> float:
    """Since 1970."""
    if isinstance(time, int | float) and 0 <= time < math.inf:
        return float(time)
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(str(time))).tzinfo is not None:
            return max(0.0, moment.timestamp())
    raise ConfigError(
        f'{option}: "{time}" will not do. Give a time with its zone, such as "2026-03-01T09:00:00Z" '
        "or `sim.now - timedelta(minutes=5)`."
    )
