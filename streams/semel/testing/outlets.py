"""The formats in which a test reads back what an app has written."""

from collections.abc import Callable, Mapping, Sequence

from semel.core.json import loads
from semel.formats.encoding import Encoding, formats_among
from semel.formats.format import JSON, Format
from semel.formats.options import Part
from semel.formats.records import RecordFormat
from semel.formats.registry.framing import Framed, is_framed
from semel.log import Record
from semel.pipeline.definitions import held_in
from semel.pipeline.pipeline import Pipeline
from semel.testing.schemas import bound


def of_dead_letter(pipelines: Mapping[str, Pipeline], letter: Record) -> RecordFormat:
    headers = dict(letter.headers)
    if (pipeline := pipelines.get(loads(headers["semel.audit"] or b"")["pipeline"])) is None:
        return RecordFormat(JSON)
    return pipeline.format if "semel.item" in headers else pipeline.source_format


def of_published(pipelines: Sequence[Pipeline], topic: str) -> Callable[[Record], RecordFormat]:
    """A record may name its schema. Otherwise it has the format of the first step that writes the topic in one."""
    registry = pipelines[0].registry
    stages = [stage for pipeline in pipelines for stage in pipeline.stages if topic in stage.step.topics]
    encodings = list(held_in(stages, Encoding))

    def format_of(part: Part, data: bytes | None, record: Record) -> Format | None:
        formats = formats_among(encodings, topic, part)
        unframed = next((each for each in formats if not isinstance(each, Framed)), None)
        may_be_framed = registry and (unframed is None or unframed.readable)
        return (
            bound(Framed(part), registry)
            if may_be_framed and is_framed(data or b"", record.headers, part)
            else unframed
        )

    return lambda record: RecordFormat(
        format_of("value", record.value, record) or JSON, format_of("key", record.key, record)
    )
