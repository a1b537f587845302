"""Without a schema, Debezium's encodings look like plain text and numbers. Refuse what could be either."""

import re
from collections.abc import Callable
from typing import Any, Literal

from semel import Reject
from semel_processors.sql.mirror.overrides import in_after

#: What a target's column holds, where that leaves a doubt.
Holds = Literal["number", "float", "date", "time", "moment", "interval", "bytes", "bits", "json"]

_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{4}|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{2}==)")


def _is_encoded(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, str) and bool(_BASE64.fullmatch(value)))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_encoded_float(value: Any) -> bool:
    return value != "Infinity" and _is_encoded(value)


# No fix has a unit or a scale to paste: a wrong one would write wrong values, and nothing could tell.
_DECIMAL = (
    'set {option} to "decimal({field}, SCALE)", where SCALE is the source column\'s digits after the point. If it '
    'declares none, or decimal.handling.mode is string, set it to "decimal({field})"'
)
_MOMENT = (
    "set {option} to \"local_timestamp({field}, 'UNIT')\". UNIT is ms for a source column of precision 0 to 3, "
    "MySQL's plain datetime, or time.precision.mode=connect. It is us for 4 to 6, or PostgreSQL's plain timestamp"
)
_TIME = (
    "set {option} to \"time({field}, 'UNIT')\". UNIT is ms for PostgreSQL's time(0) to time(3), or "
    "time.precision.mode=connect. It is us for any other source column"
)

#: Which values are in doubt, why, and the fix that needs no schema.
_DOUBTS: dict[Holds, tuple[Callable[[Any], bool], str, str | None]] = {
    "number": (_is_encoded, "may be a decimal in base64", _DECIMAL),
    "float": (_is_encoded_float, "may be a decimal in base64", _DECIMAL),
    "date": (_is_number, "is a number with no unit", 'set {option} to "date({field})"'),
    "moment": (_is_number, "is a number with no unit", _MOMENT),
    "time": (_is_number, "is a number with no unit", _TIME),
    "interval": (_is_number, "is a number with no unit", "for PostgreSQL set interval.handling.mode=string there"),
    "bytes": (
        _is_text,
        "is text whose encoding depends on binary.handling.mode",
        'if that mode is bytes or base64, set {option} to "from_base64({field})"',
    ),
    "bits": (_is_encoded, "may be bits in base64", None),
    "json": (_is_text, "is text, which may be a JSON document or a string", 'set {option} to "parse_json({field})"'),
}


def check(name: str, holds: Holds, value: Any) -> None:
    is_doubtful, cause, fix = _DOUBTS[holds]
    if isinstance(value, list):
        for item in value:
            check(name, holds, item)
    elif is_doubtful(value):
        other = ", or " + fix.format(option=f"columns.{name}", field=in_after(name)) if fix else ""
        raise Reject(
            f'the value for "{name}" {cause}, and the record has no schema. Set value.converter.schemas.enable and '
            f"key.converter.schemas.enable to true on the connector{other}."
        )
