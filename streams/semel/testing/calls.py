"""The calls of users' code that are under way. While one may be waiting for the world, time is real."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, cast

from semel.core.event import Event
from semel.engine import Call
from semel.testing.bridge import BridgedCall, BridgedEvent, LoopBridge
from semel.testing.loop import Process

# These wait for the loop's own clock, and for nothing else.
_TIMELESS = {asyncio.sleep.__code__, Call.heartbeat.__code__}


class Calls:
    """With a `bridge`, they are made on the test's loop."""

    def __init__(self, bridge: LoopBridge | None) -> None:
        self._bridge = bridge
        #: For each, whether it waits for the virtual clock alone, and its deadline.
        self._running: dict[asyncio.Task[Any], tuple[Callable[[], object], float]] = {}

    def __bool__(self) -> bool:
        return bool(self._running)

    def wait_for_the_world(self) -> bool:
        return not all(sleeps() for sleeps, _ in self._running.values())

    def event_for_call(self, event: Event) -> Event:
        """The event as a call is to get it."""
        return event if self._bridge is None else cast(Event, BridgedEvent(event))

    async def make(self, work: Awaitable[Any], timeout: float = 30) -> Any:
        """Await `work`. It is cancelled with its caller, but outlives a crash, as a request on its way does."""
        bridged = None if self._bridge is None else BridgedCall(self._bridge)
        caller, task = Process.current(), Process().spawn(bridged.run(_ending(work)) if bridged else _ending(work))
        deadline = asyncio.get_running_loop().time() + timeout
        self._running[task] = lambda: bridged.virtual_waits if bridged else _sleeps(work), deadline
        task.add_done_callback(self._running.pop)
        try:
            result, error = await asyncio.shield(task)
        except asyncio.CancelledError:
            if caller is None or not caller.dead:
                asyncio.get_running_loop().call_soon(task.cancel)  # not before it has started
                await asyncio.wait([task])
            raise
        if error is not None:
            raise error
        return result

    async def land(self) -> None:
        """Wait for the calls that a crash left behind, so that no effect arrives while a test is counting."""
        for task, (_, deadline) in list(self._running.items()):
            await asyncio.wait([task], timeout=max(0, deadline - asyncio.get_running_loop().time()))
            task.cancel()
            await asyncio.wait([task])


async def _ending(work: Awaitable[Any]) -> tuple[Any, BaseException | None]:
    try:
        return await work, None
    except GeneratorExit:
        raise
    except BaseException as error:  # out of a task of its own, `SystemExit` would end the loop
        return None, error


def _sleeps(work: object) -> bool:
    while work is not None:
        if getattr(work, "cr_code", None) in _TIMELESS:
            return True
        work = getattr(work, "cr_await", None)
    return False
