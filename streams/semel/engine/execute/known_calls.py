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
from semel.engine.execute import renewal
from semel.engine.execute.call import Call
from semel.engine.schedule.open_events import Case, OpenEvents
from semel.engine.scope import Scope


class Reported(NamedTuple):
    """A call that is known from a report."""

    result: Any

    def keep(self, scope: Scope) -> Any:
        return self.result

    def bare_result(self) -> Any:
        return self.result


class Known(NamedTuple):
    id: bytes
    step: str
    done: Call | Reported | None  # None: nothing happened


#: By claim token, until committed or reported. It outlives a tenure, so that a failed commit puts nothing in doubt.
Knowledge = dict[str, Known]


def recover(scope: Scope, cases: OpenEvents, knowledge: Knowledge) -> None:
    """Settle those of the claims that are still open. Not while it `awaits_a_call`."""
    for token, (id, step, done) in knowledge.items():
        case = cases.find(id)
        if case is None or not _is_claimed(case, step, token) or cases.overtaken(case):
            continue
        entry = case.entry
        keyed = any(stage.name == step and stage.kind == "keyed" for stage in scope.pipeline.stages)
        if done is None and keyed:
            continue  # another owner may have called under this claim since, and calling again is safe
        del entry.claims[step]
        entry.not_before = 0
        if done is not None:
            scope.outbox.note("step_done", entry.key, entry.source, step=step)
            entry.done[step] = None
            with suppress(Invalid):
                entry.done[step] = done.keep(scope)
            renewal.restore(entry)
        cases.resume(case)


def reports(knowledge: Knowledge, blank: Command) -> Iterator[tuple[str, Command]]:
    """`blank` filled in for each claim, by token, but for those whose calls left more than a result."""
    for token, (id, step, done) in knowledge.items():
        with suppress(Invalid):
            result = None if done is None else done.bare_result()
            events = [Target((), id.hex(), token)]
            yield token, replace(blank, events=events, step=step, done=done is not None, result=result)


def reported(report: Command) -> Knowledge:
    done = Reported(report.result) if report.done else None
    return {token: Known(bytes.fromhex(id), report.step or "", done) for _, id, token in report.events}


def awaits_a_call(cases: OpenEvents, knowledge: Knowledge) -> bool:
    """Whether one of the claims is open, and its event is running."""
    found = ((cases.find(known.id), known.step, token) for token, known in knowledge.items())
    return any(case and case.running and _is_claimed(case, step, token) for case, step, token in found)


def _is_claimed(case: Case, step: str, token: str) -> bool:
    return step in case.entry.claims and case.entry.claims[step].token == token
