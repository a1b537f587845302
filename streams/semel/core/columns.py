"""Evaluate expressions for many events at once. Plain paths are looked up with no Python code for each event."""

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any, TypeVar

from semel.core.event import Event, parsed
from semel.core.expressions import Expression, row
from semel.core.values import is_object

E = TypeVar("E", bound=Event, covariant=True)
Columns = list[Sequence[Any]]


class Events(Sequence[E]):
    """Events whose parsed values are at hand, while the events themselves are made on demand."""

    values: Sequence[Any]


def columns(expressions: Sequence[Expression]) -> Callable[[Sequence[Event]], Columns]:
    """A function that gives, for each expression, its values for all the events."""
    one_by_one = row(expressions)

    def evaluate(events: Sequence[Event]) -> Columns:
        values = events.values if isinstance(events, Events) else list(map(parsed, events))
        return look_up(expressions, values) or list(zip(*map(one_by_one, events), strict=True))

    return evaluate


def look_up(expressions: Sequence[Expression], values: Sequence[Any]) -> Columns | None:
    """None unless every expression is a plain path, which leads through nothing but plain objects."""
    found: dict[tuple[str, ...], Sequence[Any]] = {(): values}
    objects = set()
    paths = [expression.path for expression in expressions]
    if not all(paths):
        return None
    for path in paths:
        for depth, name in enumerate(path):
            if (parent := path[:depth]) not in objects and not all(map(is_object, set(map(type, found[parent])))):
                return None
            objects.add(parent)
            if (*parent, name) not in found:
                found[*parent, name] = list(map(dict.get, found[parent], repeat(name)))
    return [found[path] for path in paths]
