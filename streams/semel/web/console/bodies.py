"""What the pages may ask for."""

import asyncio
from typing import Annotated, Literal, TypeVar

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from semel.core.errors import ConfigError
from semel.core.http import unpacked
from semel.core.settings import MIB
from semel.operations.decisions import operator
from semel.web.console.views import MOST_EVENTS

LARGEST_BODY = 32 * MIB

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]


class Body(BaseModel):
    # A mistyped `pipeline` must not widen a pause to the whole app.
    model_config = ConfigDict(extra="forbid", strict=True)


class Signed(Body):
    reason: Text
    by: Text = Field(default_factory=lambda: f"{operator()} (console)")


class Decide(Signed):
    pipeline: str
    action: Literal["retry", "resolve", "release", "discard"]
    #: The key and revision of each, as they were shown.
    events: list[tuple[str, str]] = Field(min_length=1, max_length=MOST_EVENTS)
    done: bool | None = None
    result: Annotated[str, StringConstraints(min_length=1)] | None = None  # JSON, as it was typed
    replace: bool = False


class Throw(Signed):
    pipeline: str | None = None
    tag: str | None = None


class Resume(Throw):
    discard_older: Text | None = None


class DryRun(Body):
    pipeline: str
    since: Text
    to: Text | None = None
    where: Text | None = None
    rate: Text | None = None
    resume: bool = True


class StartReplay(Signed):
    id: str  # of its dry run


B = TypeVar("B", bound=Body)


async def read(request: web.Request, kind: type[B]) -> B:
    body = await request.read()
    if encoding := request.headers.get("Content-Encoding"):
        body = await asyncio.to_thread(unpacked, body, encoding, LARGEST_BODY)
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise ConfigError(f"{'.'.join(map(str, first['loc'])) or 'the request'}: {first['msg']}.") from None
