"""The `retention` option."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from semel.core.durations import Duration, seconds
from semel.core.errors import ConfigError, within
from semel.core.options import checked

_DAY = 86400.0


@dataclass(frozen=True)
class Retention:
    """In seconds. None leaves a topic as it is."""

    audit: float | None = None
    dead_letters: float | None = None
    control: float = 7 * _DAY
    erased: float = _DAY

    @classmethod
    def of(cls, option: Mapping[str, Any]) -> Self:
        with within("retention"):
            return cls(*read_table(**option))

    @property
    def roll(self) -> float:
        """How long a segment may stay open. An erasure waits for up to three of these."""
        return self.erased / 4

    @property
    def tick(self) -> float:
        """How often a worker sees to the erasures and trims that are under way."""
        return min(self.erased / 96, 300.0)

    @property
    def grace(self) -> float:
        """A trim is this old before its records are deleted, so that other workers have read them."""
        return min(self.erased / 24, 3600.0)

    @property
    def disk(self) -> float:
        """The least time between two compactions of a local copy."""
        return self.erased / 24

    @property
    def unused(self) -> float:
        """How long a local copy that no worker uses is kept, once its pipeline has had an erasure."""
        return self.erased / 2


@checked
def read_table(
    audit: Duration | None = None,
    dead_letters: Duration | None = None,
    control: Duration = "7d",
    erased: Duration = "1d",
) -> tuple[float | None, float | None, float, float]:
    def limit(value: Duration | None, option: str) -> float | None:
        if isinstance(value, int | float) and value > 0:  # taken for seconds, 90 would delete the history at once
            raise ConfigError(f'{option}: {value} has no unit. Write it as "{value}d", say.')
        return None if value is None else math.inf if value == "forever" else seconds(value, option)

    topics = limit(audit, "audit"), limit(dead_letters, "dead_letters")
    return *topics, seconds(control, "control"), seconds(erased, "erased")
