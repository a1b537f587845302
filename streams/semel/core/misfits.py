"""Say why an event does not fit its model: by its fields' names, and with none of its content."""

import re
import traceback
from collections.abc import Collection, Mapping
from typing import Any

import msgspec
from pydantic import ValidationError

from semel.core.errors import Invalid
from semel.core.schemas import nodes
from semel.core.secrets import scrub
from semel.core.signals import Signal

_MOST = 5
_LONGEST = 200
_NAME = re.compile(r"[A-Za-z_][\w-]{0,63}", re.ASCII)
#: What Pydantic's messages take from the event. The rest of their context is from the model.
_FROM_THE_EVENT = ("error", "reason", "encoding_error", "tz_actual", "attribute")
_NAMING = ("validation_alias", "name", "cls", "class_name", "model_name", "type")
_PLACE = re.compile(r"(?s)(.*?)(?: - at (`key` in )?`\$\.?([^`]*)`)?")
_VALUE = re.compile(r"(?s)(Invalid (?:enum )?value|Object contains unknown field) (.*)")


def names_in(schema: Any) -> frozenset[str]:
    """The names that a model declares. Any other in an error's path is the key of a dict, and so is content."""
    found: list[Any] = []
    for node in nodes(schema):
        found += [*node, *(node.get(name) for name in _NAMING)]  # its keys are fields' names and unions' tags
    return frozenset(_texts(found))


def of_pydantic(error: ValidationError, names: Collection[str]) -> Invalid:
    problems = error.errors(include_input=False)
    told = [_at(_path(problem, names), _cause(problem)) for problem in problems[:_MOST]]
    more = f"; and {len(problems) - _MOST} more" if len(problems) > _MOST else ""
    return _misfit("; ".join(told) + more)


def of_msgspec(error: msgspec.ValidationError) -> Invalid:
    cause, text = error.__cause__, str(error)
    found = _PLACE.fullmatch(text if cause is None else text.removeprefix(str(cause)))
    message, _, path = found.groups("") if found else ("", "", "")
    if cause is not None:
        message = raised(cause)
    elif quoted := _VALUE.fullmatch(message):
        message = message if quoted[1].endswith("field") and _NAME.fullmatch(quoted[2][1:-1]) else quoted[1]
    return _misfit(_at(path, message))


def raised(error: BaseException, by: str = "a validator") -> str:
    """An exception's message is shown if it stands in the code as it is. One that was put together may hold content."""
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    name = type(error).__name__
    where = f" in {codes[-1].co_name}()" if codes and not codes[-1].co_filename.startswith(_HERE) else ""
    text = error.args[0] if error.args and isinstance(error.args[0], str) else ""
    fixed = isinstance(error, Signal) or any(text in code.co_consts for code in codes)
    shown = f": {scrub(text)[:_LONGEST]}" if text and fixed else ""
    return f"{by} raised {name}{where}{shown}".encode(errors="backslashreplace").decode()


_HERE = raised.__code__.co_filename.removesuffix("misfits.py")


def _misfit(problems: str) -> Invalid:
    return Invalid(f"it does not fit the model: {problems.removesuffix('.')}.")


def _at(path: str, cause: str) -> str:
    return f'"{path}": {cause}' if path else cause


def _path(problem: Mapping[str, Any], names: Collection[str]) -> str:
    path, parts = "", problem["loc"]
    for number, part in enumerate(parts, 1):
        unknown_field = number == len(parts) and problem["type"] in ("extra_forbidden", "unexpected_keyword_argument")
        if isinstance(part, int):
            path += f"[{part}]"
        elif part != "[key]":
            path += f".{part}" if part in names or (unknown_field and _NAME.fullmatch(part)) else ".*"
    return path.removeprefix(".")


def _cause(problem: Mapping[str, Any]) -> str:
    kind, message, context = problem["type"], problem["msg"], problem.get("ctx", {})
    if isinstance(error := context.get("error"), BaseException):
        return raised(error)
    if kind == "union_tag_invalid":
        return f"{context['discriminator']} should be one of {context['expected_tags']}"
    if "url" not in problem:  # which only Pydantic's own errors have
        return f"a validator raised the error {kind}"
    for name in context.keys() & _FROM_THE_EVENT:
        message = message.partition(str(context[name]) or "\0")[0].rstrip(",: ").removesuffix(", got")
    return str(message)[:_LONGEST]


def _texts(found: Any) -> list[str]:
    if isinstance(found, list):
        return [text for each in found for text in _texts(each)]
    name = found.__name__ if isinstance(found, type) else getattr(found, "value", found)  # a tag may be an enum
    return [name] if isinstance(name, str) else []
