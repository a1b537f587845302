"""What a test reads: calls, records and ledger entries, as plain values."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from semel.core.errors import Invalid
from semel.core.event import Event
from semel.core.json import loads
from semel.formats.format import JSON
from semel.formats.readable import readable_json
from semel.formats.records import RecordFormat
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
    kafka_key: Any = field(default=None, compare=False)

    @classmethod
    def of(cls, event: Event) -> Self:
        known = {}
        for step in event.results:
            with suppress(Invalid):  # in a rerun, it is gone
                known[step] = event.results[step]
        value, results = copy.deepcopy((event.value, known))
        headers = dict(event.headers)
        return cls(event.key, value, event.attempt, event.idempotency_key, results, headers, event.kafka_key)


@dataclass(frozen=True)
class Message:
    """A committed Kafka record."""

    key: bytes | None
    value: bytes | None
    headers: dict[str, bytes | None]
    _format: RecordFormat = field(default=RecordFormat(JSON), init=False, repr=False, compare=False)

    @classmethod
    def of(cls, record: Record, format: RecordFormat) -> Self:
        message = cls(record.key, record.value, dict(record.headers))
        object.__setattr__(message, "_format", format)
        return message

    @property
    def json(self) -> Any:
        """The value in JSON's types, whichever format it has."""
        if self.value is None or self._format.value.readable:
            return loads(self.value or b"")
        return loads(readable_json(self.parsed))

    @property
    def parsed(self) -> Any:
        """The value as its format reads it. A tombstone's is None."""
        return self._format.read(self._record)

    @property
    def parsed_key(self) -> Any:
        """The key as its `key_format` reads it, or else as text."""
        if self._format.key is None and self.key is not None:
            return self.key.decode(errors="backslashreplace")
        return self._format.read_key(self._record)

    @property
    def _record(self) -> Record:
        return Record(0, 0, self.key, self.value, list(self.headers.items()))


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


def messages(log: MemoryLog, topic: str, format_of: Callable[[Record], RecordFormat]) -> list[Message]:
    return [Message.of(record, format_of(record)) for record in records(log, topic)]


def table(log: MemoryLog, topic: str) -> dict[bytes, bytes]:
    """What a changelog amounts to."""
    latest = {record.key: record.value for batch in log.records(topic).values() for record in batch}
    return {key: value for key, value in latest.items() if key is not None and value is not None}
