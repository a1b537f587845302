"""`once_per`: of a lane's events that have one value, only one runs the step.

An event takes its value just before it is called. While it waits for another call, and it is certain that nothing has
happened, the value is free: the event may yet be dropped. A rerun frees only a value that it took itself.
"""

from contextlib import suppress

from semel.core.errors import Invalid
from semel.engine.event import Delivery
from semel.engine.schedule.job import Job
from semel.ledger.formats import state_key
from semel.ledger.ledger import Ledger
from semel.pipeline.stage import Stage


def value_key(stage: Stage, event: Delivery) -> bytes:
    """The ledger key of an event's value. Raises `Invalid` if it has none."""
    assert stage.once_per is not None
    return state_key(event.lane, stage.first_name, *stage.once_per(event))


def holder_of(job: Job) -> bytes:
    """What is stored under a value that this job takes."""
    return job.event_id + job.id if job.rerun else job.id


def may_run(ledger: Ledger, stage: Stage, job: Job) -> bool:
    """Whether no other event has the value of this one, which has no claim."""
    job.once = value_key(stage, job.event())
    holder = ledger.read_state(job.once)
    if holder == holder_of(job) and stage.kind != "idempotent":
        ledger.write_state(job.once, None)  # a call that may have had its effect would have left its claim
    elif holder:
        ledger.write_state(job.once, holder)
    return not holder or holder.startswith(job.event_id)


def take(ledger: Ledger, key: bytes, id: bytes) -> bool:
    """Returns whether the value was free."""
    holder = ledger.read_state(key)
    ledger.write_state(key, holder or id)
    return not holder


def give_back(ledger: Ledger, stage: Stage, job: Job) -> None:
    """None of this event's calls of the step has had an effect."""
    if stage.once_per:
        with suppress(Invalid):
            if ledger.read_state(key := value_key(stage, job.event())) == holder_of(job):
                ledger.write_state(key, None)
