"""Find out which fields of an event a pipeline and its steps read, without running them."""

import gc
from collections import deque
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import TypeVar

from semel.core.expressions import Expression
from semel.core.syntax import Node, parse
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.stage import Stage

T = TypeVar("T")

#: The names that lead to a field, such as ("order", "id").
Field = tuple[str, ...]

# A step may hold anything, such as a model or a large table. Its expressions are never far away, or among so many.
_MOST_OBJECTS = 100_000
_LARGEST_CONTAINER = 10_000


def expressions_of(pipeline: Pipeline) -> Iterator[Expression]:
    """Those that are evaluated for an event, so not `split`. A step declares none, so what it holds is searched."""
    yield from (*pipeline.key, *pipeline.order_by, *pipeline.compare, *filter(None, [pipeline.when]))
    yield from held_in(pipeline.stages, Expression)


def held_in(stages: Iterable[Stage], kind: type[T]) -> Iterator[T]:
    """The objects of a kind that these steps hold, however they do."""
    waiting, seen = deque[object](stages), dict[int, object]()
    while waiting and len(seen) < _MOST_OBJECTS:
        if isinstance(thing := waiting.popleft(), kind):
            yield thing
        elif len(held := _held_by(thing)) <= _LARGEST_CONTAINER:
            for each in held:
                if id(each) not in seen and not isinstance(each, str | int | float | bytes):
                    seen[id(each)] = each
                    waiting.append(each)


def fields_of(expressions: Iterable[Expression]) -> list[Field]:
    """What they read, each with the fields on the way to it. Nothing is known of a Python function."""
    found: list[Field] = []
    for expression in expressions:
        if not expression.is_function:
            _follow(parse(expression.text), (), found)
    return list(dict.fromkeys(found))


def innermost(fields: list[Field]) -> list[Field]:
    """Those that are not just on the way to another."""
    outer = {field[:-1] for field in fields}
    return [field for field in fields if field not in outer]


def _held_by(thing: object) -> list[object]:
    if isinstance(thing, ModuleType | Pipeline):  # these lead to everything, other pipelines' steps too
        return []
    if isinstance(thing, FunctionType):
        named = [thing.__globals__.get(name) for name in _names(thing.__code__)]
        return [*named, thing.__closure__, thing.__defaults__, thing.__kwdefaults__, vars(thing)]
    if isinstance(thing, type):
        return [*vars(thing).values(), *thing.__bases__]
    return gc.get_referents(thing)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _follow(node: Node, at: Field | None, found: list[Field]) -> Field | None:
    """The field that is a node's value, where `@` is the field `at`. None stands for any other value."""
    if at is None:
        return None
    children = node["children"]
    match node["type"]:
        case "field":
            found.append((*at, node["value"]))
            return found[-1]
        case "current" | "identity":
            return at
        case "subexpression" | "index_expression" | "pipe":
            for child in children:
                at = _follow(child, at, found)
            return at
        case "projection" | "filter_projection" | "value_projection":
            children = children[:1]  # the others read its items
        case "slice" | "expref":
            children = []
    for child in children:
        _follow(child, at, found)
    return None
