"""The schema language `avro`."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Self

from semel.core.errors import ConfigError, within
from semel.core.peek import Path
from semel.formats.avro import wire
from semel.formats.avro.reader import Reader
from semel.formats.avro.schema import PRIMITIVES, Schema, Type
from semel.formats.avro.skimming import skimmed
from semel.formats.avro.writer import Writer
from semel.formats.codec import Codec, Kinds, Reference
from semel.formats.schema_files import parsed, schema_text


class Avro(Codec):
    language = "avro"

    def __init__(self, text: str, references: Sequence[Reference] = ()) -> None:
        schema = Schema(_document(text), [_document(each.text) for each in references])
        self.text = text
        #: The schema's JSON with all its properties. A type of another subject is defined where it is first used.
        self.schema: Any = schema.document
        self.root = schema.root
        self._reader = Reader(schema.root)
        self._skimmers: dict[tuple[Path, ...], Reader] = {}
        try:
            self._writer = Writer(schema.root)
        except RecursionError:
            raise ConfigError("its types are nested too deeply. Flatten them.") from None

    @classmethod
    def from_registry(cls, text: str, references: Sequence[Reference]) -> Self:
        return cls(text, references)

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        text = schema_text(**options)
        with within("schema"):
            codec = cls(text)
            if codec.root.kind == "bytes":
                raise ConfigError("bytes alone have a length in plain Avro and none with a registry. Use a record.")
        return codec

    def read(self, data: bytes) -> Any:
        # Confluent's serializers leave out the length where the schema is `bytes` alone.
        return self._reader.read(wire.varint(len(data)) + data if self.root.kind == "bytes" else data)

    def kinds(self) -> Kinds:
        return {name: _kinds(field) for name, field in self.root.fields.items()}

    def names(self) -> Collection[str] | None:
        return self.root.fields.keys() if self.root.kind == "record" else None

    def skimmer(self, paths: tuple[Path, ...]) -> Callable[[bytes], Any]:
        if paths not in self._skimmers:
            self._skimmers[paths] = Reader(skimmed(self.root, paths), leaves_rest=True)
        return self._skimmers[paths].read

    def write(self, value: Any) -> bytes:
        data = self._writer.write(value)
        return wire.chunk(data, 0)[0] if self.root.kind == "bytes" else data


def _kinds(field: Type) -> set[str]:
    if field.kind == "union":
        return {kind for branch in field.inner for kind in _kinds(branch)}
    return {field.kind if field.kind in ("null", "boolean", "string") and not field.logical else "text"}


def _document(text: str) -> Any:
    return text if text in PRIMITIVES else parsed(text)
