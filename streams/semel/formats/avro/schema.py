"""An Avro schema as a graph of types, with its names resolved."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from semel.core.audit import printable
from semel.core.errors import ConfigError, within
from semel.formats.avro.logical import Logical, logical_of

PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_NAMED = ("record", "error", "enum", "fixed")
_INNER = {"array": "items", "map": "values"}


@dataclass(eq=False, repr=False)
class Type:
    kind: str
    #: The full name of a record, an enum or a fixed. For any other it is the kind.
    name: str
    logical: Logical | None = None
    fields: dict[str, "Type"] = field(default_factory=dict)
    #: By field, as the schema writes them.
    defaults: dict[str, Any] = field(default_factory=dict)
    #: A union's branches, or the one type that an array or a map holds.
    inner: Sequence["Type"] = ()
    symbols: Sequence[str] = ()
    size: int = 0
    #: Whether its values take no bytes, so that a record's length does not bound their number.
    is_empty: bool = False
    #: How many of a record's values take no bytes of their own: the empty ones, and itself if it only wraps a record.
    hollow: int = 0


class Schema:
    """Each of `references` may use the names of those before it. Raises `ConfigError`."""

    def __init__(self, document: Any, references: Sequence[Any] = ()) -> None:
        self._types: dict[str, Type] = {}
        self._definitions: dict[str, dict[str, Any]] = {}
        try:
            for each in (*references, document):
                self._defined_here: set[str] = set()
                self.root = self._type(each, "")
            #: The JSON, with each referenced type defined where it is first used.
            self.document = self._inlined(document, "", set()) if references else document
        except RecursionError:
            raise ConfigError("its types are nested too deeply. Flatten them.") from None

    def _type(self, node: Any, space: str) -> Type:
        if isinstance(node, list):
            return self._union(node, space)
        node = {"type": node} if isinstance(node, str) else node
        kind = _member(node, "type", str, "a type")
        if kind in PRIMITIVES:
            return Type(kind, kind, logical_of(node), is_empty=kind == "null")
        if kind in _INNER:
            return Type(kind, kind, inner=[self._type(_member(node, _INNER[kind], object, "an array or map"), space)])
        return self._named(node, space) if kind in _NAMED else self._types[self._resolved(kind, space)]

    def _union(self, nodes: list[Any], space: str) -> Type:
        branches = [self._type(node, space) for node in nodes]
        if len({branch.name for branch in branches}) < len(branches) or any(b.kind == "union" for b in branches):
            raise ConfigError("a union holds one type twice, or another union. Avro allows neither.")
        return Type("union", "union", inner=branches)

    def _named(self, node: dict[str, Any], space: str) -> Type:
        name = _full_name(node, space)
        if name in self._defined_here:
            raise ConfigError(f'"{printable(name)}" is defined twice. Refer to it by its name the second time.')
        self._defined_here.add(name)
        self._definitions[name] = node
        made = self._types[name] = Type("record" if node["type"] == "error" else node["type"], name)
        if made.kind == "enum":
            made.symbols = _member(node, "symbols", list, "an enum")
            if not all(isinstance(each, str) for each in made.symbols) or len({*made.symbols}) < len(made.symbols):
                raise ConfigError(f'the symbols of "{printable(name)}" should be names, each given once.')
        elif made.kind == "fixed":
            made.size = _member(node, "size", int, "a fixed")
            if isinstance(made.size, bool) or not 0 <= made.size < 1 << 31:
                raise ConfigError(f'the size of "{printable(name)}" should be a number of bytes.')
            made.logical, made.is_empty = logical_of(node), not made.size
        else:
            for each in _member(node, "fields", list, "a record"):
                self._add_field(made, each)
            filled = [each.kind for each in made.fields.values() if not each.is_empty]
            made.is_empty, made.hollow = not filled, len(made.fields) - len(filled) + (filled == ["record"])
        return made

    def _add_field(self, record: Type, node: Any) -> None:
        name = _member(node, "name", str, "a field")
        with within(printable(name)):
            if name in record.fields:
                raise ConfigError("two fields have this name. Rename one.")
            record.fields[name] = self._type(_member(node, "type", object, "a field"), _space_of(record.name))
        if "default" in node:
            record.defaults[name] = node["default"]

    def _resolved(self, name: str, space: str) -> str:
        for full in (name,) if "." in name else (f"{space}.{name}", name):
            if (full := full.removeprefix(".")) in self._types:
                return full
        raise ConfigError(f'there is no type "{printable(name)}". Define it before its first use.')

    def _inlined(self, node: Any, space: str, defined: set[str]) -> Any:
        if isinstance(node, list):
            return [self._inlined(branch, space, defined) for branch in node]
        kind = node if isinstance(node, str) else node["type"]
        if kind in PRIMITIVES:
            return node
        if kind in _INNER:
            return node | {_INNER[kind]: self._inlined(node[_INNER[kind]], space, defined)}
        name = _full_name(node, space) if kind in _NAMED else self._resolved(kind, space)
        if name in defined:
            return name
        defined.add(name)
        if kind not in _NAMED:
            space, _, short = name.rpartition(".")
            node = self._definitions[name] | {"name": short, "namespace": space}
        if self._types[name].kind != "record":
            return node
        fields = [each | {"type": self._inlined(each["type"], _space_of(name), defined)} for each in node["fields"]]
        return node | {"fields": fields}


def _member(node: Any, name: str, kind: type, what: str) -> Any:
    if not isinstance(node, dict) or name not in node or not isinstance(node[name], kind):
        raise ConfigError(f'{what} lacks "{name}", or has a wrong one. Check that this is an Avro schema.')
    return node[name]


def _full_name(node: dict[str, Any], space: str) -> str:
    name: str = _member(node, "name", str, "a record, enum or fixed")
    if "." not in name:
        name = f"{space if node.get('namespace') is None else node['namespace']}.{name}"
    return name.removeprefix(".")


def _space_of(name: str) -> str:
    return name.rpartition(".")[0]
