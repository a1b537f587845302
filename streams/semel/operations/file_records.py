"""Make the Kafka records that a file stands for, in a pipeline's formats."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from semel.core.errors import Invalid, SemelError
from semel.core.json import dumps, loads
from semel.core.settings import Settings
from semel.formats.format import JSON, Format, OneSchema
from semel.formats.options import Part
from semel.formats.records import RecordFormat
from semel.formats.registry.framing import Framed, header_name, is_framed
from semel.log import Outgoing
from semel.operations.avro_json import from_avro_json, root_of
from semel.operations.cells import typing_for
from semel.operations.dumps import AS_RECORDS, Entry, is_record
from semel.operations.fields import FieldCheck
from semel.operations.files import DUMPS, TABLES, read_entries
from semel.operations.ids import IdCheck
from semel.operations.spreadsheets import Cells
from semel.operations.text_files import name_of
from semel.operations.writing import RecordWriter
from semel.pipeline.pipeline import Pipeline

_Headers = list[tuple[str, bytes | None]]

_BINARY = (
    "it was dumped as raw bytes, which a text file does not keep. Dump it with a deserializer: kcat -s avro -r URL."
)
_BARE = 'Write the text alone. For Avro\'s own JSON, which has {"string": "text"}, pass --format console.'


def read_records(path: Path, settings: Settings, pipeline: Pipeline, **options: Any) -> Iterator[Outgoing]:
    """The options are those of `read_entries`. An event that does not fit raises `SemelError` when it is reached."""
    entries = read_entries(path, max_event_size=settings.max_event_size, **options)
    return _FileWriter(pipeline).records(entries, name_of(path))


def read_checked(path: Path, settings: Settings, pipeline: Pipeline, **options: Any) -> Iterator[Outgoing]:
    """As `read_records`, and refuse a file that this pipeline would misread."""
    ids = IdCheck(settings, reading_json(pipeline, lambda format: not format.readable))
    fields = FieldCheck(settings, pipeline, name_of(path))

    def check_row(line: int, cells: Cells) -> None:
        fields.tabular = True
        ids(line, cells)

    return fields.watch(read_records(path, settings, pipeline, check_row=check_row, **options))


def without_registry(pipeline: Pipeline) -> Pipeline:
    """The pipeline itself, if it reads by none."""
    return reading_json(pipeline, lambda format: isinstance(format, Framed))


def reading_json(pipeline: Pipeline, in_place_of: Callable[[Format], bool]) -> Pipeline:
    def plain(formats: RecordFormat) -> RecordFormat:
        key = JSON if formats.key and in_place_of(formats.key) else formats.key
        return replace(formats, value=JSON if in_place_of(formats.value) else formats.value, key=key)

    if plain(pipeline.source_format) == pipeline.source_format:
        return pipeline
    pipeline = copy.copy(pipeline)
    pipeline.source_format, pipeline.format = plain(pipeline.source_format), plain(pipeline.format)
    return pipeline


class _FileWriter:
    def __init__(self, pipeline: Pipeline) -> None:
        self._writer = RecordWriter(pipeline)
        self._is_json = pipeline.source_format.is_json
        self._converter = cache(self._new_converter)

    def records(self, entries: Iterable[Entry], file: str) -> Iterator[Outgoing]:
        for entry in entries:
            try:
                yield (None, entry.value, ()) if self._is_json and entry.format not in DUMPS else self._record(entry)
            except Invalid as error:
                raise SemelError(f"{file}, line {entry.line}: {_for_a_file(str(error), entry)}") from None

    def _record(self, entry: Entry) -> Outgoing:
        headers = list(entry.headers)
        value = self._part("value", entry.value, entry.format, headers)
        try:
            if entry.key is None and entry.value and self._writer.key_columns:
                key = self._writer.key_of(self._converter("value", entry.format)(entry.value))
                return self._part("key", key and dumps(key), "records", headers), value, headers
            return self._part("key", entry.key, entry.format, headers), value, headers
        except Invalid as error:
            raise Invalid(f"its Kafka key: {error}") from None

    def _part(self, part: Part, data: bytes | None, file_format: str, headers: _Headers) -> bytes | None:
        if data is None:
            return None
        format = self._writer.format(part)
        if isinstance(format, Framed | OneSchema):
            if is_framed(data, (), part):
                raise Invalid(_BINARY)
            headers[:] = [each for each in headers if each[0] != header_name(part)]  # it named the former schema
            return self._writer.write(part, self._converter(part, file_format)(data), headers)
        if format is JSON and file_format == "console":
            _loaded(data)
        return loads(data).encode() if format is not JSON and file_format == "records" and data[:1] == b'"' else data

    def _new_converter(self, part: Part, file_format: str) -> Callable[[bytes], Any]:
        """From what the file has to a value that the part's schema takes."""
        if file_format == "text":
            return bytes.decode
        codec = self._writer.codec(part)
        convert: Callable[[Any], Any]
        if codec and file_format in TABLES:
            convert = typing_for(codec)
        elif codec and codec.language == "avro" and file_format in ("kcat", "console"):
            convert = partial(from_avro_json, root_of(codec))
        else:
            return _loaded
        return lambda data: convert(_loaded(data))


def _for_a_file(cause: str, entry: Entry) -> str:
    """A codec's advice is for a step, which has expressions."""
    if entry.format not in DUMPS and is_record(entry.value):
        return f"{cause} {AS_RECORDS}"
    cause = cause.replace("is an object. Convert it with to_string().", f"is an object. {_BARE}")
    cause = cause.replace("Convert it with to_string().", "Write it as text, in quotes.")
    return re.sub(r"Convert it with \w+\(\)\.", "Write it in that form.", cause)


def _loaded(data: bytes) -> Any:
    try:
        return loads(data)
    except Invalid as error:
        raise Invalid(str(error).replace("at line 1, column", "at its character")) from None
