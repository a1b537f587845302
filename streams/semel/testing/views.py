"""What a test reads: calls, records and ledger entries, as plain values."""

import copy
from dataclasses import dataclass, field
from typing import Any, Self

from semel.core.event import Event
from semel.core.json import loads
from semel.ledger.formats import Entry
from semel.log import Record
from semel.testing.log import MemoryLog


@dataclass(frozen=True)
class Call:
    """One call of a replaced step: its event, as it was then."""

    key: tuple[str, ...]
    value: Any
    attempt: int
    idempotency_key: str
    results: dict[str, Any]
    headers: dict[str, str]

    @classmethod
    def of(cls, event: Event) -> Self:
        value, results = copy.deepcopy((event.value, dict(event.results)))
        return cls(event.key, value, event.attempt, event.idempotency_key, results, dict(event.headers))


@dataclass(frozen=True)
class Message:
    """A committed Kafka record."""

    key: bytes | None
    value: bytes | None
    headers: dict[str, bytes | None]

    @property
    def json(self) -> Any:
        return loads(self.value or b"")


@dataclass(frozen=True)
class OpenEvent:
    """An event that is not finished. `step` is the one that `error` is about."""

    pipeline: str
    key: tuple[str, ...]
    status: str
    step: str | None
    error: str | None
    results: dict[str, Any]
    #: Where the step raised `error`.
    traceback: str | None = field(default=None, repr=False, compare=False)

    @classmethod
    def of(cls, pipeline: str, entry: Entry, traceback: str | None = None) -> Self:
        return cls(pipeline, entry.key, entry.status, entry.step, entry.error, entry.done, traceback)


def records(log: MemoryLog, topic: str) -> list[Record]:
    """In the order of their times, and of their offsets within a partition."""
    return sorted((record for batch in log.records(topic).values() for record in batch), key=lambda r: r.timestamp)


def messages(log: MemoryLog, topic: str) -> list[Message]:
    return [Message(record.key, record.value, dict(record.headers)) for record in records(log, topic)]


def table(log: MemoryLog, topic: str) -> dict[bytes, bytes]:
    """What a changelog amounts to."""
    latest = {record.key: record.value for batch in log.records(topic).values() for record in batch}
    return {key: value for key, value in latest.items() if key is not None and value is not None}
