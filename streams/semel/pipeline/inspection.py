"""What a user's function asks of its event, going by its own code. What it leaves to a helper is not seen."""

import dis
import inspect
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from semel.pipeline.step import Step

_BUILT_IN = "semel.", "semel_processors."


class Asked(NamedTuple):
    attributes: set[str]  # of the event
    texts: set[str]  # its constants, among which may be the names of steps


def functions_of(step: Step) -> list[Any]:
    return [getattr(step, name, None) for name in ("function", "run", "run_batch", "run_many", "prepare")]


def asked_by(functions: Iterable[Any], *, many: bool = False) -> Iterator[Asked]:
    """For each of these that a user wrote. With `many` they take a list of events."""
    for function in filter(callable, functions):
        while isinstance(function, partial):
            function = function.func
        function = inspect.unwrap(getattr(function, "__func__", function))
        if isinstance(function, FunctionType) and not f"{function.__module__}.".startswith(_BUILT_IN):
            code = function.__code__
            texts = {text for each in nested(code) for text in each.co_consts if isinstance(text, str)}
            yield Asked(set(_attributes(code, many=many)), texts)


def _attributes(code: CodeType, *, many: bool) -> Iterator[str]:
    """Those that it reads of its event: its first argument, or in a list's loop a name such as `e`."""
    arguments = [name for name in code.co_varnames[: code.co_argcount] if name != "self"]
    names = {"event", *arguments[:1], *(("e", "each", "ev") if many else ())}
    for each in nested(code):
        for loaded, read in pairwise(dis.get_instructions(each)):
            name = loaded.argval[-1] if "FAST" in loaded.opname and isinstance(loaded.argval, tuple) else loaded.argval
            is_variable = "FAST" in loaded.opname or "DEREF" in loaded.opname
            if is_variable and name in names and read.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                yield read.argval


def nested(code: CodeType) -> Iterator[CodeType]:
    """It, and the code of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)
