"""Write a value and its Kafka key as the producer of a pipeline's topic would."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from semel.core.errors import Invalid, SemelError, within
from semel.core.signals import Unavailable
from semel.formats.codec import Codec
from semel.formats.format import Format, Writer
from semel.formats.options import OPTIONS, Part
from semel.formats.registry.waiting import waited
from semel.pipeline.pipeline import Pipeline

T = TypeVar("T")


class RecordWriter:
    """It blocks until a schema is at hand, and asks for none before it is needed."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._formats = pipeline.source_format
        self._topic = pipeline.topics[0]
        self._writers: dict[Part, Writer] = {}
        #: The columns that make the Kafka key of a change which comes without one.
        self.key_columns = _key_columns(pipeline)

    def format(self, part: Part) -> Format | None:
        return self._formats.value if part == "value" else self._formats.key

    def write(self, part: Part, value: Any, headers: list[tuple[str, bytes | None]]) -> bytes:
        """It adds what the format needs to the record's `headers`. Raises `Invalid` if the value does not fit."""
        if part not in self._writers:
            self._writers[part] = self._asking(part, lambda format: format.writer(self._topic))
        write, own, _ = self._writers[part]
        headers += own
        return write(value)

    def codec(self, part: Part) -> Codec | None:
        return self._asking(part, lambda format: format.codec_for(self._topic))

    def key_of(self, change: Any) -> Any:
        """The Kafka key that Debezium would give this change. A truncate has none."""
        wrapped = isinstance(change, Mapping) and change.keys() == {"schema", "payload"}
        envelope = change["payload"] if wrapped else change
        if not isinstance(envelope, Mapping) or not self.key_columns:
            return None
        if not isinstance(row := envelope.get("after") or envelope.get("before"), Mapping):
            return None
        for name in self.key_columns:
            if name not in row:
                raise Invalid(f'the row has no "{name}", which is in the step\'s primary_key. Add it, or give a key.')
        key = {name: row[name] for name in self.key_columns}
        if not wrapped:
            return key
        [after] = _fields(change["schema"], ["after"]) or [None]
        fields = _fields(after, self.key_columns)
        return {"schema": {"type": "struct", "fields": fields, "optional": False}, "payload": key} if fields else key

    def _asking(self, part: Part, ask: Callable[[Format], T]) -> T:
        format = self.format(part)
        assert format is not None
        try:
            with within(OPTIONS[part]):
                return waited(lambda: ask(format))
        except Unavailable as outage:
            raise SemelError(str(outage)) from None


def _key_columns(pipeline: Pipeline) -> Sequence[str]:
    envelope = pipeline.source_format.envelope
    if envelope is None or envelope.primary_key:
        return ()
    return next(filter(None, (getattr(stage.step, "primary_key", None) for stage in pipeline.stages)), ())


def _fields(struct: Any, names: Sequence[str]) -> list[Any]:
    """Those of a Kafka Connect schema that have these names."""
    fields = struct.get("fields") if isinstance(struct, Mapping) else None
    known = [each for each in fields if isinstance(each, Mapping)] if isinstance(fields, list) else []
    return [each for name in names for each in known if each.get("field") == name]
