"""Check options against their annotations, so that Python and TOML get the same errors."""

import difflib
import functools
import inspect
from collections.abc import Callable, Iterable
from typing import ParamSpec, TypeVar, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from semel.core.errors import ConfigError

P = ParamSpec("P")
R = TypeVar("R")

_PLAIN = ConfigDict(arbitrary_types_allowed=True)


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Raise a `ConfigError` that names the option when an argument is unknown, missing or of a wrong type."""
    signature = inspect.signature(function)
    named = {name: p for name, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
    options = {name for name, p in named.items() if p.kind is not p.POSITIONAL_ONLY} - {"self"}
    open_ended = len(named) < len(signature.parameters)

    @functools.cache
    def adapter(name: str) -> TypeAdapter[object]:
        return TypeAdapter(get_type_hints(function, include_extras=True)[name], config=_PLAIN)

    @functools.wraps(function)
    def check(*args: P.args, **kwargs: P.kwargs) -> R:
        given = dict(zip(named, args, strict=False)) | kwargs
        for name, value in given.items():
            if name in kwargs and name not in options and not open_ended:
                raise unknown("option", name, options)
            if name in named and name != "self":
                try:
                    adapter(name).validate_python(value, strict=True)
                except ValidationError as error:
                    raise ConfigError(f"{name}: {_expected(error)}") from None
        for name, parameter in named.items():
            if name not in given and parameter.default is parameter.empty:
                raise ConfigError(f"{name} is missing. It has no default, so set it.")
        return function(*args, **kwargs)

    return check


def unknown(what: str, name: str, known: Iterable[str]) -> ConfigError:
    """The error for a name that is none of the known ones."""
    known = sorted(known)
    close = difflib.get_close_matches(name.removeprefix("value_"), known, n=1)  # as Kafka's clients name options
    fix = f'Did you mean "{close[0]}"?' if close else f"Choose from: {', '.join(known)}."
    return ConfigError(f'there is no {what} "{name}". {fix}')


def _expected(error: ValidationError) -> str:
    # The value is left out, because it may be a secret.
    wishes = dict.fromkeys(problem["msg"].removeprefix("Input should be ") for problem in error.errors())
    if len(wishes) > 1:
        wishes.pop("callable", None)
    return f"it should be {' or '.join(wishes)}."
