"""The `format` and `key_format` options."""

from collections.abc import Mapping
from typing import Any, Literal

from semel.core.errors import ConfigError, within
from semel.core.options import unknown
from semel.formats.codec import LANGUAGES, codec_class
from semel.formats.format import JSON, TEXT, Format, OneSchema
from semel.formats.registry.framing import Framed

FormatSpec = str | Mapping[str, Any]
Part = Literal["value", "key"]

OPTIONS = {"value": "format", "key": "key_format"}
_PLAIN = {"json": JSON, "text": TEXT}
TYPES = (*_PLAIN, "registry", *LANGUAGES)


def format_of(spec: FormatSpec, part: Part, *others: str) -> Format:
    """`others` are further choices that the caller knows."""
    options = {"type": spec} if isinstance(spec, str) else dict(spec)
    kind = options.pop("type", None)
    if isinstance(spec, str) and kind not in TYPES:
        raise unknown(OPTIONS[part], spec, [*TYPES, *others])
    with within(OPTIONS[part]):
        if not isinstance(kind, str):
            raise ConfigError(f"type is missing or is not text. Choose from: {', '.join(TYPES)}.")
        if kind not in TYPES:
            raise unknown("type", kind, TYPES)
        if kind in _PLAIN:
            if options:
                raise ConfigError(f'"{kind}" has no options. Remove {min(options)}.')
            return _PLAIN[kind]
        if kind == "registry":
            return Framed(part, **options)
        if not options:
            raise ConfigError(
                f'"{kind}" needs a schema: write {{ type = "{kind}", schema = "FILE" }}. '
                'If the records name their schema in a registry, write "registry".'
            )
        return OneSchema(codec_class(kind).from_options(**options))
