"""What is wrong with a value, and in which field."""

from typing import Any, Self

from semel.core.audit import printable
from semel.core.errors import Invalid
from semel.core.values import kind_of

#: Messages inside one another. It is the protobuf library's limit.
MAX_DEPTH = 100
TOO_DEEP = f"its messages are nested more than {MAX_DEPTH} deep, which is the limit. Flatten it."

_LONGEST_PATH = 12


class Misfit(Exception):
    """Each message, list and map that it passes on its way out adds to its path."""

    def __init__(self, problem: str) -> None:
        self._problem = problem
        self._path: list[str] = []

    def at(self, place: str | int | None) -> Self:
        """A field's name, a list's index, or None for a map's key, which is content."""
        self._path.append(f".{place}" if isinstance(place, str) else f"[{'*' if place is None else place}]")
        return self

    def invalid(self) -> Invalid:
        path = "".join(self._path[::-1][:_LONGEST_PATH]).removeprefix(".") + "..." * (len(self._path) > _LONGEST_PATH)
        return Invalid(f"{printable(path)}: {self._problem}" if path else self._problem)


def wrong(value: Any, wanted: str) -> Misfit:
    return Misfit(f"it should be {wanted}, and is {'null' if value is None else kind_of(value)}.")
