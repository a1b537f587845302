"""Give a CSV row's cells the types that a schema has for them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from semel.core.errors import Invalid
from semel.core.json import loads
from semel.formats.codec import Codec, Kinds
from semel.operations.fields import nearest
from semel.operations.spreadsheets import Cells

_BOOLEANS = {"true": True, "false": False}


def typing_for(codec: Codec) -> Callable[[Cells], Mapping[str, Any]]:
    return partial(_typed, codec.kinds(), codec.language != "json_schema")


def _typed(kinds: Kinds, closed: bool, row: Cells) -> Mapping[str, Any]:
    """A `closed` schema has just these fields, and each has a value. What does not fit is left for it to refuse."""
    typed: dict[str, Any] = dict(row)
    for name, cell in row.items():
        if not (wanted := kinds.get(name)):
            if closed and (near := nearest(name, kinds.keys() - row.keys())):
                raise Invalid(f'the schema has no field "{name}", but it has "{near}". Rename the column.')
        elif cell is None:
            if "null" not in wanted and not closed:
                del typed[name]
            elif wanted == {"string"}:
                typed[name] = ""
        elif "string" not in wanted:
            if "boolean" in wanted and cell.lower() in _BOOLEANS:
                typed[name] = _BOOLEANS[cell.lower()]
            elif "text" not in wanted:
                with suppress(Invalid):
                    typed[name] = loads(cell.encode())
    return typed
