"""Every change of an event's status, as tables. No I/O and no clock: callers pass the entry and the time.

Two rules lie behind them. An event never runs a step again while that could double its effect, and it is never called
`failed` for want of attempts while an effect may have happened: then it is `in_doubt`.

A healthy event has no entry. It is `received` or `processing`, and ends without coming here.
"""

from enum import Enum
from typing import Any, Literal

from semel.core.audit import printable
from semel.core.errors import Invalid
from semel.core.signals import Hold, Reject, Retry, Skip, Unavailable
from semel.engine import renewal
from semel.ledger.formats import Entry, Status
from semel.pipeline.step import Kind

#: `verifying` is stored as `in_doubt`, with questions left for `verify`.
State = Status | Literal["verifying", "completed", "skipped", "discarded", "forgotten"]


class Input(Enum):
    START = "a step starts"
    WAIT = "an outage"
    RETRY = "another attempt"
    FAIL = "a failure"
    HOLD = "Hold"
    DOUBT = "an unknown outcome"
    VERIFY = "an unknown outcome, with verify"
    COMPLETE = "the last step ends"
    SKIP = "Skip"
    RESUME = "a decision, a report or a redelivery"
    DISCARD = "discard"
    FORGET = "forget"

    __hash__ = object.__hash__  # an enum's own is written in Python


_UNCLAIMED: dict[Input, State] = {
    Input.START: "processing",
    Input.RETRY: "processing",
    Input.FAIL: "failed",
    Input.HOLD: "held",
    Input.COMPLETE: "completed",
    Input.SKIP: "skipped",
    Input.DISCARD: "discarded",
}
_CLAIMED: dict[Input, State] = _UNCLAIMED | {
    Input.DOUBT: "in_doubt",
    Input.VERIFY: "verifying",
    Input.RESUME: "processing",
}
#: A pair that is not listed is a bug. `WAIT` changes nothing.
TRANSITIONS: dict[State, dict[Input, State]] = {
    "received": _UNCLAIMED,
    "processing": _CLAIMED,
    "verifying": _CLAIMED,  # a deploy may have put other steps in front, or taken this one out
    "failed": {Input.RESUME: "processing", Input.DISCARD: "discarded", Input.FORGET: "forgotten"},
    "held": {Input.RESUME: "processing", Input.DISCARD: "discarded", Input.FORGET: "forgotten"},
    "in_doubt": {Input.RESUME: "processing", Input.DISCARD: "discarded"},
}
_STORED_AS: dict[State, Status] = {
    "processing": "processing",
    "verifying": "in_doubt",
    "failed": "failed",
    "held": "held",
    "in_doubt": "in_doubt",
}

# What a step raised: what follows while attempts are left, and after the last one.
_NOTHING_HAPPENED: dict[type[Exception], tuple[Input, Input]] = {
    Retry: (Input.RETRY, Input.FAIL),
    Unavailable: (Input.WAIT, Input.WAIT),
    Reject: (Input.FAIL, Input.FAIL),
    Skip: (Input.SKIP, Input.SKIP),
    Hold: (Input.HOLD, Input.HOLD),
}
_NOBODY_KNOWS: dict[Kind, tuple[Input, Input]] = {
    "idempotent": (Input.RETRY, Input.FAIL),
    "keyed": (Input.RETRY, Input.DOUBT),
    "unsafe": (Input.DOUBT, Input.DOUBT),
}


def nothing_happened(error: BaseException) -> bool:
    return isinstance(error, tuple(_NOTHING_HAPPENED))


def after(error: BaseException, kind: Kind, *, last_attempt: bool, unsure: bool) -> Input:
    """What follows a call that raised. `unsure` says that an earlier attempt may have had its effect."""
    for signal, choices in _NOTHING_HAPPENED.items():
        if isinstance(error, signal):
            ran_out = last_attempt and signal is Retry
            return Input.DOUBT if ran_out and unsure else choices[last_attempt]
    if isinstance(error, Invalid) and kind == "idempotent":
        return Input.FAIL  # it would be raised again. It may follow an effect, so to other kinds it proves nothing
    return _NOBODY_KNOWS[kind][last_attempt]


def is_verifying(entry: Entry, step: str | None) -> bool:
    """After a deploy an event may meet other steps first, and the doubt is none of theirs."""
    return entry.verifications > 0 and entry.status == "in_doubt" and entry.step == step


def apply(entry: Entry, input: Input) -> State:
    """Give an entry the status that follows. One that has ended keeps its last, and the caller removes it."""
    before: State = "verifying" if is_verifying(entry, entry.step) else entry.status
    if (state := TRANSITIONS[before].get(input)) is None:
        raise AssertionError(f"{input.name} cannot happen to an event that is {before}")
    entry.status, entry.verifications = _STORED_AS.get(state, entry.status), 0
    return state


def retry(entry: Entry, error: str, not_before: float, spent: tuple[str, int] | None = None) -> None:
    """`spent` is the step and the number of the attempt that failed, if it counts against this event."""
    apply(entry, Input.RETRY)
    entry.error, entry.not_before = printable(error), not_before
    if spent:
        entry.step, entry.attempts = spent


def stop(entry: Entry, input: Input, step: str, attempt: int, error: str, now: float, verifications: int) -> None:
    """It waits for a person, or with `VERIFY` for so many questions to `verify`."""
    apply(entry, input)
    entry.since, entry.step, entry.error = now, step, printable(error)
    entry.attempts, entry.verifications = attempt - 1, verifications


def resume(entry: Entry, now: float) -> None:
    """It goes on from its first unfinished step, with fresh attempts."""
    apply(entry, Input.RESUME)
    entry.since, entry.step, entry.attempts = now, None, 0
    entry.error = entry.error if entry.claims else None


def verified(entry: Entry, step: str) -> None:
    """`verify` has told whether the call had its effect."""
    apply(entry, Input.START)
    del entry.claims[step]


def step_done(entry: Entry, step: str, result: Any) -> bool:
    """Returns whether the later steps' idempotency keys have changed, so that they must wait for a commit."""
    entry.claims.pop(step, None)
    entry.done[step] = result
    return renewal.restore(entry)
