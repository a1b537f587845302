"""Run a user's function as a step."""

import asyncio
import contextvars
import inspect
import pkgutil
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from semel.core.errors import ConfigError
from semel.core.event import Event
from semel.core.signals import Retry
from semel.core.step import Kind, Step


class Function(Step):
    """A function of the event. A plain one runs in a thread, so that it does not block the loop."""

    def __init__(self, function: Callable[[Event], Any], kind: Kind, window: float | None = None) -> None:
        self.function = function
        self.kind = kind
        self.window = window
        self._is_async = inspect.iscoroutinefunction(function)
        self._threads: set[tuple[str, ...]] = set()

    def still_running(self, event: Event) -> bool:
        """A thread cannot be cancelled, so a call for this lane may have outlived its timeout."""
        return event.lane in self._threads

    async def run(self, event: Event) -> Any:
        if self._is_async:
            return await self.function(event)
        if self.still_running(event):
            raise Retry("an earlier call for this lane passed its timeout and is still running")
        lane = event.lane
        self._threads.add(lane)
        result = await self._in_thread(event, lambda: self._threads.discard(lane))
        return await result if inspect.isawaitable(result) else result

    def _in_thread(self, event: Event, ended: Callable[[], None]) -> asyncio.Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()

        def call() -> None:
            try:
                result = self.function(event)
            except BaseException as error:
                ended()
                future.set_exception(error)
            else:
                ended()
                future.set_result(result)

        # Not a pool: a pool's threads hold up the exit, and hung calls would use it up.
        threading.Thread(target=contextvars.copy_context().run, args=[call], daemon=True).start()
        return asyncio.wrap_future(future)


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
