"""What a step raises to say how its call ended. Any other exception means that nobody knows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from semel.core.durations import Duration
from semel.core.errors import Invalid


class Signal(Exception):
    """A call that ended with no effect. The message goes to the audit."""


class Retry(Signal):
    """Nothing happened. Try again, no sooner than `after`; `failed` after the last attempt."""

    def __init__(self, message: str = "", *, after: Duration | None = None) -> None:
        super().__init__(message)
        self.after = after


class NotYet(Retry):
    """An event of another lane has to come first. An idempotent step spends no attempt, and only this lane waits.

    `lane` names the other, as `event.lane` does. This event is tried again as soon as one of that lane has passed.
    """

    def __init__(self, message: str = "", *, after: Duration | None = None, lane: Sequence[str] | None = None) -> None:
        super().__init__(message, after=after)
        self.lane = None if lane is None else tuple(lane)


class Unavailable(Signal):
    """Nothing happened, and it is not this event's fault. The step pauses and probes; no attempt is spent."""

    def __init__(self, message: str = "", *, after: Duration | None = None) -> None:
        super().__init__(message)
        self.after = after


class Reject(Signal):
    """It never will work. The event is `failed`."""


class Skip(Signal):
    """A guard's verdict: the event ends `skipped`, and its remaining steps do not run."""


class Hold(Signal):
    """A guard's verdict: the event is `held` until a person releases or discards it."""


@contextmanager
def preparing() -> Iterator[None]:
    """Say that nothing has happened yet, so that `Invalid` raised inside is a `Reject` and no unknown outcome.

    An expression whose function raised `Unavailable` or `Retry` gives that signal instead.
    """
    try:
        yield
    except Invalid as error:
        raise outage_behind(error) or Reject(str(error)) from error


def outage_behind(error: BaseException | None) -> Retry | Unavailable | None:
    """For an `Invalid` that wraps a function's plea to wait, that signal with the whole message."""
    cause = error
    while isinstance(cause, Invalid):
        cause = cause.__cause__
    if cause is error or not isinstance(cause, Retry | Unavailable):
        return None
    return (Retry if isinstance(cause, Retry) else Unavailable)(str(error), after=getattr(cause, "after", None))


def describe(error: BaseException) -> str:
    name = type(error).__name__
    try:
        text = str(error)
    except Exception:
        text = ""
    return text if text and isinstance(error, Signal | Invalid) else f"{name}: {text}".removesuffix(": ")
