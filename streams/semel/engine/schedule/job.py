"""An event on its way through the steps. Steps and expressions see it as an `Event`."""

from asyncio import TimerHandle
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from semel.core import keys
from semel.core.errors import Invalid
from semel.core.event import Headers, Owner, Source
from semel.engine.decode.texts import header_text, key_text
from semel.ledger.formats import Entry
from semel.log import Record, metadata_size
from semel.pipeline.pipeline import Pipeline

# A job's phases. They are plain numbers because an enum's members are slow to look up.
WAITING = 0  # for the event ahead of it in its lane
QUEUED = 1  # for its step to have room
RUNNING = 2
SLEEPING = 3  # until its next attempt
GONE = 4  # finished, or left to the ledger

#: What a job costs in memory beside its bytes, counted in the same unit.
OVERHEAD = 256


class Origin(NamedTuple):
    """What the events of one batch have in common."""

    topic: str
    partition: int
    app: str
    pipeline: Pipeline
    owner: Owner = Owner("", 0)


class Services(Protocol):
    """What an event offers only while a step is being called with it alone."""

    @property
    def state(self) -> dict[str, Any]: ...

    async def heartbeat(self, detail: str) -> None: ...

    async def publish(self, topic: str, value: bytes, key: bytes | None, headers: Headers) -> None: ...


class Lane:
    """The events that run in order. Those numbered from `loaded` up to `end` are in the ledger alone."""

    __slots__ = ("aside", "end", "head", "loaded", "marked", "stop", "tail", "waits")

    def __init__(self) -> None:
        self.head: Job | None = None
        self.tail: Job | None = None
        self.stop: Job | None = None  # the first stuck job; it and those behind it start no step
        self.loaded = self.end = 0
        self.marked = False  # the ledger has a LaneMark for it
        self.waits: str | None = None
        self.aside: str | None = None


class Job:
    __slots__ = (
        *("origin", "record", "value", "weight", "key", "lane", "id", "fingerprint", "sighted"),
        *("line", "number", "ahead", "behind", "stage", "phase", "entry", "services", "alarm", "once"),
    )
    key: tuple[str, ...]
    lane: tuple[str, ...]
    id: bytes  # its key in `seen`
    line: Lane
    number: int  # in its lane
    ahead: "Job | None"
    behind: "Job | None"
    services: Services
    alarm: TimerHandle  # while it sleeps
    once: bytes  # the ledger key of its value, while it is queued for a step with `once_per`

    def __init__(self, origin: Origin, record: Record, value: Any, weight: int) -> None:
        self.origin = origin
        self.record = record
        self.value = value
        self.weight = weight
        self.fingerprint = b""
        self.sighted = record.timestamp  # the latest among its copies, until it has an entry
        self.stage = 0  # the index of the step that it has yet to pass
        self.phase = WAITING
        self.entry: Entry | None = None  # only once it has more to remember than its stage

    @property
    def headers(self) -> Mapping[str, str]:
        return {name: header_text(value or b"") for name, value in self.record.headers}

    @property
    def kafka_key(self) -> str | None:
        key = self.record.key
        return None if key is None else key_text(key)

    @property
    def source(self) -> Source:
        return Source(self.origin.topic, self.origin.partition, self.record.offset)

    @property
    def time(self) -> float:
        return self.record.timestamp / 1000

    @property
    def owner(self) -> Owner:
        return self.origin.owner

    @property
    def attempt(self) -> int:
        entry = self.entry
        return entry.attempts + 1 if entry and entry.step == self.origin.pipeline.stages[self.stage].name else 1

    @property
    def idempotency_key(self) -> str:
        pipeline = self.origin.pipeline
        step = pipeline.stages[self.stage].first_name
        version = (self.entry or pipeline).key_version  # an open event keeps its key when the version is raised
        return keys.idempotency_key(self.origin.app, pipeline.name, step, version, self.key)

    @property
    def results(self) -> Mapping[str, Any]:
        passed = dict.fromkeys(stage.name for stage in self.origin.pipeline.stages[: self.stage])
        return passed | self.entry.done if self.entry else passed

    @property
    def state(self) -> dict[str, Any]:
        return self._services("state").state

    async def heartbeat(self, detail: str = "") -> None:
        await self._services("heartbeat").heartbeat(detail)

    async def publish(self, topic: str, value: bytes, *, key: bytes | None = None, headers: Headers = ()) -> None:
        await self._services("publish").publish(topic, value, key, headers)

    def _services(self, name: str) -> Services:
        if not hasattr(self, "services"):
            raise RuntimeError(f"event.{name} is for a step that is called with one event at a time")
        return self.services

    def __repr__(self) -> str:
        return f"<Event {getattr(self, 'key', ())} from {self.source}>"


def revived(origin: Origin, record: Record) -> Job:
    """A job for a record that was parsed before. If that fails now, its value is the error."""
    data = record.value or b""
    try:
        value = origin.pipeline.parse(data)
    except Invalid as error:
        value = error.with_traceback(None)
    return Job(origin, record, value, len(data) + metadata_size(record) + OVERHEAD)
