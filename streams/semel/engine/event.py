"""The engine's `Event`. It is a value: what a step keeps of one does not change afterwards."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from semel.core import keys
from semel.core.errors import Invalid
from semel.core.event import Headers, Owner, Source
from semel.core.json import loads
from semel.engine.texts import header_text, key_text
from semel.ledger.formats import Rerun
from semel.log import Record, TopicPartition
from semel.pipeline.pipeline import Pipeline

if TYPE_CHECKING:
    from semel.tracing.tracer import Tracer

Name = tuple[str, ...]


class Origin(NamedTuple):
    """What the events of one source partition have in common."""

    topic: str
    partition: int
    app: str
    pipeline: Pipeline
    owner: Owner = Owner("", 0)
    tracer: "Tracer | None" = None

    @property
    def place(self) -> TopicPartition:
        return TopicPartition(self.topic, self.partition)

    def at(self, place: TopicPartition) -> "Origin":
        return Origin(place.topic, place.partition, self.app, self.pipeline, self.owner, self.tracer)


class Past(NamedTuple):
    """What an event brings to a step, unless this is its first attempt and no earlier step returned anything."""

    attempt: int
    key_version: int  # an open event keeps its key when the version is raised
    results: Mapping[str, Any]
    released: str | None = None
    rerun: Rerun | None = None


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
        stage, past = pipeline.stages[self.stage], self.past
        step, version = stage.first_name, (past or pipeline).key_version
        if past and past.rerun and not stage.repeatable:  # under the first key, its receiver would do nothing
            step = f"{step}/{past.rerun.repair}"
        return keys.idempotency_key(self.origin.app, pipeline.name, step, version, self.key)

    @property
    def results(self) -> Mapping[str, Any]:
        stages = self.origin.pipeline.stages[: self.stage]
        if self.past and (rerun := self.past.rerun):
            first = {} if rerun.results is None else loads(rerun.results.encode())
            return _Results(
                (stage.name, self.past.results.get(stage.name))
                if stage.first_name in rerun.steps
                else (stage.name, first.get(stage.name, _GONE if rerun.results is None else None))
                for stage in stages
            )
        passed = dict.fromkeys(stage.name for stage in stages)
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


_GONE = object()


class _Results(Mapping[str, Any]):
    """In a rerun. A result that is gone must not pass for null."""

    def __init__(self, results: Iterator[tuple[str, Any]]) -> None:
        self._results = dict(results)

    def __getitem__(self, step: str) -> Any:
        if (result := self._results[step]) is _GONE:
            raise Invalid(f'it reads the result of "{step}", which is gone. Discard the rerun, and rerun both steps.')
        return result

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)


def outside_a_call(name: str) -> RuntimeError:
    return RuntimeError(f"event.{name} is for a step that is called with one event at a time")
