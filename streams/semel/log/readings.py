"""What workers say of each `pause_when` on the control topic, and the pauses that this amounts to.

It is for people alone: a worker heeds its own reading. None of these records is a `pause` or a `resume`, so none lifts
a person's pause, in any release.

- `reading`: the run `by` holds the `pause_when` with this `id`, because the query gave true (`done`) or could not be
  read (not `done`). With None, it holds it no longer. `result` is since when the pause has shown, if it has.
- `roll_call`: each run is to send again the readings that it holds. A `trim` is one too, as it keeps none.
- `absent`: the readings that lie `before` that offset were not sent again, so their runs have ended.
- `audited`: the changes that lie `before` that offset are in the audit.
"""

from dataclasses import replace
from typing import get_args

from semel.core.commands import Command, ReadingAction

ACTIONS = get_args(ReadingAction)
_BY = "pause_when"
_GONE = "no worker that is running holds this pause"
_NAMED = 3


class Readings:
    def __init__(self) -> None:
        #: Each with its offset, by id and run.
        self.held: dict[tuple[str, str], tuple[int, Command]] = {}
        #: One for each `pause_when` that some run holds, by id.
        self.pauses: dict[str, Command] = {}
        #: The pauses and resumes that are yet to be audited, with the offsets that brought them about.
        self.changes: list[tuple[int, Command]] = []
        #: The offsets of the last roll call, of the last reading or `absent`, and of the first that is not audited.
        self.called = self.last = -1
        self.audited = 0

    def add(self, offset: int, command: Command) -> None:
        before = command.offsets.get("before", 0)
        if command.action in ("roll_call", "trim"):
            self.called = offset
        elif command.action == "audited":
            self.audited = max(self.audited, min(before, offset))
            self.changes = [each for each in self.changes if each[0] >= self.audited]
        elif command.action == "absent":
            self.last, self.held = offset, {name: each for name, each in self.held.items() if each[0] >= before}
            for id in list(self.pauses):
                self._sum_up(id, offset, replace(command, reason=_GONE))
        elif command.action == "reading":
            self.last = offset
            self.held.pop((command.id, command.by), None)
            if command.done is not None:
                self.held[command.id, command.by] = offset, command
            self._sum_up(command.id, offset, command)

    def _sum_up(self, id: str, offset: int, cause: Command) -> None:
        """A query that gives true counts before one that cannot be read, and a later reading before an earlier."""
        was, held = self.pauses.get(id), [each for _, each in self.held.values() if each.id == id]
        if not held:
            if self.pauses.pop(id, None) and was:
                self.changes.append((offset, replace(was, action="resume", at=cause.at, reason=cause.reason)))
            return
        chosen = max(reversed(held), key=lambda each: bool(each.done))
        reason = chosen.reason
        if not chosen.done:
            runs = ", ".join(each.by for each in held[-_NAMED:]) + " and others" * (len(held) > _NAMED)
            reason = f"{reason} (on run{'s' * (len(held) > 1)} {runs})"
        since = was.at if was else chosen.result if isinstance(chosen.result, float) else chosen.at
        self.pauses[id] = pause = replace(chosen, action="pause", by=_BY, at=since, reason=reason)
        if was is None or was.done != pause.done:
            self.changes.append((offset, replace(pause, at=cause.at)))
