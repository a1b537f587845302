"""Decide what becomes of an event, given how a call ended.

Two rules lie behind the table. An event never runs a step again while that could double its effect, and it
is never called `failed` for want of attempts while an effect may have happened: then it is `in_doubt`.
"""

from enum import Enum, auto
from typing import Literal

from semel.core.errors import Invalid
from semel.core.signals import Hold, Reject, Retry, Skip, Unavailable
from semel.core.step import Kind

Status = Literal["received", "processing", "failed", "in_doubt", "held"]
#: The statuses in which an event waits for a person.
STUCK: frozenset[str] = frozenset({"failed", "in_doubt", "held"})


class Next(Enum):
    AGAIN = auto()
    PAUSE = auto()
    FAIL = auto()
    DOUBT = auto()
    SKIP = auto()
    HOLD = auto()


# What a step raised: what follows while attempts are left, and after the last one.
_NOTHING_HAPPENED: dict[type[Exception], tuple[Next, Next]] = {
    Retry: (Next.AGAIN, Next.FAIL),
    Unavailable: (Next.PAUSE, Next.PAUSE),
    Reject: (Next.FAIL, Next.FAIL),
    Invalid: (Next.FAIL, Next.FAIL),
    Skip: (Next.SKIP, Next.SKIP),
    Hold: (Next.HOLD, Next.HOLD),
}
_NOBODY_KNOWS: dict[Kind, tuple[Next, Next]] = {
    "idempotent": (Next.AGAIN, Next.FAIL),
    "keyed": (Next.AGAIN, Next.DOUBT),
    "unsafe": (Next.DOUBT, Next.DOUBT),
}


def nothing_happened(error: BaseException) -> bool:
    return isinstance(error, tuple(_NOTHING_HAPPENED))


def after(error: BaseException, kind: Kind, *, last_attempt: bool, unsure: bool) -> Next:
    """What follows a call that raised. `unsure` says that an earlier attempt may have had its effect."""
    for signal, choices in _NOTHING_HAPPENED.items():
        if isinstance(error, signal):
            ran_out = last_attempt and signal is Retry
            return Next.DOUBT if ran_out and unsure else choices[last_attempt]
    return _NOBODY_KNOWS[kind][last_attempt]


def back_off(attempt: int, jitter: float) -> float:
    """Seconds to wait after a failed attempt: a quarter, doubling up to a minute. `jitter` is in [0, 1)."""
    return min(0.25 * 2.0 ** min(attempt - 1, 10), 60) * (1 + jitter / 4)
