"""What the control topic holds: switches for every worker, and decisions and reports for a partition's owner."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import StringConstraints, TypeAdapter, ValidationError

from semel.core.errors import Invalid
from semel.core.json import dumps, loads
from semel.core.repairs import Repair

Verb = Literal["retry", "resolve", "release", "discard", "forget"]
Action = Verb | Literal["pause", "resume", "replay", "erase"]
#: What workers say of a `pause_when`. See `log.readings`.
ReadingAction = Literal["reading", "roll_call", "absent", "audited"]

#: The statuses that each decision can apply to. `forget` also applies to a finished key.
APPLIES_TO: dict[str, tuple[str, ...]] = {
    "retry": ("failed", "in_doubt"),
    "resolve": ("in_doubt", "failed"),
    "release": ("held",),
    "discard": ("failed", "in_doubt", "held", "received", "processing"),
    "forget": ("failed", "held"),
}

#: The audit outcome for an event that a decision named and its owner left alone.
PASSED_OVER = "passed_over"


class Target(NamedTuple):
    """An event that a decision is about, as the operator saw it. A finished key has no id and no revision."""

    key: tuple[str, ...]
    id: Annotated[str, StringConstraints(pattern="^([0-9a-f]{2})*$")] = ""
    revision: str = ""


@dataclass(frozen=True)
class Command:
    action: Action | ReadingAction | Literal["report", "repair", "cancel", "kept", "trim", "settled"]
    by: str
    at: float
    reason: str | None = None
    pipeline: str | None = None
    tag: str | None = None
    id: str = ""  # of a decision; the audit records that answer it carry it
    partition: int | None = None
    events: list[Target] = field(default_factory=list)
    done: bool | None = None  # for `resolve`, `report` and `reading`
    result: Any = None  # for `erase`, its marks
    allow_repeat: bool = False  # for `forget`
    discard_before: float | None = None  # for `resume`
    offsets: dict[str, int] = field(default_factory=dict)  # for `replay`, by "topic/partition"; see also `log.control`
    step: str | None = None  # for `report`, whose events have a claim's token as their revision
    v: Literal[1] = 1
    repair: Repair | None = None
    cancels: str | None = None  # a repair's id
    replaces: bool = False  # the earlier decisions about its events that their owner has yet to take up
    origin: str | None = None  # of a `pause` or `resume` that no person gave, in words

    def encode(self) -> bytes:
        return dumps({name: value for name, value in self._stored().items() if value or name not in _OPTIONAL})

    @staticmethod
    def decode(data: bytes | None) -> "Command":
        """Raises `Invalid` for a record that is no command. Every worker reads it, so none may stop one."""
        stored = loads(data or b"")
        if isinstance(stored, dict):
            given = {attribute: stored[name] for name, attribute in _ATTRIBUTES.items() if name in stored}
            with suppress(ValidationError):
                return _reader().validate_python(given)
        raise Invalid("it is not a command that this release knows")

    def _stored(self) -> dict[str, Any]:
        """In the order of the attributes, which `decode` relies on."""
        return {
            "action": self.action,
            "by": self.by,
            "at": self.at,
            "reason": self.reason,
            "pipeline": self.pipeline,
            "tag": self.tag,
            "id": self.id,
            "partition": self.partition,
            "events": list(map(list, self.events)),
            "done": self.done,
            "result": self.result,
            "allow_repeat": self.allow_repeat,
            "discard_before": self.discard_before,
            "offsets": self.offsets,
            "step": self.step,
            "v": self.v,
            "repair": self.repair and asdict(self.repair),
            "cancels": self.cancels,
            "replaces": self.replaces,
            "origin": self.origin,
        }


#: Left out where they are not set.
_OPTIONAL = "repair", "cancels", "replaces", "origin"
#: By stored name.
_ATTRIBUTES = {name: each.name for name, each in zip(Command("pause", "", 0)._stored(), fields(Command), strict=True)}


@cache
def _reader() -> TypeAdapter[Command]:
    return TypeAdapter(Command)


def replay_offset(asked: int, position: int, first: int) -> int:
    """Where a replay reads from. It goes forward only over offsets that the log no longer has."""
    return max(first, min(asked, position))


#: A pipeline and a tag. None stands for all.
Switch = tuple[str | None, str | None]
#: What is paused, and by which command.
Switches = dict[Switch, Command]


def throw(switches: Switches, command: Command) -> list[Switch]:
    """Apply a `pause` or a `resume`, and return the pauses that it lifts: all that lie within what it names."""
    lifted = []
    if command.action == "pause":
        switches[command.pipeline, command.tag] = command
    elif command.action == "resume":
        for pipeline, tag in list(switches):
            if command.pipeline in (None, pipeline) and command.tag in (None, tag):
                del switches[pipeline, tag]
                lifted.append((pipeline, tag))
    return lifted


def spoken_switch(switch: Switch) -> str:
    pipeline, tag = switch
    steps = f'steps tagged "{tag}"' if tag else "all steps"
    return f'{steps} of "{pipeline}"' if pipeline else steps


def covers(switch: Switch, pipeline: str, tags: Collection[str]) -> bool:
    """Whether a switch is about a step with these tags."""
    return switch[0] in (None, pipeline) and (switch[1] is None or switch[1] in tags)
