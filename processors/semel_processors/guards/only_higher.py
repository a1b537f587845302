"""Let an event through only if a number or a time in it is the highest that its lane has had."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from semel import Event, Reject
from semel.steps import Expression, Spec, checked
from semel_processors.guards.guard import Guard, Verdict, mark

_LONGEST = 100
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([Ee][+-]?\d{1,3})?", re.ASCII)
_TIME = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?::((?:[0-5]\d|60)(?:\.\d+)?))? ?(Z|[+-]\d\d(?::?\d\d)?)?)?", re.ASCII
)


class Level(NamedTuple):
    scale: str  # only levels on one scale can be compared
    height: tuple[Decimal | int, ...]


class OnlyHigher(Guard):
    """Skip or hold an event whose `value` is no higher than that of every one that passed before it."""

    @checked
    def __init__(self, value: Spec, *, verdict: Verdict = "skip") -> None:
        super().__init__(verdict)
        self._value = Expression(value, "value")

    async def run(self, event: Event) -> None:
        name, state = self._value.text, event.state
        text, level = self._read(event)
        if highest := _level(state.get("highest", "")):
            if level.scale != highest.scale:
                raise Reject(
                    f"{name} is {level.scale}, and the lane's highest so far, {state['highest']}, is {highest.scale}. "
                    "If the field has changed for good, give the step a new name, which starts its memory afresh."
                )
            if level < highest or (level == highest and state["by"] != mark(event)):
                raise self._stop(f"{name} is {text}, which is not higher than {state['highest']}")
        state.update(highest=text, by=mark(event))

    def preview(self, event: Event) -> str:
        return f"would {self._verdict} it if its lane has had {self._read(event)[0]} or higher"

    def _read(self, event: Event) -> tuple[str, Level]:
        value: Any = self._value.evaluate(event)
        text = str(value).strip()
        if (level := _level(text)) is None:
            problem = "is missing" if value is None else "is neither a number nor a time such as 2026-01-02T03:04:05Z"
            raise Reject(f'value: "{self._value.text}" {problem}. To let such events through, give the step a "when".')
        return text, level


def _level(text: str) -> Level | None:
    """Exact: a float would make two large ids equal, and a datetime two times a nanosecond apart."""
    if len(text) > _LONGEST:
        return None
    if _NUMBER.fullmatch(text):
        return Level("a number", (Decimal(text),))
    if not (found := _TIME.fullmatch(text.upper())):
        return None
    day, clock, second, offset = found.groups("")
    try:
        minute = datetime.fromisoformat(f"{day}T{clock or '00:00'}{offset}")
    except ValueError:
        return None
    seconds = int(minute.replace(tzinfo=minute.tzinfo or UTC).timestamp())
    return Level("a time" if offset else "a time with no offset", (seconds, Decimal(second or 0)))
