"""What a process knows of its own claims, and how that reaches the ledger after a commit has failed.

If it owns the partition again, it stages what it knows. If the group has moved on without it, which a broker's
restart can cause, it reports through the control topic, and whoever owns the partition stages that.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from semel.core.commands import Command, Target
from semel.core.errors import Invalid
from semel.engine import state
from semel.engine.commit.transaction import Transaction
from semel.engine.execute.call import Call
from semel.engine.schedule.open_events import OpenEvent, OpenEvents
from semel.ledger.ledger import Ledger
from semel.pipeline.pipeline import Pipeline


class Reported(NamedTuple):
    """A call that is known from a report."""

    result: Any

    def keep(self, ledger: Ledger, transaction: Transaction) -> Any:
        return self.result

    def bare_result(self) -> Any:
        return self.result


class Known(NamedTuple):
    id: bytes
    step: str
    done: Call | Reported | None  # None: nothing happened


#: By claim token, until committed or reported. It outlives a task, so that a failed commit puts nothing in doubt.
KnownCalls = dict[str, Known]


def recover(
    pipeline: Pipeline, ledger: Ledger, transaction: Transaction, events: OpenEvents, calls: KnownCalls
) -> None:
    """Settle those of the claims that are still open. Not while it `awaits_a_call`."""
    for token, (id, step, done) in calls.items():
        event = events.find(id)
        if event is None or not _is_claimed(event, step, token) or events.overtaken(event):
            continue
        entry = event.entry
        keyed = any(stage.name == step and stage.kind == "keyed" for stage in pipeline.stages)
        if done is None and keyed:
            continue  # another owner may have called under this claim since, and calling again is safe
        entry.not_before = 0
        if done is None:
            del entry.claims[step]
        else:
            rerun = entry.rerun.repair if entry.rerun else None
            transaction.note("step_done", entry.key, entry.source, lane=entry.lane, step=step, rerun=rerun)
            result = None
            with suppress(Invalid):
                result = done.keep(ledger, transaction)
            state.step_done(entry, step, result)
        events.resume(event)


def reports(calls: KnownCalls, blank: Command) -> Iterator[tuple[str, Command]]:
    """`blank` filled in for each claim, by token, but for those whose calls left more than a result."""
    for token, (id, step, done) in calls.items():
        with suppress(Invalid):
            result = None if done is None else done.bare_result()
            events = [Target((), id.hex(), token)]
            yield token, replace(blank, events=events, step=step, done=done is not None, result=result)


def reported(report: Command) -> KnownCalls:
    done = Reported(report.result) if report.done else None
    return {token: Known(bytes.fromhex(id), report.step or "", done) for _, id, token in report.events}


def awaits_a_call(events: OpenEvents, calls: KnownCalls) -> bool:
    """Whether one of the claims is open, and its event is running."""
    found = ((events.find(known.id), known.step, token) for token, known in calls.items())
    return any(event and event.running and _is_claimed(event, step, token) for event, step, token in found)


def _is_claimed(event: OpenEvent, step: str, token: str) -> bool:
    return step in event.entry.claims and event.entry.claims[step].token == token
