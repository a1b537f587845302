"""How a pipeline reads a whole record: its value, its key, and the envelope that they make."""

from dataclasses import dataclass
from typing import Any

from semel.core.errors import Invalid, within
from semel.core.peek import Path
from semel.formats.debezium.envelope import Debezium
from semel.formats.format import JSON, Format
from semel.formats.registry.framing import is_framed
from semel.log import Record

_FRAMED = (
    "it has a schema registry's framing, so it is Avro, Protobuf or JSON Schema. "
    'Set {} = "registry" on the pipeline, and registry = {{ url = "..." }} on the app.'
)
_UNTOLD = (
    '"{}" is null or unset, and an item from split does not say which. Emit the items to a topic with a schema, '
    'and read that one, or remove missing = "keep".'
)


@dataclass(frozen=True)
class RecordFormat:
    """Its methods raise nothing but `Invalid`, whose cause may be an outage."""

    value: Format
    key: Format | None = None
    envelope: Debezium | None = None

    @property
    def is_json(self) -> bool:
        """Whether an event is its value's JSON, and nothing else has to be read."""
        return self.value is JSON and self.key is None and self.envelope is None

    @property
    def built_in(self) -> bool:
        return self.value.built_in and (self.key is None or self.key.built_in)

    @property
    def may_wait(self) -> bool:
        return self.value.may_wait or (self.key is not None and self.key.may_wait)

    def read(self, record: Record) -> Any:
        """The event's value, which for a tombstone is None. Once it has returned, `read_key` meets no outage."""
        key = self.key and self.read_key(record)
        if record.value is None:
            return None
        value = _read(self.value, record.value, record, "value", "format")
        if self.envelope is None:
            return value
        codec = self.value.codec_of(record.value, record.headers)
        key_codec = self.key.codec_of(record.key, record.headers) if self.key and record.key is not None else None
        return self.envelope.open(value, codec, key, key_codec, record.headers)

    def is_unset(self, record: Record, path: Path, *, is_item: bool) -> bool:
        """Whether the None at `path` of its value is a field that was left out. Debezium's is always a null."""
        if self.envelope or not self.value.built_in:
            return False
        if not is_item:
            codec = self.value.codec_of(record.value or b"", record.headers)
            return codec is not None and codec.is_unset(path)
        codec = None if self.value.may_wait else self.value.codec_for("")
        if self.value.readable or (codec and codec.language != "protobuf"):
            return False
        raise Invalid(_UNTOLD.format(".".join(path)))

    def read_key(self, record: Record) -> Any:
        if self.key is None or record.key is None:
            return None
        try:
            return _read(self.key, record.key, record, "key", "key_format")
        except Invalid:
            with within("its Kafka key"):
                raise


def _read(format: Format, data: bytes, record: Record, part: str, option: str) -> Any:
    try:
        return format.read(data, record.headers)
    except Invalid:
        if format.built_in and not format.may_wait and is_framed(data, record.headers, part):
            raise Invalid(_FRAMED.format(option)) from None
        raise
