"""What a dead letter says about itself, and how an operator names and selects letters."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Literal, NamedTuple, Self

import msgspec

from semel.core.audit import DEAD_LETTERS
from semel.core.causes import mentions
from semel.core.errors import ConfigError
from semel.core.event import Headers, Source
from semel.core.options import unknown
from semel.core.settings import Settings
from semel.log import Record
from semel.operations.selection import Key

_POSITION = re.compile(r"([\w.-]{1,249})/([0-9]{1,9})@([0-9]{1,18})(?:#([0-9]{1,5}))?", re.ASCII)


class Position(NamedTuple):
    """Where a letter's record was read. With its pipeline this names the letter, however often it was written."""

    topic: str
    partition: int
    offset: int
    item: int | None = None  # its place in its list, with `split`

    @classmethod
    def parse(cls, text: str) -> Self:
        if (found := _POSITION.fullmatch(text)) is None:
            raise ConfigError(
                f'"{text}" is not a position. Write it as `dead-letters list --each` shows it: '
                "orders/0@120, or orders/0@120#2 for an item from split."
            )
        return cls(found[1], int(found[2]), int(found[3]), None if found[4] is None else int(found[4]))

    @property
    def source(self) -> Source:
        return Source(self.topic, self.partition, self.offset)

    def __str__(self) -> str:
        return f"{self.topic}/{self.partition}@{self.offset}" + ("" if self.item is None else f"#{self.item}")


class Original(NamedTuple):
    """The source record, as far as its letter has it."""

    timestamp: int | None
    key: bytes | None
    value: bytes | None
    headers: Headers
    omitted: bool

    def record(self, position: Position) -> Record:
        return Record(position.offset, self.timestamp or 0, self.key, self.value, self.headers)


class Letter(NamedTuple):
    """A dead letter without its content. Its cause is that of its latest copy. Times are in seconds since the epoch."""

    pipeline: str
    position: Position
    outcome: str
    step: str | None
    reason: str
    key: Key  # as the audit shows it. Empty if the record has none
    first: float  # when it was first written
    last: float
    copies: int = 1
    #: A letter is `waiting` until it gets through or is given up.
    state: Literal["waiting", "settled"] = "waiting"


@dataclass(frozen=True)
class Filter:
    """A letter must fit all that is given."""

    outcomes: Collection[str] = ()
    step: str | None = None
    cause: str | None = None  # a part of its reason, in any case. `*` stands for any text
    since: float | None = None
    until: float | None = None
    keys: Collection[Key] = ()
    positions: Collection[Position] = ()  # one without an item also selects its record's items

    def __post_init__(self) -> None:
        for outcome in self.outcomes:
            if outcome not in DEAD_LETTERS:
                raise unknown("outcome", outcome, DEAD_LETTERS)
        # An unset shell variable must not widen a redrive to every letter.
        if any(text is not None and not text.strip() for text in (self.step, self.cause)):
            raise ConfigError("--step and --cause cannot be blank. Give some text, or leave the option out.")
        for name in ("outcomes", "keys", "positions"):
            object.__setattr__(self, name, frozenset(getattr(self, name)))

    def audited(self, settings: Settings) -> "Filter":
        """The same, for letters whose keys may be hashed."""
        return replace(self, keys={*self.keys, *map(settings.audited, self.keys)})

    def has(self, position: Position) -> bool:
        return not self.positions or position in self.positions or position._replace(item=None) in self.positions

    def fits(self, letter: Letter) -> bool:
        return (
            (not self.outcomes or letter.outcome in self.outcomes)
            and self.step in (None, letter.step)
            and (self.cause is None or mentions(letter.reason, self.cause))
            and (self.since is None or letter.last >= self.since)
            and (self.until is None or letter.first < self.until)
            and (not self.keys or letter.key in self.keys)
            and self.has(letter.position)
        )


class _Source(msgspec.Struct, gc=False):
    topic: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9._-]{1,249}\Z")]
    partition: Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]
    offset: Annotated[int, msgspec.Meta(ge=0, le=(1 << 63) - 1)]


class Audited(msgspec.Struct, gc=False):
    """A letter's audit record."""

    at: Annotated[datetime, msgspec.Meta(tz=True)]
    pipeline: str
    key: tuple[str, ...]
    outcome: Literal["invalid", "conflict", "failed"]
    source: _Source
    step: str | None = None
    reason: str = ""
    error: str = ""


_read = msgspec.json.Decoder(Audited).decode


def audited(line: bytes) -> Audited | None:
    """None for what something else has written."""
    try:
        return _read(line)
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        return None
