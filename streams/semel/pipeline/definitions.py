"""What a step is made of, found without running it. It shows whether two processes have one version of the step."""

import gc
import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import TypeVar

from semel.core import keys
from semel.core.expressions import Expression
from semel.pipeline.functions import BatchFunction, Function
from semel.pipeline.inspection import nested
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.stage import Stage

T = TypeVar("T")

_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}.{sys.version_info.micro}-O{sys.flags.optimize}:"
# A step may hold anything, such as a model or a large table. Its expressions are never far away, or among so many.
_MOST_OBJECTS = 100_000
_LARGEST_CONTAINER = 10_000


def definition(stage: Stage) -> Iterator[str]:
    """A digest of each of its expressions, or of its function's own code. Addresses and secrets are no part of it."""
    step = stage.step
    if isinstance(step, Function | BatchFunction):
        expressions: Iterable[Expression] = filter(None, [stage.when])
        if code := getattr(step.function, "__code__", None):
            yield _PYTHON + _digest(*_parts(code))
    else:
        expressions = held_in([stage], Expression)
    yield from (_digest(each.definition) for each in expressions)


def differs(stage: Stage, wanted: Collection[str]) -> bool:
    """Whether it lacks a part of another's `definition`. Code that another Python has compiled says nothing."""
    missing = {part for part in wanted if ":" not in part or part.startswith(_PYTHON)}
    for part in definition(stage):
        missing.discard(part)
        if not missing:
            break
    return bool(missing)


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


def _digest(*parts: str) -> str:
    return keys.digest(parts)[:6].hex()


def _parts(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _parts(constant)
        elif isinstance(constant, str | int | float):
            yield ascii(constant)
    yield code.co_code.hex()


def _held_by(thing: object) -> list[object]:
    if isinstance(thing, ModuleType | Pipeline):  # these lead to everything, other pipelines' steps too
        return []
    if isinstance(thing, FunctionType):
        named = [thing.__globals__.get(name) for code in nested(thing.__code__) for name in code.co_names]
        return [*named, thing.__closure__, thing.__defaults__, thing.__kwdefaults__, vars(thing)]
    if isinstance(thing, type):
        return [*vars(thing).values(), *thing.__bases__]
    return gc.get_referents(thing)
