"""The record of what a partition waits for, which `semel status` reads."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from semel.core.json import dumps, loads

_FIELDS = "waiter", "name", "error", "since", "until", "next_try", "partition"

#: A step's calls, its `verify`, what is asked of an event before it starts a step, or the reading of records.
Waiter = Literal["call", "verify", "start", "read"]


@dataclass(frozen=True)
class Outage:
    waiter: Waiter
    name: str  # the step, or the topic that is read
    error: str
    since: float
    until: float | None = None  # the end of the wait that a step asked for
    #: One that has passed means as soon as there is an event, a worker, and no pause. Earlier releases do not tell.
    next_try: float | None = None
    partition: int | None = None  # of a topic that is read

    @property
    def subject(self) -> str:
        return {"read": 'the reading of "{}"', "verify": 'verify of "{}"'}.get(self.waiter, 'step "{}"').format(
            self.name
        )


def read_outages(data: bytes) -> tuple[str, list[Outage]]:
    """The run that wrote a record, and its outages."""
    record = loads(data)
    return record["run"], [Outage(**{name: each.get(name) for name in _FIELDS}) for each in record["outages"]]


def encode_outages(run: str, outages: Iterable[Outage]) -> bytes | None:
    stored = [{name: getattr(each, name) for name in _FIELDS} for each in outages]
    return dumps({"run": run, "outages": stored}) if stored else None
