"""Without a schema, Debezium's encodings look like plain text and numbers. Refuse what could be either."""

import re
from collections.abc import Callable
from typing import Any, Literal

from semel import Reject

#: What a target's column holds, where that leaves a doubt.
Holds = Literal["number", "date", "time", "moment", "bytes", "bits", "json"]

_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{4}|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{2}==)")


def _is_encoded(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, str) and bool(_BASE64.fullmatch(value)))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


_DOUBTS: dict[Holds, tuple[Callable[[Any], bool], str, str]] = {
    "number": (
        _is_encoded,
        "may be a decimal in base64",
        'decimal({0}, SCALE)", or if decimal.handling.mode is string, to "to_number({0})',
    ),
    "date": (_is_number, "is a number, and a number has no unit", "date({0})"),
    "moment": (_is_number, "is a number whose unit depends on time.precision.mode", "timestamp({0}, 'us')"),
    "time": (_is_number, "is a number whose unit depends on time.precision.mode or interval.handling.mode", ""),
    "bytes": (_is_text, "is text whose encoding depends on binary.handling.mode", "from_base64({0})"),
    "bits": (_is_encoded, "may be bits in base64", ""),
    "json": (_is_text, "is text, which may be a JSON document or a string", "parse_json({0})"),
}


def check(name: str, holds: Holds, value: Any) -> None:
    is_doubtful, cause, function = _DOUBTS[holds]
    if isinstance(value, list):
        for item in value:
            check(name, holds, item)
    elif is_doubtful(value):
        field = f"after.{name}" if name.isidentifier() and name.isascii() else f'after."{name}"'
        fix = f'"{function.format(field)}"' if function else "an expression that gives text"
        raise Reject(
            f'the value for "{name}" {cause}, and the record has no schema. Set value.converter.schemas.enable and '
            f"key.converter.schemas.enable to true on the connector, or set columns.{name} to {fix}."
        )
