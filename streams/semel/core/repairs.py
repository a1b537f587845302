"""A repair: events that a command has prepared, and that a partition's owner takes up beside the live ones."""

from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["rerun", "replay", "redrive"]
#: Whether a delivery resumes a failed event. With "own", only the event's own record does, even if it was overtaken.
Resume = bool | Literal["own"]

#: Items that no repair needs are deleted at this age, which leaves a command so long to write them and start.
ITEMS_LAST = 6 * 3600.0


@dataclass(frozen=True)
class Repair:
    """One partition's share. These names are the stored ones, and steps go by their first names."""

    kind: Kind
    what: str  # for a person to read
    key_version: int
    start: int  # its items lie between these offsets of the repairs topic
    end: int
    events: int
    routed: int = 0  # the lane topic's end. What waits there goes first
    rate: float | None = None
    resume: Resume = True
    allow_repeat: bool = False
    steps: list[str] = field(default_factory=list)  # those that it reruns
    #: For each step that overwrites, the steps that write an event again: those whose results it reads, and itself.
    follow: dict[str, list[str]] = field(default_factory=dict)
    definitions: dict[str, list[str]] = field(default_factory=dict)  # of the steps, as the command had them
    audited: int = 0  # with `follow`: the offset of the audit topic up to which its items know what has run


def is_redrive(repair_id: str) -> bool:
    """An id starts with its repair's kind."""
    return repair_id.startswith("redrive")
