"""Run a user's function as a step."""

import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

from semel.core.errors import ConfigError
from semel.core.event import Event
from semel.core.signals import Retry
from semel.pipeline.step import Kind, Step
from semel.pipeline.threads import Series, Threads


class Function(Step):
    """A function of the event. A plain one runs in a thread, so that it does not block the loop."""

    def __init__(self, function: Callable[[Event], Any], kind: Kind, window: float | None = None) -> None:
        self.function = function
        self.kind = kind
        self.window = window
        self._is_async = inspect.iscoroutinefunction(function)
        self._threads = Threads()

    async def run(self, event: Event) -> Any:
        if self._is_async:
            return await self.function(event)
        if event.lane in self._threads.calls:
            raise Retry("an earlier call for this lane passed its timeout and is still running")
        return await self._threads.start(self.function, [event]).last_result()


def thread_of(step: Step, event: Event) -> Series | None:
    """A thread cannot be cancelled, so a call for this lane may have outlived its timeout."""
    return step._threads.calls.get(event.lane) if isinstance(step, Function) else None


def threads_of(step: Step) -> Threads | None:
    """For a step whose `run` does no more than call a plain function."""
    as_it_is = isinstance(step, Function) and getattr(step.run, "__func__", None) is Function.run
    return step._threads if isinstance(step, Function) and as_it_is and not step._is_async else None


def resolve(function: Callable[..., Any] | str, option: str) -> Callable[..., Any]:
    """A function, given itself or as `"module:attribute"`."""
    if not isinstance(function, str):
        return function
    if ":" not in function:
        raise ConfigError(f'{option}: "{function}" does not name a function. Write it as "module:function".')
    try:
        found: Callable[..., Any] = pkgutil.resolve_name(function)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(
            f'{option}: "{function}" cannot be loaded: {error}. '
            "The module must be installed, in the working directory or beside the TOML file."
        ) from None
    if not callable(found):
        raise ConfigError(f'{option}: "{function}" is a {type(found).__name__}. Name a function.')
    return found
