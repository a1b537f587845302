"""Fill in `${NAME}`, `${NAME:-default}` and `${file:PATH}`. `$${` is a literal `${`."""

import os
import re
from contextlib import suppress
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from semel.config.document import text_of
from semel.core.errors import ConfigError, within
from semel.core.secrets import secret

_HOLE = re.compile(r"\$\$\{|\$\{(?:file:(?!-)(?P<path>[^{}]+)\}|(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^{}]*))?\})?")
_SECRET_NAME = re.compile(r"SECRET|TOKEN|PASS(WORD|WD|PHRASE|$)|CREDENTIAL|(^|_|API)KEY$|WEBHOOK", re.IGNORECASE)


def filled(value: Any, annotation: Any = None) -> Any:
    """`value` with its texts filled in. A lone `${...}` gives a number or a boolean, if `annotation` takes one."""
    if isinstance(value, list):
        return [filled(item) for item in value]
    if isinstance(value, dict):
        table = {}
        for name, item in value.items():
            with within(name):
                table[name] = filled(item)
        return table
    if not isinstance(value, str):
        return value
    text = _HOLE.sub(_content, value)
    return _typed(text, annotation) if _HOLE.fullmatch(value) else text


def _content(hole: re.Match[str]) -> str:
    if hole[0] == "$${":
        return "${"
    if hole["path"]:
        with within(hole[0]):
            try:
                return secret(text_of(Path(hole["path"])).rstrip("\n"))
            except OSError as error:
                raise ConfigError(f"it cannot be read: {error.strerror}. Check the path.") from None
    name, default = hole["name"], hole["default"]
    if name is None:
        raise ConfigError('"${" starts ${NAME}, ${NAME:-default} or ${file:PATH}. For "${" itself, write "$${".')
    if value := os.environ.get(name):
        return secret(value) if _SECRET_NAME.search(name) else value
    if default is None:
        state = "empty" if name in os.environ else "not set"
        raise ConfigError(f"the environment variable {name} is {state}. Set it, or write ${{{name}:-default}}.")
    return default


def _typed(text: str, annotation: Any) -> str | float | bool:
    types = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    if bool in types and text.lower() in ("true", "false"):
        return text.lower() == "true"
    for number in (int, float):
        if number in types:
            with suppress(ValueError):
                return number(text)
    return text
