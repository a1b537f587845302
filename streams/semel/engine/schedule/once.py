"""`once_per`: of a lane's events that have one value, only one runs the step.

An event takes its value just before it is called. While it waits for another call, and it is certain that nothing has
happened, the value is free: the event may yet be dropped.
"""

from contextlib import suppress

from semel.core.errors import Invalid
from semel.engine.schedule.job import Job
from semel.engine.scope import Scope
from semel.ledger.formats import STAMP_SIZE, state_key
from semel.pipeline.stage import Stage


def mark(stage: Stage, job: Job) -> bytes:
    """The ledger key of an event's value. Raises `Invalid` if it has none."""
    assert stage.once_per is not None
    return state_key(job.lane, stage.first_name, *stage.once_per(job))


def may_run(scope: Scope, stage: Stage, job: Job) -> bool:
    """Whether no other event has the value of this one, which has no claim."""
    job.once = mark(stage, job)
    holder = _holder(scope, job.once)
    if holder == job.id and stage.kind != "idempotent":
        scope.ledger.seen[job.once] = None  # a call that may have had its effect would have left its claim
    elif holder:
        scope.ledger.seen[job.once] = scope.stamp()[0] + holder
    return holder in (b"", job.id)


def take(scope: Scope, mark: bytes, job: Job) -> bool:
    """Returns whether the value was free."""
    holder = _holder(scope, mark)
    scope.ledger.seen[mark] = scope.stamp()[0] + (holder or job.id)
    return not holder


def give_back(scope: Scope, stage: Stage, job: Job) -> None:
    """None of this event's calls of the step has had an effect."""
    if stage.once_per:
        with suppress(Invalid):
            if _holder(scope, own := mark(stage, job)) == job.id:
                scope.ledger.seen[own] = None


def _holder(scope: Scope, mark: bytes) -> bytes:
    return (scope.ledger.get(mark) or b"")[STAMP_SIZE:]
