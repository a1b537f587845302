"""Wait for a condition, never for a length of time."""

import asyncio
import inspect
import time


def until(condition, timeout=60, what=""):
    """Call `condition` until it returns something true, and return that."""
    __tracebackhide__ = True
    for pause in _pauses(timeout):
        time.sleep(pause)
        if value := condition():
            return value
    raise _gave_up(condition, timeout, what, value)


async def async_until(condition, timeout=60, what=""):
    """Like `until`, but the event loop runs meanwhile. `condition` may be a coroutine function."""
    __tracebackhide__ = True
    for pause in _pauses(timeout):
        await asyncio.sleep(pause)
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
    raise _gave_up(condition, timeout, what, value)


def _pauses(timeout):
    """They grow, so that a short wait ends promptly and a long one leaves the CPU to what it waits for."""
    deadline = time.monotonic() + timeout
    yield 0
    pause = 0.005
    while time.monotonic() < deadline:
        yield pause
        pause = min(pause * 1.5, 0.2)


def _gave_up(condition, timeout, what, last):
    if not what:
        try:
            what = inspect.getsource(condition).strip()
        except (OSError, TypeError):
            what = repr(condition)
    return AssertionError(f"Waited {timeout:g}s in vain for {what} (last value: {last!r})")
