"""Give a CSV row's cells the types that a schema has for them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from semel.core.errors import Invalid
from semel.core.json import loads
from semel.formats.avro.schema import Type
from semel.formats.codec import Codec
from semel.operations.avro_json import root_of
from semel.operations.fields import nearest
from semel.operations.spreadsheets import Cells

#: For each field, JSON's names for its types. "spelt" is one that writing takes as text, such as a date.
Kinds = Mapping[str, set[str]]

_AS_IN_JSON = ("null", "boolean", "string")
_BOOLEANS = {"true": True, "false": False}


def typing_for(codec: Codec) -> Callable[[Cells], Mapping[str, Any]]:
    kinds = {"avro": _of_avro, "protobuf": _of_protobuf, "json_schema": _of_json_schema}[codec.language](codec)
    return partial(_typed, kinds, codec.language != "json_schema")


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
            elif "spelt" not in wanted:
                with suppress(Invalid):
                    typed[name] = loads(cell.encode())
    return typed


def _of_avro(codec: Codec) -> Kinds:
    def kinds(avro: Type) -> set[str]:
        branches = avro.inner if avro.kind == "union" else [avro]
        return {each.kind if each.kind in _AS_IN_JSON and not each.logical else "spelt" for each in branches}

    return {name: kinds(avro) for name, avro in root_of(codec).fields.items()}


def _of_protobuf(codec: Any) -> Kinds:
    def kinds(field: Any) -> set[str]:
        null = {"null"} if field.has_presence else set()
        if field.message_type and field.message_type.file.name == "google/protobuf/wrappers.proto":
            [field] = field.message_type.fields
        spelt = dict.fromkeys((field.TYPE_BYTES, field.TYPE_ENUM, field.TYPE_MESSAGE), "spelt")
        return null | {(spelt | {field.TYPE_STRING: "string", field.TYPE_BOOL: "boolean"}).get(field.type, "number")}

    return {field.name: kinds(field) for field in codec._descriptor.fields}


def _of_json_schema(codec: Codec) -> Kinds:
    root = loads(codec.text.encode())

    def parts(schema: Any, depth: int = 8) -> list[dict[str, Any]]:
        """A schema, and those that it stands for."""
        if not (isinstance(schema, dict) and depth):
            return []
        inner = [each for word in ("allOf", "anyOf", "oneOf") for each in schema.get(word, ())]
        if (reference := schema.get("$ref", "")).startswith("#/"):
            target = root
            for name in reference[2:].split("/"):
                target = target.get(name) if isinstance(target, dict) else None
            inner.append(target)
        return [schema, *(part for each in inner for part in parts(each, depth - 1))]

    kinds: dict[str, set[str]] = {}
    for holder in parts(root):
        for name, field in holder.get("properties", {}).items():
            for part in parts(field):
                kinds.setdefault(name, set()).update([kind] if isinstance(kind := part.get("type", []), str) else kind)
    return kinds
