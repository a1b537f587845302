"""Give a CSV row's cells the types that a schema has for them. Avro's writer does that by itself."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from semel.core.errors import Invalid
from semel.core.json import loads
from semel.formats.codec import Codec
from semel.operations.spreadsheets import Cells

#: JSON's types for each field.
Kinds = Mapping[str, set[str]]

_BOOLEANS = {"true": True, "false": False}


def typing_for(codec: Codec) -> Callable[[Cells], Mapping[str, Any]]:
    kinds = {"protobuf": _of_protobuf, "json_schema": _of_json_schema}.get(codec.language)
    return partial(_typed, kinds(codec) if kinds else {})


def _typed(kinds: Kinds, row: Cells) -> Mapping[str, Any]:
    """An empty cell is left out where its field cannot be null. A cell that may be text stays text."""
    typed: dict[str, Any] = dict(row)
    for name, cell in row.items():
        if not (wanted := kinds.get(name)):
            continue
        if cell is None:
            if "null" not in wanted:
                del typed[name]
        elif "string" not in wanted:
            with suppress(Invalid):  # the schema's refusal names the field
                typed[name] = _BOOLEANS[cell.lower()] if cell.lower() in _BOOLEANS else loads(cell.encode())
    return typed


def _of_protobuf(codec: Any) -> Kinds:
    def kind(field: Any) -> str:
        if field.message_type and field.message_type.file.name == "google/protobuf/wrappers.proto":
            [field] = field.message_type.fields
        textual = field.cpp_type in (field.CPPTYPE_STRING, field.CPPTYPE_ENUM, field.CPPTYPE_MESSAGE)
        return "string" if textual else "number"

    return {field.name: {kind(field)} for field in codec._descriptor.fields}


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
