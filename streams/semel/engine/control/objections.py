"""Why a decision may not be applied to an event. The operator's side asks first, and the owner asks again.

No decision lets an effect happen twice unless the operator has said, in so many words, that it did not happen
(`resolve --not-done`) or that it may repeat (`forget --allow-repeat`).
"""

import math
from collections.abc import Sequence

from semel.core.commands import APPLIES_TO, Command
from semel.core.durations import spoken
from semel.ledger.formats import Entry
from semel.pipeline.stage import Stage


def objection(command: Command, entry: Entry | None, stages: Sequence[Stage], now: float) -> str | None:
    """None if there is none. A finished key has no entry."""
    action = command.action
    if entry is None:
        return _to_forgetting(command, stages) if action == "forget" else "no open event has this key"
    if entry.status not in APPLIES_TO[action]:
        return f"it is {entry.status}, and {action} is for events that are {' or '.join(APPLIES_TO[action])}"
    if action == "discard":
        return None
    if not entry.stuck:
        return "verify is still being asked about it"
    if action == "forget":
        return _to_forgetting(command, [each for each in stages if each.name in {*entry.done, *entry.claims}])
    stage = next((each for each in stages if each.name == entry.step), None)
    if action == "retry" and stage is not None:
        return _to_retrying(entry, stage, now)
    if action == "resolve" and not command.done:
        return _to_calling_again(last_call_ends(entry, stages), now)
    return None


def last_call_ends(entry: Entry, stages: Sequence[Stage]) -> float | None:
    """When a call that is in doubt can no longer be on its way. None if there is no such call."""
    if (claim := entry.claims.get(entry.step or "")) is None:
        return None
    # A keyed claim lasts for the receiver's whole window, but its last call is over within a timeout.
    keyed = next((each for each in stages if each.name == entry.step and each.kind == "keyed"), None)
    return entry.since + keyed.timeout if keyed else claim.deadline


def _to_forgetting(command: Command, begun: Sequence[Stage]) -> str | None:
    once = [f'"{stage.name}"' for stage in begun if stage.kind != "idempotent" or stage.publishes]
    if once and not command.allow_repeat:
        return f"its next delivery could repeat the effect of {', '.join(once)}. Add --allow-repeat if that is meant"
    return None


def _to_retrying(entry: Entry, stage: Stage, now: float) -> str | None:
    """A retry keeps the claim, so it could double nothing. It is refused where it would only end in doubt again."""
    claim = entry.claims.get(stage.name)
    if claim is None or stage.verify is not None or stage.kind == "idempotent":
        return None
    if stage.kind == "keyed" and now < claim.deadline:
        return None
    why = "its receiver's window has run out" if stage.kind == "keyed" else "it is unsafe to repeat"
    return f'"{stage.name}" may have had its effect, and {why}. Find out, then use resolve --done or --not-done'


def _to_calling_again(call_ends: float | None, now: float) -> str | None:
    if call_ends is None:
        return "no call of it is in doubt. Use retry"
    if now < call_ends:
        return f"its call may still be in flight. Wait {spoken(math.ceil(call_ends - now))}, then check the receiver"
    return None
