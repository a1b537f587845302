"""The schema language `avro`."""

from collections.abc import Sequence
from typing import Any, Self

from semel.core.errors import ConfigError, within
from semel.core.options import checked
from semel.formats.avro.reader import Reader
from semel.formats.avro.schema import PRIMITIVES, Schema
from semel.formats.avro.writer import Writer
from semel.formats.codec import Codec, Reference
from semel.formats.schema_files import SchemaOption, parsed, schema_text


class Avro(Codec):
    language = "avro"

    def __init__(self, text: str, references: Sequence[Reference] = ()) -> None:
        schema = Schema(_document(text), [_document(each.text) for each in references])
        self.text = text
        #: The schema's JSON with all its properties. A type of another subject is defined where it is first used.
        self.schema: Any = schema.document
        self._reader = Reader(schema.root)
        try:
            self._writer = Writer(schema.root)
        except RecursionError:
            raise ConfigError("its types are nested too deeply. Flatten them.") from None

    @classmethod
    def from_registry(cls, text: str, references: Sequence[Reference]) -> Self:
        return cls(text, references)

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        schema = _schema_option(**options)
        with within("schema"):
            return cls(schema_text(schema))

    def read(self, data: bytes) -> Any:
        return self._reader.read(data)

    def write(self, value: Any) -> bytes:
        return self._writer.write(value)


@checked
def _schema_option(*, schema: SchemaOption) -> SchemaOption:
    return schema


def _document(text: str) -> Any:
    return text if text in PRIMITIVES else parsed(text)
