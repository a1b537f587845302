"""What is wrong with a value that a schema reads or writes, and in which field."""

from collections.abc import Sequence
from typing import Any, Self

from semel.core.audit import printable
from semel.core.errors import Invalid
from semel.core.values import kind_of

_LONGEST_PATH = 12


class Misfit(Invalid):
    """Each record, list and map that it passes on its way out adds to its path."""

    _path: tuple[str, ...] = ()

    def at(self, place: str | int | None) -> Self:
        """A field's name, a list's index, or None for a map's key, which is content."""
        self._path = (f"[{place}]" if isinstance(place, int) else ".*" if place is None else f".{place}", *self._path)
        return self

    def invalid(self) -> Invalid:
        return at_path(self._path, str(self))


def at_path(steps: Sequence[str], cause: str) -> Invalid:
    path = "".join(steps if len(steps) <= _LONGEST_PATH else [*steps[:8], " … ", *steps[-3:]]).removeprefix(".")
    return Invalid(f"{printable(path)}: {cause}" if path else cause)


def wrong(value: Any, wanted: str, fix: str = "") -> Misfit:
    return Misfit(f"it should be {wanted}, and is {'null' if value is None else kind_of(value)}. {fix}".rstrip())
