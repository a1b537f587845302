"""Kafka Connect's own schema, from the Avro schema or JSON Schema that a converter made of it."""

from typing import Any

from semel.core.errors import Invalid
from semel.core.json import loads
from semel.formats.codec import Codec
from semel.formats.debezium.types import DECIMAL, Schema

_AVRO_TYPES = {"int": "int32", "long": "int64", "enum": "string", "fixed": "bytes"}
_JSON_TYPES = {"integer": "int64", "number": "double", "float32": "float", "float64": "double"}


def connect_schema(codec: Codec) -> Schema:
    if codec.language == "avro":
        return _Avro().convert(getattr(codec, "schema"), "")  # noqa: B009
    if codec.language == "json_schema":
        return _from_json_schema(loads(codec.text.encode()))
    raise Invalid("Debezium's envelope is read from JSON, JSON Schema and Avro. Give the connector one's converter.")


class _Avro:
    def __init__(self) -> None:
        self._named: dict[str, Schema] = {}

    def convert(self, avro: Any, namespace: str) -> Schema:
        if isinstance(avro, list):
            (only,) = (branch for branch in avro if branch != "null")
            return {**self.convert(only, namespace), "optional": "null" in avro}
        if isinstance(avro, str):
            named = self._named.get(f"{namespace}.{avro}") or self._named.get(avro)
            return named or {"type": _AVRO_TYPES.get(avro, avro)}
        kind = avro["type"]
        schema = {
            "type": avro.get("connect.type") or _AVRO_TYPES.get(kind, kind),
            "name": avro.get("connect.name", ""),
            "parameters": avro.get("connect.parameters"),
        }
        if avro.get("logicalType") == "decimal" and not schema["parameters"]:
            schema |= {"name": DECIMAL, "parameters": {"scale": avro.get("scale", 0)}}
        if "name" in avro:
            space, _, name = avro["name"].rpartition(".")
            namespace = space or avro.get("namespace", namespace)
        if kind == "record":
            fields = [
                {**self.convert(field["type"], namespace), "field": field["name"], "default": field.get("default")}
                for field in avro["fields"]
            ]
            schema |= {"type": "struct", "fields": fields}
        for part in {"items", "values"} & avro.keys():
            schema[part] = self.convert(avro[part], namespace)
        if "name" in avro:
            self._named[f"{namespace}.{name}"] = schema
        return schema


def _from_json_schema(part: dict[str, Any]) -> Schema:
    if "oneOf" in part:
        (only,) = (branch for branch in part["oneOf"] if branch.get("type") != "null")
        return {**_from_json_schema(only), "optional": len(part["oneOf"]) > 1}
    kind = part.get("connect.type") or part["type"]
    schema = {
        "type": _JSON_TYPES.get(kind, kind),
        "name": part.get("title", ""),
        "parameters": part.get("connect.parameters"),
    }
    if "default" in part:
        schema["default"] = part["default"]
    if kind == "object":
        members = sorted(part.get("properties", {}).items(), key=lambda member: member[1].get("connect.index", 0))
        fields = [{**_from_json_schema(member), "field": name} for name, member in members]
        schema |= {"type": "struct", "fields": fields}
    elif kind == "array":
        schema["items"] = _from_json_schema(part["items"])
    elif kind == "map":
        schema["values"] = _from_json_schema(part["additionalProperties"])
    return schema
