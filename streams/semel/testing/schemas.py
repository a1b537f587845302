"""The schema registry of a simulation, and pipelines that ask it in place of the app's."""

import copy
import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from semel.core.errors import ConfigError
from semel.core.signals import Unavailable
from semel.formats.codec import SUFFIXES, Codec, codec_class
from semel.formats.format import Format
from semel.formats.records import RecordFormat
from semel.formats.registry.framing import Framed
from semel.formats.registry.registry import Api, Registry, Reply
from semel.pipeline.pipeline import Pipeline
from semel.testing.registry import MemoryRegistry

#: A file that ends in .avsc, .proto or .json, or an Avro schema or a JSON Schema as a dict.
Schema: TypeAlias = str | Path | Mapping[str, Any]

_NOT_AVRO = ("object", "integer", "number")


class Schemas:
    """With `real`, the app's own registry answers."""

    name = MemoryRegistry.name

    def __init__(self, *, real: bool = False) -> None:
        self._memory = None if real else MemoryRegistry()
        self._outages = 0

    def register(self, subject: str, schema: Schema) -> int:
        """With the files that it imports, as a step would register it."""
        with (registry := Registry(self._simulated())).simulated():
            return registry.version(subject, _codec(schema)).id

    @contextmanager
    def down(self) -> Iterator[None]:
        """Meanwhile workers find it away. The test itself still reaches it."""
        self._simulated()
        self._outages += 1
        try:
            yield
        finally:
            self._outages -= 1

    def for_worker(self, pipeline: Pipeline) -> Pipeline:
        """A copy that has fetched no schema yet."""
        return _asking(pipeline, self._memory and self)

    def for_test(self, pipeline: Pipeline) -> Pipeline:
        return _asking(pipeline, self._memory)

    def request(self, method: str, path: str, body: Any = None) -> Reply:
        if self._outages:
            raise Unavailable(f"{self.name} is down")
        return self._simulated().request(method, path, body)

    def _simulated(self) -> MemoryRegistry:
        if self._memory is None:
            raise ConfigError('with schemas="real" the registry is not simulated. Give the schemas themselves.')
        return self._memory


def bound(format: Format, registry: Registry | None) -> Format:
    """The format, reading by another registry."""
    if isinstance(format, Framed):
        format = copy.copy(format)
        format.bind(registry)
    return format


def _asking(pipeline: Pipeline, api: Api | None) -> Pipeline:
    if pipeline.registry is None:
        return pipeline
    # The app's own is left alone, and the last copy stays simulated, however long a test keeps an event.
    with (scratch := copy.copy(pipeline.registry)).simulated(api):
        registry = copy.copy(scratch)

    def rebound(formats: RecordFormat) -> RecordFormat:
        key = formats.key and bound(formats.key, registry)
        return dataclasses.replace(formats, value=bound(formats.value, registry), key=key)

    pipeline = copy.copy(pipeline)
    pipeline.registry = registry
    pipeline.source_format, pipeline.format = rebound(pipeline.source_format), rebound(pipeline.format)
    return pipeline


def _codec(schema: Schema) -> Codec:
    if isinstance(schema, Mapping):
        is_avro = "$schema" not in schema and "type" in schema and schema["type"] not in _NOT_AVRO
        return codec_class("avro" if is_avro else "json_schema").from_options(schema=schema)
    if not isinstance(schema, str | Path) or (suffix := Path(schema).suffix) not in SUFFIXES:
        raise ConfigError(f"give a dict, or a file whose name ends in {', '.join(SUFFIXES)}.")
    return codec_class(SUFFIXES[suffix]).from_options(schema=Path(schema))
