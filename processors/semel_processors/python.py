"""A user's function as a step, named in TOML."""

import inspect
import re
from collections.abc import Callable
from importlib import import_module
from typing import Any

from semel import ConfigError, Event
from semel.steps import Duration, Function, Kind, check_function, checked, seconds


class Python(Function):
    """Call `function` with the event. Only its author knows its `kind`, so that has no default."""

    @checked
    def __init__(self, function: str | Callable[[Event], Any], *, kind: Kind, window: Duration | None = None) -> None:
        if kind == "keyed" and window is None:
            raise ConfigError('window is missing. Set it to how long the receiver remembers a key, such as "24h".')
        if kind != "keyed" and window is not None:
            raise ConfigError('window is for keyed steps alone. Remove it, or set kind = "keyed".')
        self._name = function if isinstance(function, str) else getattr(function, "__name__", "a function")
        found = _load(function) if isinstance(function, str) else function
        try:
            check_function(found, ("the event",), self._name)
        except ConfigError as error:
            raise ConfigError(f"function: {error}") from None
        super().__init__(found, kind, None if window is None else seconds(window, "window"))

    def preview(self, event: Event) -> str:
        return f"would call {self._name}"


def _load(reference: str) -> Any:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", reference) or ".py:" in reference:
        raise ConfigError(f'function: write "{reference}" as "module:attribute", such as "shop.steps:index".')
    module, path = reference.split(":")
    try:
        found: Any = import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise ConfigError(
                f'function: there is no module "{error.name}". Install it, or add its folder to PYTHONPATH.'
            ) from None
        raise ConfigError(f'function: importing "{module}" raised {type(error).__name__}: {error}') from error
    for name in path.split("."):
        if not hasattr(found, name):
            own = [n for n, f in inspect.getmembers(found, inspect.isfunction) if f.__module__ == module]
            fix = f"Choose from: {', '.join(own)}." if own else "Define it there."
            raise ConfigError(f'function: "{module}" has no "{path}". {fix}')
        found = getattr(found, name)
    return found
