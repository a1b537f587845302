"""What a person may mean by a text that was typed, or pasted from a ticket or a spreadsheet."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal

from semel.core.canonical import decimal_form
from semel.core.errors import ConfigError, Invalid
from semel.core.expressions import Expression
from semel.operations.key_forms import tidier
from semel.operations.selection import Key, parse_key

_NUMBER = re.compile(r"-?(0|[1-9]\d*|[1-9]\d{0,2}( \d{3})+)(\.\d+)?", re.ASCII)
_BETWEEN_PARTS = (r"\s*[\t\r\n]\s*", r"\s*,\s*", r"\s+")


def spellings(text: str, parts: Sequence[Expression]) -> list[Key]:
    """The values of a `key` or an `order_by` that it may stand for. The text as it is comes first."""
    visible = "".join(each for each in text if unicodedata.category(each) != "Cf").strip()
    if not visible and not text.strip():
        raise ConfigError("there is nothing to search for. Give a key, or a value of order_by.")
    found: list[Key] = []
    refusal = None
    for each in (text, _trimmed(text), visible, " ".join(visible.split())):
        try:
            found.append(parse_key(each))
        except ConfigError as error:
            refusal = error
    if refusal and not found:
        raise refusal
    for name in (found[-1], *_in_parts(visible, len(parts))):
        found.append(name := tuple(map(_trimmed, name)))
        with suppress(Invalid):
            found += [tidier(parts)(name), tuple(map(_as_number, name))]
    return [name for name in dict.fromkeys(found) if all(map(str.strip, name))]


def lacks_parts(names: Sequence[Key], parts: Sequence[Expression]) -> bool:
    """Whether none of them can be a value of these parts. A function may give any number."""
    return not any(part.is_function for part in parts) and all(len(name) != len(parts) for name in names)


def _trimmed(text: str) -> str:
    """Marks of no width stay inside it, where some scripts spell with them."""
    return text.strip("".join(each for each in {*text} if each.isspace() or unicodedata.category(each) == "Cf"))


def _in_parts(text: str, count: int) -> Iterator[Key]:
    if count > 1 and not text.startswith("["):
        splits = (tuple(re.split(pattern, text)) for pattern in _BETWEEN_PARTS)
        yield from [name for name in splits if len(name) == count][:1]


def _as_number(part: str) -> str:
    """As `keys` writes one, so that 4001.0 and 4 001 find 4001."""
    return decimal_form(Decimal(part.replace(" ", ""))) if _NUMBER.fullmatch(part) else part
