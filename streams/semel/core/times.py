"""Times as expressions have them: read from ISO 8601 text, and compared with no digit lost."""

import re
from datetime import UTC, datetime, time
from typing import Any, Self

from semel.core.errors import Invalid
from semel.core.scalars import scalar_text

ENDLESS = {"infinity": 1, "-infinity": -1}

_FRACTION = re.compile(r"(?<=\d\d)[.,](\d+)", re.ASCII)
_WHOLE_SECONDS = re.compile(r"(.*?\d\d:\d\d:\d\d)(?:\.\d+)?(.*)")


class Time(str):
    """A datetime or a time of day in ISO 8601. It is compared as a time, and not as text."""

    source: datetime | time
    #: The digits past the microseconds, which `source` has no room for. The last is not 0.
    beyond: str

    @classmethod
    def of(cls, source: datetime | time, beyond: str = "") -> Self:
        text = scalar_text(source)
        if beyond:
            text = _WHOLE_SECONDS.sub(rf"\g<1>.{source.microsecond:06}{beyond:0<3}\g<2>", text)
        self = cls(text)
        self.source, self.beyond = source, beyond
        return self

    @classmethod
    def read(cls, text: str, kind: type[datetime] | type[time]) -> Self:
        """Raises `ValueError`."""
        fraction = _FRACTION.search(text)
        return cls.of(kind.fromisoformat(text), fraction[1][6:].rstrip("0") if fraction else "")

    def in_utc(self) -> "Time":
        """The one spelling of an instant. Any other time stays as it is."""
        if not (isinstance(self.source, datetime) and self.source.utcoffset()):
            return self
        try:
            return Time.of(self.source.astimezone(UTC), self.beyond)
        except OverflowError:
            raise Invalid("a time is outside the years 1 to 9999 in UTC. Send it as text.") from None


Time.__name__ = "str"  # JMESPath tells a type by its name


def time_ranks(texts: list[str]) -> list[tuple[Any, ...]]:
    """What they are sorted by. At least one is a `Time`, and the others are read as its like."""
    kind = datetime if any(type(text) is Time and isinstance(text.source, datetime) for text in texts) else time
    example = "2026-01-02T03:04:05Z" if kind is datetime else "03:04:05"
    ranks: list[tuple[Any, ...]] = []
    naive = set()
    for text in texts:
        if text in ENDLESS:
            ranks.append((ENDLESS[text],))
            continue
        try:
            found = text if type(text) is Time and isinstance(text.source, kind) else Time.read(text, kind)
        except ValueError:
            raise Invalid(f"it compares a time with text that is no time. Write it like '{example}'.") from None
        naive.add(found.source.tzinfo is None)
        # Python compares two times of one zone by their clocks, which go back in autumn.
        ranks.append((0, found.in_utc().source, found.beyond))
    if len(naive) > 1:
        raise Invalid("it compares a time that has an offset with one that has none. Give both an offset, or neither.")
    return ranks
