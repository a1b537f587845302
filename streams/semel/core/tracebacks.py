"""The part of an error's traceback that is about the user's code."""

from itertools import dropwhile
from traceback import FrameSummary, StackSummary, TracebackException, walk_tb

from semel.core.audit import printable
from semel.core.errors import Invalid
from semel.core.signals import Signal

_PLUMBING = {"semel", "semel_processors", "asyncio", "concurrent", "contextlib"}
_HEAD = "Traceback (most recent call last):\n"
_MOST_FRAMES, _MOST_PARTS = 40, 200


def own_frames(error: BaseException) -> int:
    """How many of its frames are left, from the first that is not semel's."""
    return len(list(dropwhile(_PLUMBING.__contains__, _modules(error))))


def users_traceback(error: BaseException) -> str | None:
    """None for an error of semel or a built-in step, whose message says it all. It has no secrets, and is not long."""
    if not own_frames(error):
        return _behind(error)
    if not isinstance(error, Signal):
        parts = _formatted(error)
    elif error.__cause__ is not None:
        parts = _formatted(error.__cause__)
    elif _modules(error)[-1] in _PLUMBING:  # a built-in step's, by way of a library
        return None
    else:
        parts = [f"{type(error).__name__} was raised at:\n", *StackSummary.from_list(_frames(error)[-1:]).format()]
    return "\n".join(printable(part.rstrip("\n")) for part in parts[-_MOST_PARTS:])


def _modules(error: BaseException) -> list[str]:
    return [str(frame.f_globals.get("__name__")).partition(".")[0] for frame, _ in walk_tb(error.__traceback__)]


def _behind(error: BaseException) -> str | None:
    """Where semel has reworded what a function raised. It has chosen what to quote, so no more of that is shown."""
    cause = error.__cause__ if isinstance(error, Signal) else error
    if not isinstance(cause, Invalid):
        return None
    while isinstance(cause, Invalid):
        cause = cause.__cause__
    if cause is None or not (frames := _frames(cause)):
        return None
    return "".join([_HEAD, *map(printable, StackSummary.from_list(frames).format()), type(cause).__name__])


def _frames(error: BaseException) -> list[FrameSummary]:
    count = min(own_frames(error), _MOST_FRAMES)
    return list(StackSummary.extract(walk_tb(error.__traceback__), limit=-count)) if count else []


def _formatted(error: BaseException) -> list[str]:
    summary = TracebackException.from_exception(error, limit=-_MOST_FRAMES)
    if count := own_frames(error):
        summary.stack = StackSummary.from_list(summary.stack[-count:])
    return list(summary.format())
