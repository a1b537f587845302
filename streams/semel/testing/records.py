"""What a test sends, and the Kafka record that it becomes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from semel.core.errors import ConfigError, within
from semel.core.json import dumps
from semel.formats.debezium.change import Change
from semel.formats.format import TEXT
from semel.formats.options import Part
from semel.log import Outgoing
from semel.operations.writing import RecordWriter
from semel.testing.views import Message


@dataclass(frozen=True)
class Keyed:
    """A value with a Kafka key of its own, for `send` and `crash_everywhere`. The value None is a tombstone."""

    key: Any
    value: Any
    headers: Mapping[str, str] = field(default_factory=dict)


def outgoing(writer: RecordWriter, event: Any, key: Any, headers: Mapping[str, str]) -> Outgoing:
    """An event's own key and headers go before these."""
    if isinstance(event, Message):
        return event.key, event.value, list(event.headers.items())
    if isinstance(event, Keyed):
        event, key, headers = event.value, event.key, {**headers, **event.headers}
    if key is None:
        key = event.row_key if isinstance(event, Change) else writer.key_of(event)
    written: list[tuple[str, bytes | None]] = [(name, text.encode()) for name, text in headers.items()]
    if event is not None and not isinstance(event, bytes):
        event = _written(writer, "value", event, written)
    return _key(writer, key, written), event, written


def _written(writer: RecordWriter, part: Part, value: Any, headers: list[tuple[str, bytes | None]]) -> bytes:
    format = writer.format(part)
    return dumps(value) if format is None or format.readable else writer.write(part, value, headers)


def _key(writer: RecordWriter, key: Any, headers: list[tuple[str, bytes | None]]) -> bytes | None:
    if key is None or isinstance(key, bytes):
        return key
    format = writer.format("key")
    if format is not None and format.built_in and format is not TEXT:
        with within("key"):
            return _written(writer, "key", key, headers)
    if isinstance(key, str):
        return key.encode()
    raise ConfigError(f"key: it is a {type(key).__name__}. Give text or bytes, or set the pipeline's key_format.")
