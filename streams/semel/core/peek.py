"""Read a few fields of JSON documents and skip the rest, which is several times quicker than parsing them.

What is skipped is barely checked, so a document that gives values here may still be refused by `loads`.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import msgspec

from semel.core.columns import Columns
from semel.core.json import may_be_deep

Path = tuple[str, ...]
Peek = Callable[[Sequence[bytes]], Columns | None]


def peeker(paths: Sequence[Path]) -> Peek:
    """A function that gives a column for each path, or None unless all hold nothing but text and integers."""
    try:
        decode = msgspec.json.Decoder(_shape(paths)).decode
    except ValueError:
        return lambda _: None
    getters = [attrgetter(".".join(map(_attribute, path))) for path in paths]

    def peek(documents: Sequence[bytes]) -> Columns | None:
        if may_be_deep(documents):  # skipping recurses in C
            return None
        try:
            found = list(map(decode, documents))
        except (msgspec.MsgspecError, ValueError, RecursionError):
            return None
        return [list(map(getter, found)) for getter in getters]

    return peek


def _shape(paths: Sequence[Path]) -> Any:
    """Raises `ValueError` for an empty path, one that goes on where another ends, or a name that msgspec refuses."""
    if not all(paths):
        raise ValueError
    fields = {}
    for name in dict.fromkeys(path[0] for path in paths):
        rests = [path[1:] for path in paths if path[0] == name]
        fields[name] = _shape(rests) if any(rests) else int | str
    names = {_attribute(name): name for name in fields}
    return msgspec.defstruct("Shape", list(zip(names, fields.values(), strict=True)), rename=names, gc=False)


def _attribute(name: str) -> str:
    return f"f{name.encode().hex()}"
