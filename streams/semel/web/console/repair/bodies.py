"""What the pages of repairs may ask for."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from semel.web.console.bodies import Body, Signed, Text

#: How many of a cause's letters are listed.
MOST_LETTERS = 2000


class Rerun(Body):
    pipeline: str
    steps: list[str] = Field(min_length=1)
    since: Text
    to: Text | None = None
    where: Text | None = None
    rate: Text | None = None


class Cause(Body):
    outcome: str
    step: str | None = None
    reason: Annotated[str, StringConstraints(max_length=100_000)]


class Letters(Body):
    pipeline: str
    cause: Cause


class Redrive(Body):
    action: Literal["redrive", "dismiss"] = "redrive"
    pipeline: str
    cause: Cause | None = None
    positions: Annotated[list[str], Field(min_length=1, max_length=MOST_LETTERS)] | None = None
    #: When the latest of the letters that were shown was written. One that arrives later is left alone.
    newest: float = Field(allow_inf_nan=False)
    rate: Text | None = None
    allow_overwrite: bool = False
    use_letter_time: bool = False


class Drop(Body):
    id: str  # of a preview


class Start(Signed):
    id: str  # of its preview
    allow_repeat: bool = False
    partial: bool = False


class Cancel(Signed):
    pipeline: str
    id: str
