"""Turn a record's bytes into an event's value."""

from asyncio import CancelledError
from collections.abc import Callable
from typing import Any

from semel.core.errors import Invalid
from semel.core.json import loads
from semel.core.options import unknown
from semel.pipeline.functions import resolve

Parser = Callable[[bytes], Any]


def parser(format: str | Parser) -> Parser:
    """The function for a pipeline's `format`. It raises nothing but `Invalid`, whose cause may be an outage."""
    if isinstance(format, str) and ":" not in format:
        if format not in _BUILT_IN:
            raise unknown("format", format, [*_BUILT_IN, "module:function"])
        return _BUILT_IN[format]
    function = resolve(format, "format")

    def parse(data: bytes) -> Any:
        try:
            return function(data)
        except (Exception, SystemExit, CancelledError) as error:
            raise Invalid(f"the format function raised {type(error).__name__}: {error}") from error

    return parse


def is_built_in(parse: Parser) -> bool:
    return parse in _BUILT_IN.values()


def _text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Invalid(f"the event is not UTF-8 text: {error.reason} at byte {error.start}") from None


_BUILT_IN: dict[str, Parser] = {"json": loads, "text": _text}
