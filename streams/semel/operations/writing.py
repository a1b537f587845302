"""Write a value and its Kafka key as the producer of a pipeline's topic would."""

from collections.abc import Mapping, Sequence
from typing import Any

from semel.core.errors import Invalid, SemelError, within
from semel.core.signals import Unavailable
from semel.formats.format import Format, Writer
from semel.formats.options import OPTIONS, Part
from semel.formats.registry.waiting import waited
from semel.pipeline.pipeline import Pipeline


class RecordWriter:
    """It blocks until a schema is at hand, and asks for none before it is needed."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._writers: dict[Part, Writer] = {}
        #: The columns that make the Kafka key of a change which comes without one.
        self.key_columns = _key_columns(pipeline)

    def format(self, part: Part) -> Format | None:
        formats = self._pipeline.source_format
        return formats.value if part == "value" else formats.key

    def takes_values(self, part: Part) -> bool:
        """Whether it has to `write` this part. Otherwise that is sent as it is typed."""
        format = self.format(part)
        return format is not None and not format.readable

    def write(self, part: Part, value: Any, headers: list[tuple[str, bytes | None]]) -> bytes:
        """It adds what the format needs to the record's `headers`. Raises `Invalid` if the value does not fit."""
        write, own = self._writers.get(part) or self._writer(part)
        headers += own
        try:
            return write(value)
        except Invalid as error:
            raise error if part == "value" else Invalid(f"its Kafka key: {error}") from None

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
                raise Invalid(f'its row has no "{name}", which is in the primary_key. Add it, or give the Kafka key.')
        key = {name: row[name] for name in self.key_columns}
        if not wrapped:
            return key
        [after] = _fields(change["schema"], ["after"]) or [None]
        fields = _fields(after, self.key_columns)
        return {"schema": {"type": "struct", "fields": fields, "optional": False}, "payload": key} if fields else key

    def _writer(self, part: Part) -> Writer:
        format, topic = self.format(part), self._pipeline.topics[0]
        assert format is not None
        try:
            with within(OPTIONS[part]):
                self._writers[part] = waited(lambda: format.writer(topic))
        except Unavailable as outage:
            raise SemelError(str(outage)) from None
        return self._writers[part]


def _key_columns(pipeline: Pipeline) -> Sequence[str]:
    envelope = pipeline.source_format.envelope
    if envelope is None or getattr(envelope, "primary_key", None):
        return ()
    return next(filter(None, (getattr(stage.step, "primary_key", None) for stage in pipeline.stages)), ())


def _fields(struct: Any, names: Sequence[str]) -> list[Any]:
    """Those of a Kafka Connect schema that have these names."""
    fields = struct.get("fields") if isinstance(struct, Mapping) else None
    known = [each for each in fields if isinstance(each, Mapping)] if isinstance(fields, list) else []
    return [each for name in names for each in known if each.get("field") == name]
