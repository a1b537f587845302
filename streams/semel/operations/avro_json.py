"""Avro's own JSON encoding, which kcat and kafka-avro-console-consumer print.

It names each union's branch, has bytes as Latin-1 text, and leaves a logical type as the number or bytes beneath it.
"""

from typing import Any

from semel.core.errors import Invalid, within
from semel.formats.avro.schema import Type

_FIX = "as Avro's JSON encoding has it. If the file has plain values, send it with --format records."


def root_of(codec: Any) -> Type:
    """The type that an Avro codec reads."""
    root: Type = codec.root
    return root


def from_avro_json(avro: Type, value: Any) -> Any:
    """The value as reading gives it. Most of what does not fit is left for writing to refuse."""
    if avro.kind == "union":
        return None if value is None else from_avro_json(*_branch(avro, value))
    if avro.kind == "record" and isinstance(value, dict):
        return {name: _field(avro, name, member) for name, member in value.items()}
    if avro.kind == "map" and isinstance(value, dict):
        return {name: from_avro_json(avro.inner[0], member) for name, member in value.items()}
    if avro.kind == "array" and isinstance(value, list):
        return [from_avro_json(avro.inner[0], item) for item in value]
    if avro.kind in ("bytes", "fixed"):
        if not isinstance(value, str) or max(value, default="") > "\xff" or avro.size not in (0, len(value)):
            raise Invalid(f"it should have one character for each byte, {_FIX}")
        value = value.encode("latin-1")
    return avro.logical.read(value) if avro.logical and type(value) is _beneath(avro) else value


def _field(record: Type, name: str, value: Any) -> Any:
    if name not in record.fields:
        return value
    with within(name):
        return from_avro_json(record.fields[name], value)


def _branch(union: Type, value: Any) -> tuple[Type, Any]:
    if isinstance(value, dict) and len(value) == 1:
        [(name, member)] = value.items()
        # Java gives a type's full name, and kcat may leave its namespace out.
        named = [each for each in union.inner if each.name == name]
        if len(found := named or [each for each in union.inner if each.name.rpartition(".")[2] == name]) == 1:
            return found[0], member
    raise Invalid(f'it should name its type, as in {{"string": "text"}}, {_FIX}')


def _beneath(avro: Type) -> type:
    return {"int": int, "long": int, "string": str}.get(avro.kind, bytes)
