"""What an app's functions share, such as an HTTP client: opened once for each worker, and closed at its stop."""

import asyncio
import contextvars
import inspect
import logging
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, Generic, TypeVar, cast

from semel.core.errors import ConfigError, SemelError
from semel.core.secrets import scrub
from semel.core.signals import describe

T = TypeVar("T")
F = TypeVar("F")

logger = logging.getLogger("semel")

_NOTHING: Any = object()
_ONCE = "It should yield once, with the value to share."

#: Several simulations of one app may be alive, so each marks the tasks and threads that are its own.
_own: contextvars.ContextVar["Resources | None"] = contextvars.ContextVar("resources", default=None)
#: Those of the workers that are running, for a task or a thread that has no such mark.
_running: list["Resources"] = []


class Resource(Generic[T]):
    """What `@app.resource` makes of a generator function."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.name: str = getattr(function, "__name__", None) or type(function).__name__
        if not (inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function)):
            wrapped = hasattr(function, "__wrapped__")
            fix = "Remove its other decorator." if wrapped else "Write `yield` in the place of `return`."
            raise ConfigError(f'resource "{self.name}": it is no generator function. {fix}')
        try:
            inspect.signature(function).bind()
        except TypeError:
            raise ConfigError(
                f'resource "{self.name}": it is called with no arguments. Read an earlier resource by its `.value`.'
            ) from None
        self._function: Callable[[], Any] = function
        self._overrides: dict[object, Any] = {}

    def __repr__(self) -> str:
        return f'<resource "{self.name}">'

    @property
    def value(self) -> T:
        """What the generator yielded on this worker."""
        owner = _own.get()
        if owner is None and len(owners := {each for each in _running if self in each.declared}) == 1:
            [owner] = owners
        if owner is not None and self.name in owner.overrides and self in owner.declared:
            return cast(T, owner.overrides[self.name])
        if self._overrides:
            return cast(T, next(reversed(self._overrides.values())))
        if owner is None or self not in owner.declared:
            raise SemelError(
                f'resource "{self.name}" has a value only while a worker of its app runs. Read `.value` inside a '
                f"step, and not at import. In a unit test, use `with {self.name}.override(fake):`."
            )
        return cast(T, owner.value_of(self))

    @contextmanager
    def override(self, value: F) -> Iterator[F]:
        """In a test, make `value` its value in every thread. A worker that starts meanwhile does not open it."""
        self._overrides[token := object()] = value
        try:
            yield value
        finally:
            del self._overrides[token]


class Resources:
    """An app's resources on one worker. `overrides` are values by name, for those that are not to be opened."""

    def __init__(self, declared: Iterable[Resource[Any]] = (), overrides: Mapping[str, Any] | None = None) -> None:
        self.declared = list(declared)
        self.overrides = dict(overrides or {})
        self._values: dict[Resource[Any], Any] = {}
        self._holders: list[_Holder] = []
        self._lost: Future[None] = _outcome()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Let the whole process see these values."""
        _running.append(self)
        try:
            yield
        finally:
            _running.remove(self)

    def mark(self) -> None:
        """Have this task, and all that descend from it, see these values and no other worker's."""
        _own.set(self)

    def value_of(self, resource: Resource[Any]) -> Any:
        if (value := self._values.get(resource, _NOTHING)) is _NOTHING:
            raise SemelError(
                f'resource "{resource.name}" is not open. Resources open in the order of their declaration and close '
                "in reverse, so declare it above any that uses it."
            )
        return value

    async def open(self) -> None:
        """All of them in order, or else none."""
        try:
            for resource in self.declared:
                if resource._overrides:  # kept, in case the worker outlasts that block
                    self._values[resource] = resource.value
                elif resource.name not in self.overrides:
                    self._holders.append(holder := _Holder(resource, self._lost))
                    self._values[resource] = await holder.open()
        except BaseException:
            for error in await self._close():
                logger.error("%s", error)
            raise

    async def watch(self) -> None:
        """Raise when one has ended by itself, as it does if a task of its `TaskGroup` fails."""
        await asyncio.wrap_future(self._lost)

    async def close(self) -> None:
        """All of them in reverse, even if one raises."""
        errors = await self._close()
        for error in errors[1:]:
            logger.error("%s", error)
        if errors:
            raise errors[0]

    async def _close(self) -> list[SemelError]:
        errors = []
        while self._holders:
            holder = self._holders.pop()
            try:
                await holder.close()
            except SemelError as error:
                errors.append(error)
            self._values.pop(holder.resource, None)
        self._values.clear()
        return errors


