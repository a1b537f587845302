"""Group dead letters whose reasons differ only in the parts that vary, such as ids and numbers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from semel.core.causes import VARYING
from semel.operations.dead_letters.letter import ANY, Letter, Position

_DIGITS = re.compile(r"\d+")
#: Quoted text is a field's name if there are this few of them, and otherwise a value.
_FEW = 5
#: Of one pipeline's outcome. Any further ones are counted together.
_MOST_SHAPES = 500


@dataclass
class Cause:
    """Times are in seconds since the epoch."""

    pipeline: str
    outcome: str
    step: str | None
    reason: str  # with `*` where its letters differ
    count: int
    first: float
    last: float
    example: Position


@dataclass
class _Group:
    parts: list[str]  # fixed and varying in turn
    cause: Cause

    def add(self, parts: list[str], letter: Letter) -> None:
        if parts != self.parts:
            self.parts = [own if own == part else _folded(own) for own, part in zip(self.parts, parts, strict=True)]
        cause = self.cause
        cause.count, cause.first, cause.last = (
            cause.count + 1,
            min(cause.first, letter.first),
            max(cause.last, letter.last),
        )


class _Shape:
    """The reasons that have the same fixed text."""

    def __init__(self, parts: list[str], letter: Letter) -> None:
        self._all = _empty(parts, letter)
        self._named: dict[tuple[str, ...], _Group] = {}

    def add(self, parts: list[str], letter: Letter) -> None:
        self._all.add(parts, letter)
        if len(self._named) <= _FEW:
            names = tuple(_DIGITS.sub("", part) for part in parts[1::2] if part[0] in "\"'")
            if names not in self._named:
                self._named[names] = _empty(parts, letter)
            self._named[names].add(parts, letter)

    def causes(self) -> Iterator[Cause]:
        for group in self._named.values() if len(self._named) <= _FEW else [self._all]:
            yield replace(group.cause, reason="".join(group.parts))


class Causes:
    """Its memory does not grow with the number of letters."""

    def __init__(self) -> None:
        self._kinds: dict[tuple[str, str, str | None], dict[tuple[str, ...], _Shape]] = {}

    def add(self, letter: Letter) -> None:
        shapes = self._kinds.setdefault((letter.pipeline, letter.outcome, letter.step), {})
        parts = VARYING.split(letter.reason)
        if len(shapes) >= _MOST_SHAPES and tuple(parts[::2]) not in shapes:
            parts = [ANY]
        if (fixed := tuple(parts[::2])) not in shapes:
            shapes[fixed] = _Shape(parts, letter)
        shapes[fixed].add(parts, letter)

    def commonest_first(self) -> list[Cause]:
        causes = (cause for shapes in self._kinds.values() for shape in shapes.values() for cause in shape.causes())
        return sorted(causes, key=lambda cause: (-cause.count, cause.first))


def is_of(cause: str, reason: str) -> bool:
    """Whether a letter's `reason` is a `Cause`'s, but for the parts that vary."""
    at = 0
    for number, part in enumerate(VARYING.split(reason)):
        if number % 2 and cause.startswith(_folded(part), at):
            at += len(_folded(part))
        elif cause.startswith(part, at):
            at += len(part)
        else:
            return cause == ANY
    return at == len(cause) or cause == ANY


def _empty(parts: list[str], letter: Letter) -> _Group:
    return _Group(
        parts, Cause(letter.pipeline, letter.outcome, letter.step, "", 0, letter.first, letter.last, letter.position)
    )


def _folded(part: str) -> str:
    return f"{part[0]}{ANY}{part[0]}" if part[0] in "\"'" else ANY
