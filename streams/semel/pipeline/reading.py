"""A pipeline's options for reading records: `format`, `key_format` and `envelope`."""

import re
from asyncio import CancelledError
from collections.abc import Callable, Mapping
from typing import Any

from semel.core.errors import ConfigError, Invalid, within
from semel.core.event import Headers
from semel.core.expressions import Expression
from semel.core.options import unknown
from semel.formats.debezium.envelope import Debezium
from semel.formats.format import Format
from semel.formats.options import OPTIONS, Part, format_of
from semel.formats.records import RecordFormat
from semel.formats.registry.framing import Framed
from semel.formats.registry.registry import Registry
from semel.pipeline.functions import resolve

FormatOption = str | Mapping[str, Any] | Callable[[bytes], Any]
EnvelopeOption = str | Mapping[str, Any]

_KEY_FIELD = re.compile(r'kafka_key\(\s*\)(\s*\.\s*(\w+|"[^"]*"))+')


def unread_key(expression: Expression, formats: RecordFormat, *, alone: bool = False) -> str | None:
    """What is wrong, if it names a field of a Kafka key that is text. `alone`, that must be all that it does."""
    if formats.key or not (_KEY_FIELD.fullmatch if alone else _KEY_FIELD.search)(expression.text):
        return None
    return (
        f'"{expression.text}" reads a field of the Kafka key, which without key_format is text and has none. '
        'Set key_format on the pipeline, such as "json" or "registry".'
    )


def record_format(
    format: FormatOption, key_format: FormatOption | None, envelope: EnvelopeOption | None, registry: Registry | None
) -> RecordFormat:
    value = _format(format, "value", registry)
    if envelope is not None and key_format is None:
        key_format = "registry" if isinstance(value, Framed) else "json"
    key = None if key_format is None else _format(key_format, "key", registry)
    return RecordFormat(value, key, None if envelope is None else _envelope(envelope))


class _Function(Format):
    built_in = False
    may_wait = True

    def __init__(self, function: Callable[[bytes], Any], option: str) -> None:
        self._function = function
        self._option = option

    def read(self, data: bytes, headers: Headers = ()) -> Any:
        try:
            return self._function(data)
        except (Exception, SystemExit, CancelledError) as error:
            raise Invalid(f"the {self._option} function raised {type(error).__name__}: {error}") from error


def _format(spec: FormatOption, part: Part, registry: Registry | None) -> Format:
    option = OPTIONS[part]
    if callable(spec) or (isinstance(spec, str) and ":" in spec):
        return _Function(resolve(spec, option), option)
    if (spec if isinstance(spec, str) else spec.get("type")) == "debezium":
        raise ConfigError(
            f'{option}: Debezium is an envelope around a format. Write envelope = "debezium", '
            f'and leave {option} out for JSON, or set it to "registry".'
        )
    format = format_of(spec, part, "module:function")
    with within(option):
        if isinstance(format, Framed) and format.own:
            raise ConfigError("schema: each record is read by the schema that it names. Remove it.")
        format.bind(registry)
    return format


def _envelope(spec: EnvelopeOption) -> Debezium:
    options = {"type": spec} if isinstance(spec, str) else dict(spec)
    if (kind := options.pop("type", "")) != "debezium":
        raise unknown("envelope", str(kind), ["debezium"])
    with within("envelope"):
        return Debezium(**options)