class _Holder:
    """Runs a generator in one task or one thread of its own, as cancel scopes and thread-bound objects need."""

    def __init__(self, resource: Resource[Any], lost: "Future[None]") -> None:
        self.resource = resource
        self._lost = lost
        self._opened, self._closing, self._closed = _outcome(), _outcome(), _outcome()
        self._task: asyncio.Task[None] | None = None
        self._file = ""

    async def open(self) -> Any:
        generator = self.resource._function()
        self._file = (generator.ag_code if inspect.isasyncgen(generator) else generator.gi_code).co_filename
        if inspect.isasyncgen(generator):
            self._task = asyncio.create_task(self._hold_async(generator))
            self._task.add_done_callback(self._ended)
        else:
            run, name = contextvars.copy_context().run, f"semel-resource-{self.resource.name}"
            threading.Thread(target=run, args=(self._hold, generator), name=name, daemon=True).start()
        return await asyncio.wrap_future(self._opened)

    async def close(self) -> None:
        self._closing.set_result(None)
        if not self._opened.done():  # the start was called off
            if self._task is None:
                return  # a thread cannot be cancelled. It closes what it opens, if the process lasts
            self._task.cancel()
        await asyncio.wrap_future(self._closed)

    def _hold(self, generator: Any) -> None:
        with self._reporting():
            self._yielded(next(generator, _NOTHING))
            self._closing.result()
            if next(generator, _NOTHING) is not _NOTHING:
                generator.close()
                raise ConfigError(f"it yielded twice. {_ONCE}")

    async def _hold_async(self, generator: Any) -> None:
        with self._reporting():
            self._yielded(await anext(generator, _NOTHING))
            try:
                await asyncio.wrap_future(self._closing)
            except asyncio.CancelledError as cancellation:  # a scope inside it wants to know, and may say why
                await generator.athrow(cancellation)
                raise
            if await anext(generator, _NOTHING) is not _NOTHING:
                await generator.aclose()
                raise ConfigError(f"it yielded twice. {_ONCE}")

    def _yielded(self, value: Any) -> None:
        if value is _NOTHING:
            raise ConfigError(f"it ended without yielding. {_ONCE}")
        self._opened.set_result(value)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:  # out of a task, `SystemExit` would end the loop
            if not self._opened.done():
                if not self._closing.done():
                    self._opened.set_exception(self._named("failed to open", error))
            elif self._closing.done():
                self._closed.set_exception(self._named("failed to close", error))
            elif not self._lost.done():
                self._lost.set_exception(self._named("ended while the worker was running", error))
        self._ended()

    def _ended(self, *_: object) -> None:
        if not self._closed.done():
            self._closed.set_result(None)

    def _named(self, what: str, error: BaseException) -> SemelError:
        cause = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        why = str(cause) if isinstance(cause, SemelError) else describe(cause)
        if isinstance(cause, asyncio.CancelledError | StopAsyncIteration):
            why = "its task was cancelled."
        kind = ConfigError if isinstance(cause, ConfigError) else SemelError
        named = kind(scrub(f'resource "{self.resource.name}" {what}: {why}{self._where(cause, error)}'))
        named.__cause__ = error
        return named

    def _where(self, *errors: BaseException) -> str:
        """The innermost line in the generator's own file, since a line of a library's would not help."""
        for error in errors:
            frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
            if own := [line for file, line in frames if file == self._file]:
                return f" ({self._file}, line {own[-1]})"
        return ""


def _outcome() -> "Future[Any]":
    """A future for any thread or loop, which a waiter that is cancelled leaves as it is."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future
