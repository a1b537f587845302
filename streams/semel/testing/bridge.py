"""An async test's own event loop.

A client belongs to the loop that made it, so users' code is run there. The engine stays on its virtual loop, which
runs in another thread while the test awaits it.
"""

import asyncio
import concurrent.futures
import contextvars
import inspect
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import suppress
from typing import Any, TypeVar

from semel.core.errors import SemelError
from semel.core.event import Event, Headers

T = TypeVar("T")

_current_call: contextvars.ContextVar["BridgedCall"] = contextvars.ContextVar("bridged call")


class LoopBridge:
    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._turn = asyncio.Lock()
        self._task: asyncio.Task[Any] | None = None
        self._interrupted = False

    async def in_thread(self, method: Callable[[], T]) -> T:
        """Call one of a simulation's methods in a thread."""
        if asyncio.get_running_loop() is not self.loop:
            raise SemelError(
                "the simulation was entered on another event loop. Give its fixture and the test one `loop_scope`."
            )
        async with self._turn:
            self._interrupted = False
            ending = self.loop.run_in_executor(None, contextvars.copy_context().run, method)
            try:
                return await asyncio.shield(ending)
            except asyncio.CancelledError:
                self._interrupted = True
                if (task := self._task) is not None:
                    with suppress(RuntimeError):  # its loop is closed
                        task.get_loop().call_soon_threadsafe(task.cancel)
                await asyncio.gather(ending, return_exceptions=True)  # a loop can be run by one thread at a time
                raise

    def run(self, loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, T]) -> T:
        """In that thread, run a virtual loop until `work` is done or the test gives up."""
        task: asyncio.Task[T] = loop.create_task(work)
        self._task = task
        if self._interrupted:
            loop.call_soon(task.cancel)
        try:
            return loop.run_until_complete(task)
        except asyncio.CancelledError:
            self._interrupted = False  # what cleans up may run
            raise

    def call(self, function: Callable[[], Any]) -> Any:
        """From that thread, call one of the test's functions on its loop."""

        async def call() -> Any:
            result = function()
            return await result if inspect.isawaitable(result) else result

        return asyncio.run_coroutine_threadsafe(call(), self.loop).result()


class BridgedCall:
    """One call that is made on the test's loop. Make it on the virtual one."""

    def __init__(self, bridge: LoopBridge) -> None:
        self._test_loop = bridge.loop
        self._virtual = asyncio.get_running_loop()
        #: How many things it awaits on the virtual loop. Only that loop changes it, so its clock cannot leap
        #: ahead of a call that is about to go on.
        self.virtual_waits = 0

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        ended: concurrent.futures.Future[asyncio.Task[T]] = concurrent.futures.Future()
        ended.set_running_or_notify_cancel()
        tasks: list[asyncio.Task[T]] = []

        async def there() -> T:
            _current_call.set(self)
            return await self._in_virtual_time(work)

        def begin() -> None:
            tasks.append(asyncio.create_task(there()))
            tasks[0].add_done_callback(ended.set_result)

        self._test_loop.call_soon_threadsafe(begin)
        while True:
            try:
                task = await asyncio.wrap_future(ended)
            except asyncio.CancelledError:  # pass it on, though not before the task has started
                self._test_loop.call_soon_threadsafe(self._test_loop.call_soon, lambda: tasks[0].cancel())
            else:
                return task.result()

    async def on_virtual_loop(self, work: Callable[[], Awaitable[T]]) -> T:
        """From the test's loop, await something on the virtual one."""

        async def counted() -> T:
            self.virtual_waits += 1
            try:
                return await work()
            finally:
                self.virtual_waits -= 1

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(counted(), self._virtual))

    @types.coroutine
    def _in_virtual_time(self, work: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
        """Await `work`, but have each `asyncio.sleep` of its own end by the virtual clock."""
        interruption: BaseException | None = None
        while True:
            try:
                awaited = work.send(None) if interruption is None else work.throw(interruption)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            try:
                interruption = None
                if awaited is None or (sleep := _sleep_of(work)) is None:
                    yield awaited
                else:
                    yield from self._sleep(awaited, sleep["delay"], sleep["result"]).__await__()
            except BaseException as error:
                interruption = error

    async def _sleep(self, alarm: "asyncio.Future[Any]", delay: float, result: Any) -> None:
        await self.on_virtual_loop(lambda: asyncio.sleep(delay))
        if not alarm.done():
            alarm.set_result(result)


class BridgedEvent:
    """An event on the test's loop. What it asks of the engine is done on the engine's."""

    def __init__(self, event: Event) -> None:
        self._event = event

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_event"), name)

    def __repr__(self) -> str:
        return repr(self._event)

    async def heartbeat(self, detail: str = "") -> None:
        await _current_call.get().on_virtual_loop(lambda: self._event.heartbeat(detail))

    async def publish(
        self, topic: str, value: bytes | None, *, key: bytes | None = None, headers: Headers = ()
    ) -> None:
        await _current_call.get().on_virtual_loop(lambda: self._event.publish(topic, value, key=key, headers=headers))


def _sleep_of(work: Any) -> dict[str, Any] | None:
    """The arguments of the `asyncio.sleep` in which a coroutine waits, if it does."""
    while work is not None:
        if getattr(work, "cr_code", None) is asyncio.sleep.__code__:
            return dict(work.cr_frame.f_locals)
        work = getattr(work, "cr_await", None)
    return None
