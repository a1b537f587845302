"""The engine's `Event`. It is a value: what a step keeps of one does not change afterwards."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from semel.core import keys
from semel.core.event import Headers, Owner, Source
from semel.engine.texts import header_text, key_text
from semel.log import Record, TopicPartition
from semel.pipeline.pipeline import Pipeline

Name = tuple[str, ...]


class Origin(NamedTuple):
    """What the events of one source partition have in common."""

    topic: str
    partition: int
    app: str
    pipeline: Pipeline
    owner: Owner = Owner("", 0)

    @property
    def place(self) -> TopicPartition:
        return TopicPartition(self.topic, self.partition)

    def at(self, place: TopicPartition) -> "Origin":
        return Origin(place.topic, place.partition, self.app, self.pipeline, self.owner)


class Past(NamedTuple):
    """What an event brings to a step, unless this is its first attempt and no earlier step returned anything."""

    attempt: int
    key_version: int  # an open event keeps its key when the version is raised
    results: Mapping[str, Any]
    released: str | None = None


class Delivery:
    """An event as it stands before the step with the index `stage`. Expressions read `parsed`, and not its model."""

    __slots__ = ("key", "lane", "origin", "parsed", "past", "record", "stage", "value")

    def __init__(
        self,
        origin: Origin,
        record: Record,
        parsed: Any,
        key: Name = (),
        lane: Name = (),
        stage: int = 0,
        past: Past | None = None,
        model: Any = None,
    ) -> None:
        self.origin = origin
        self.record = record
        self.parsed = parsed
        self.value = parsed if model is None else model
        self.key = key
        self.lane = lane
        self.stage = stage
        self.past = past

    @property
    def headers(self) -> Mapping[str, str]:
        return {name: header_text(value or b"") for name, value in self.record.headers}

    @property
    def kafka_key(self) -> Any:
        key, format = self.record.key, self.origin.pipeline.format
        return format.read_key(self.record) if format.key or key is None else key_text(key)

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
        return self.past.attempt if self.past else 1

    @property
    def released(self) -> bool:
        return self.past is not None and self.past.released == self.origin.pipeline.stages[self.stage].name

    @property
    def idempotency_key(self) -> str:
        pipeline = self.origin.pipeline
        step, version = pipeline.stages[self.stage].first_name, (self.past or pipeline).key_version
        return keys.idempotency_key(self.origin.app, pipeline.name, step, version, self.key)

    @property
    def results(self) -> Mapping[str, Any]:
        passed = dict.fromkeys(stage.name for stage in self.origin.pipeline.stages[: self.stage])
        return {**passed, **self.past.results} if self.past else passed

    @property
    def state(self) -> dict[str, Any]:
        raise outside_a_call("state")

    async def heartbeat(self, detail: str = "") -> None:
        raise outside_a_call("heartbeat")

    async def publish(
        self, topic: str, value: bytes | None, *, key: bytes | None = None, headers: Headers = ()
    ) -> None:
        raise outside_a_call("publish")

    def __repr__(self) -> str:
        return f"<Event {self.key} from {self.source}>"


def outside_a_call(name: str) -> RuntimeError:
    return RuntimeError(f"event.{name} is for a step that is called with one event at a time")
