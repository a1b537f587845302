"""How a table's rows, or its keys, are read. A plan is made once for each schema."""

import logging
from collections.abc import Collection
from functools import lru_cache
from typing import Any

import orjson

from semel.core.errors import Invalid
from semel.core.placeholders import is_placeholder
from semel.formats.codec import Codec
from semel.formats.debezium.schemas import connect_schema
from semel.formats.debezium.types import Schema, described

Row = dict[str, Any]

#: What comes of a schema or a value that is not of the shape that Debezium gives it.
MISSHAPEN = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)

logger = logging.getLogger("semel")

_DEFAULTS = (
    "Debezium's converter sends a column's default in place of NULL, which affects %s: %s. Set "
    "value.converter.replace.null.with.default=false, or for Avro value.converter.ignore.default.for.nullables=true."
)
_PLANS = 1024
_MAY_BE_LARGE = ("text", "bytes", "json", "xml", "map")


class Plan:
    def __init__(self, schema: Schema) -> None:
        fields = [described(field["field"], field) for field in schema["fields"]]
        self.columns = tuple(column for column, _ in fields)
        self._readers = [(column.name, read) for column, read in fields if read]
        self._large = [column.name for column in self.columns if column.array or column.type in _MAY_BE_LARGE]
        self._json = [column.name for column in self.columns if column.type == "json"]
        self._defaulted = [f["field"] for f in schema["fields"] if f.get("optional") and f.get("default") is not None]

    def warn_of_defaults(self, table: str) -> None:
        """For a converter that is seen to replace nulls. No record shows where it has, so none can be refused."""
        if self._defaulted:
            names, self._defaulted = ", ".join(self._defaulted), []
            logger.warning(_DEFAULTS, table, names)

    def read(self, row: Row, unchanged: Collection[str] = ()) -> Row:
        """A null stays null, whatever default its schema has. A placeholder stays as it came."""
        typed = row.copy()
        try:
            for name, read in self._readers:
                if (value := row.get(name)) is not None and name not in unchanged:
                    typed[name] = read(value)
        except Invalid as error:
            raise Invalid(f'column "{name}": {error}') from None
        except MISSHAPEN:
            raise Invalid(f'column "{name}" does not hold what its schema says. Check what wrote the record.') from None
        return typed

    def placeholders(self, row: Row) -> frozenset[str]:
        return frozenset([name for name in self._large if (value := row.get(name)) and is_placeholder(value)])

    def json_texts(self, row: Row, unchanged: Collection[str]) -> Row:
        return {name: row[name] for name in self._json if row.get(name) is not None and name not in unchanged}


def unwrapped(value: Any, codec: Codec | None, *, envelope: bool = False) -> tuple[Any, Plan | None]:
    """A key's content and its plan, or an envelope's and that of its rows. With no schema there is no plan."""
    if codec is not None:
        return value, _codec_plan(codec, envelope)
    if type(value) is not dict or len(value) != 2 or "payload" not in value or "schema" not in value:
        return value, None
    if (schema := value["schema"]) is None:
        return value["payload"], None
    try:
        schema = _rows_of(schema) if envelope else schema
        return value["payload"], _json_plan(orjson.dumps(schema, default=repr)) if schema else None
    except MISSHAPEN:
        raise Invalid(_NO_SCHEMA) from None


_NO_SCHEMA = "its schema is not one that Kafka Connect writes for a table. Check what wrote the record."


@lru_cache(_PLANS)
def _json_plan(schema: bytes) -> Plan:
    return Plan(orjson.loads(schema))


@lru_cache(_PLANS)
def _codec_plan(codec: Codec, envelope: bool) -> Plan | None:
    try:
        schema = connect_schema(codec)
        rows = _rows_of(schema) if envelope else schema
        return Plan(rows) if rows and rows["type"] == "struct" else None
    except MISSHAPEN:
        raise Invalid(_NO_SCHEMA) from None


def _rows_of(envelope: Schema) -> Schema | None:
    rows = (field for field in envelope.get("fields", ()) if field["field"] == "after" and field["type"] == "struct")
    return next(rows, None)
