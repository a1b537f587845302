"""Tell which errors have one cause: those that differ only in the parts that vary, such as ids and numbers."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Generic, TypeVar

T = TypeVar("T")
#: Of an error: fixed and varying in turn.
Parts = tuple[str, ...]

ANY = "*"
_KINDS_OF_ID = (
    # A random id need not have a digit, so it also goes by what stands before it.
    r"(?:(?<=[\W_][iI][dD][:=])|(?<=[\W_][iI][dD][:=] )|(?<=[tne][\W_][iI][dD] ))[\w+/=-]{8,}",
    r"[a-z]{2,7}+_(?=[a-z]*+[A-Z])[a-zA-Z]{12,}+\b",
    # A word with a digit or an @ in it. A receiver's status tells causes apart, so it is left.
    r"(?=[a-zA-Z_.+-]*+[\d@])(?<!answered )(?<!HTTP )[\w.@+-]*[\w@]",
)
_ID = rf"(?<![\w.@+-])(?:{'|'.join(_KINDS_OF_ID)})"
_IDS = re.compile(_ID, re.ASCII)
_VARYING = re.compile(rf"""("[^"]*"|(?<!\w)'[^']*'|{_ID})""", re.ASCII)
_STATUS = re.compile(r"[45]\d\d")
#: A status or quoted text is a name if there are this few of them in its place, and otherwise a value.
_FEW = 5
#: Any further ones are counted together.
_MOST_SHAPES, _MOST_OF_A_SHAPE = 500, 25


def shape(error: str) -> tuple[str, ...]:
    """An error's text without its ids, numbers and quoted parts."""
    return _parts(error)[::2]


class Causes(Generic[T]):
    """A tally for each cause, in memory that does not grow with the errors. `merge` adds its second to its first."""

    def __init__(self, merge: Callable[[T, T], object]) -> None:
        self._merge = merge
        self._shapes: dict[tuple[str, ...], _Shape[T]] = {}

    def add(self, error: str, tally: T) -> None:
        parts = _parts(error)
        if len(self._shapes) >= _MOST_SHAPES and parts[::2] not in self._shapes:
            parts = (ANY,)
        if (fixed := parts[::2]) not in self._shapes:
            self._shapes[fixed] = _Shape(parts, self._merge)
        self._shapes[fixed].add(parts, tally)

    def __iter__(self) -> Iterator[tuple[str, T]]:
        """Each cause, with `*` where its errors differ."""
        for each in self._shapes.values():
            for parts, tally in each.groups.values():
                yield "".join(parts), tally


class _Shape(Generic[T]):
    """The errors that have the same fixed text."""

    def __init__(self, parts: Parts, merge: Callable[[T, T], object]) -> None:
        self._merge = merge
        #: For each part that is taken for a name, the names so far.
        self._names = {n: set[str]() for n in range(1, len(parts), 2)}
        self.groups: dict[tuple[str, ...], tuple[Parts, T]] = {}

    def add(self, parts: Parts, tally: T) -> None:
        if not self._put(parts, tally):
            return
        while self._names:
            place = max(self._names, key=lambda n: len(self._names[n]))
            if len(self._names[place]) <= _FEW and len(self.groups) <= _MOST_OF_A_SHAPE:
                break
            del self._names[place]
            groups, self.groups = self.groups, {}
            for group in groups.values():
                self._put(*group)

    def _put(self, parts: Parts, tally: T) -> bool:
        """Returns whether that makes a new group."""
        names = tuple([_name(parts[n], parts[n - 2] if n > 2 else "") for n in self._names])
        if (group := self.groups.get(names)) is None:
            self.groups[names] = parts, tally
            for known, name in zip(self._names.values(), names, strict=True):
                known.add(name)
            return True
        if parts != group[0]:
            self.groups[names] = tuple(map(_common, group[0], parts)), group[1]
        self._merge(group[1], tally)
        return False


def is_of(cause: str, error: str) -> bool:
    """Whether `error` is `cause`, but for the parts that vary."""
    at = 0
    for number, part in enumerate(_parts(error)):
        forms = (_folded(part), _masked(part), part) if number % 2 else (part,)
        if (form := next((each for each in forms if cause.startswith(each, at)), None)) is None:
            return cause == ANY
        at += len(form)
    return at == len(cause) or cause == ANY


def mentions(error: str, text: str) -> bool:
    """Whether `text` is a part of `error`, in any case. Its `*` stands for any text."""
    error, at = error.casefold(), 0
    for piece in text.casefold().split(ANY):
        if (at := error.find(piece, at)) < 0:
            return False
        at += len(piece)
    return True


@lru_cache(256)
def _parts(error: str) -> Parts:
    return tuple(_VARYING.split(error))


@lru_cache(256)
def _name(part: str, before: str) -> str:
    return _folded(part) if before[:-1].endswith(("_id", "-id", "Id", "ID")) else _masked(part)


def _masked(part: str) -> str:
    if part[0] not in "\"'":
        return part if _STATUS.fullmatch(part) else ANY
    return _IDS.sub(lambda id: _masked(id[0]), part)


def _common(one: str, other: str) -> str:
    if one == other or one in (ANY, f'"{ANY}"'):
        return one
    return masked if (masked := _masked(one)) == _masked(other) else _folded(one)


def _folded(part: str) -> str:
    return f"{part[0]}{ANY}{part[0]}" if part[0] in "\"'" else ANY
