"""`once_per`: of a lane's events that have one value, only the first runs the step."""

from semel.engine.job import Job
from semel.engine.scope import Scope
from semel.engine.stage import Stage
from semel.ledger.formats import STAMP_SIZE, state_key


def is_first(scope: Scope, stage: Stage, job: Job) -> bool:
    """The value is taken by the first event to ask, whatever becomes of its call: it may have had its effect."""
    assert stage.once_per is not None
    mark = state_key(job.lane, stage.first_name, *stage.once_per(job))
    holder = (scope.ledger.get(mark) or b"")[STAMP_SIZE:] or job.id
    scope.ledger.seen[mark] = scope.stamp()[0] + holder
    return holder == job.id
