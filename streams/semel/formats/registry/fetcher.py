"""Look things up in the background, and tell a short wait from an outage."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from semel.core.signals import Unavailable, describe
from semel.formats.registry.waiting import Pending

T = TypeVar("T")

#: A replica of the registry may not have heard of a new schema yet, so it is asked again for this long.
_LAG, _LAG_STEP = 3.0, 0.5
#: A request that takes longer is an outage.
_SLOW = 5.0
#: How long an answer stands before the registry is asked again. A waiter must see a failure between two pauses.
_FAILURE_HOLDS, _ABSENCE_HOLDS = 1.0, 5.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.005, 0.25
_MOST_THREADS, _MOST_KNOWN = 16, 4096


class Absent(Exception):
    """A healthy registry does not have what was asked for."""


@dataclass
class _LookUp:
    #: When it was first wanted, or the registry came back.
    began: float
    #: When the latest request was sent.
    asked: float = -math.inf
    #: When the next may be sent. There is none while one is under way.
    due: float = -math.inf
    #: What to give until then, if anything: a result, or an error to raise.
    outcome: Any = None
    trouble: str = ""


class Fetcher:
    """It is used from several threads. A race costs a second request at most."""

    def __init__(self) -> None:
        self._known: dict[str, _LookUp] = {}
        self._threads = threading.Semaphore(_MOST_THREADS)

    def answer(self, what: str, work: Callable[[], T]) -> T:
        """What `work` returns or raises on another thread. Until then it raises `Pending`, or `Unavailable`."""
        now = time.monotonic()
        look = self._known.get(what) or self._add(what, now)
        if now >= look.due and self._threads.acquire(blocking=False):
            look.asked, look.due, look.outcome = now, math.inf, None
            # A daemon, so that a registry that hangs does not hold up a stop.
            threading.Thread(target=self._run, args=(look, work), name="semel-registry", daemon=True).start()
        outcome: T | Exception | None = look.outcome
        if isinstance(outcome, Exception):
            raise outcome.with_traceback(None)
        if outcome is not None:
            self._known.pop(what, None)
            return outcome
        if look.due == math.inf and now - look.asked > _SLOW:
            raise Unavailable(f"the schema registry is slow to give {what}")
        pause = min(max((now - look.asked) / 2, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        raise Pending(look.trouble or f"{what} is being fetched", pause)

    def _add(self, what: str, now: float) -> _LookUp:
        if len(self._known) >= _MOST_KNOWN:
            self._known = dict(list(self._known.items())[_MOST_KNOWN // 4 :])
        return self._known.setdefault(what, _LookUp(now))

    def _run(self, look: _LookUp, work: Callable[[], Any]) -> None:
        try:
            look.outcome = work()
        except Absent as absent:
            if look.trouble:  # a registry that has just come back may be catching up
                look.began = look.asked
            settled = look.asked >= look.began + _LAG
            look.outcome, look.trouble = absent if settled else None, ""
            look.due = time.monotonic() + (_ABSENCE_HOLDS if settled else _LAG_STEP)
        except Exception as error:
            unexpected = f"the schema registry's answer cannot be used: {describe(error)}"
            look.trouble = str(error) if isinstance(error, Unavailable) else unexpected
            look.outcome, look.due = Unavailable(look.trouble), time.monotonic() + _FAILURE_HOLDS
        finally:
            self._threads.release()


class Blocking(Fetcher):
    """For simulated time, which a wait for another thread would let run on."""

    def answer(self, what: str, work: Callable[[], T]) -> T:
        return work()
