"""Look things up in the background, each once at a time, and tell a short wait from an outage."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from semel.core.signals import Unavailable, describe
from semel.formats.registry.waiting import Pending

T = TypeVar("T")

#: A replica of the registry may not have heard of a new schema yet, so it is asked again for this long.
LAG = 3.0
_SLOW = 5.0  # after which a look-up counts as an outage
_FAILURE_HOLDS, _ABSENCE_HOLDS = 1.0, 60.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 0.5
_MOST_THREADS, _MOST_KNOWN = 16, 4096


class Absent(Exception):
    """A healthy registry does not have what was asked for."""


@dataclass
class _LookUp:
    began: float
    #: When the latest request was sent, and when it ended.
    asked: float = 0
    ended: float | None = 0
    result: Any = None
    error: Exception | None = None


class Fetcher:
    """It is used from several threads. A race costs a second request at most."""

    def __init__(self) -> None:
        self._known: dict[str, _LookUp] = {}
        self._threads = threading.Semaphore(_MOST_THREADS)

    def answer(self, what: str, work: Callable[[], T]) -> T:
        """What `work` returns or raises on another thread. Until then it raises `Pending`, or `Unavailable`."""
        now = time.monotonic()
        if (look := self._known.get(what)) is None:
            for oldest in list(self._known)[: _MOST_KNOWN // 4] if len(self._known) >= _MOST_KNOWN else ():
                self._known.pop(oldest, None)
            look = self._known[what] = _LookUp(now)
        if look.ended is None:
            if now - look.asked > _SLOW:
                raise Unavailable(f"the schema registry is slow to give {what}")
        elif look.asked and look.error is None:
            self._known.pop(what, None)
            result: T = look.result
            return result
        elif isinstance(look.error, Absent) and look.asked < look.began + LAG:
            if now - look.ended > _LONGEST_PAUSE:
                self._start(look, work, now)
        elif look.error and now - look.ended < (_ABSENCE_HOLDS if isinstance(look.error, Absent) else _FAILURE_HOLDS):
            raise look.error.with_traceback(None)
        else:
            look.began = now if look.asked else look.began
            self._start(look, work, now)
        pause = min(max((now - look.began) / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        raise Pending(str(look.error) if isinstance(look.error, Unavailable) else f"{what} is being fetched", pause)

    def _start(self, look: _LookUp, work: Callable[[], Any], now: float) -> None:
        def run() -> None:
            try:
                look.result, look.error = work(), None
            except (Absent, Unavailable) as error:
                look.error = error
            except Exception as error:
                look.error = Unavailable(f"the schema registry's answer cannot be used: {describe(error)}")
            look.ended = time.monotonic()
            self._threads.release()

        if self._threads.acquire(blocking=False):
            look.asked, look.ended = now, None
            # A daemon, so that a registry that hangs does not hold up a stop.
            threading.Thread(target=run, name="semel-registry", daemon=True).start()


class Blocking(Fetcher):
    """For simulated time, which a wait for another thread would let run on."""

    def answer(self, what: str, work: Callable[[], T]) -> T:
        return work()
