"""Fit a value to a schema, with nothing rounded, dropped or guessed, and have fastavro encode it.

fastavro gets the underlying types alone, and is told each union's branch: left to itself it rounds, takes the machine's
time zone, and passes over fields that the schema lacks.
"""

from collections.abc import Callable
from copy import copy
from functools import partial
from io import BytesIO
from typing import Any, Literal

import fastavro

from semel.core.audit import printable
from semel.core.errors import Invalid
from semel.core.json import MAX_DEPTH
from semel.formats import numbers
from semel.formats.avro.reader import MAX_EMPTY, TOO_DEEP, TOO_EMPTY
from semel.formats.avro.schema import PRIMITIVES, Type
from semel.formats.inputs import as_boolean, as_bytes, as_list, as_object, as_text, opened
from semel.formats.misfit import Misfit

#: What a value may be: just what reading gives; anything that stands for that; or a default, as a schema writes it.
Mode = Literal["exact", "readable", "default"]

_NUMBERS = ("int", "long", "float", "double")
_CONTAINERS = {"record": dict, "map": dict, "array": list}
_GIVES = {
    **dict(zip(PRIMITIVES, (type(None), bool, int, int, float, float, bytes, str), strict=True)),
    "enum": str,
    "fixed": bytes,
    **_CONTAINERS,
}


class Writer:
    def __init__(self, root: Type) -> None:
        self._root = root
        #: fastavro's name for each named type. Its own might be one that fastavro refuses.
        self._names: dict[Type, str] = {}
        # A record of one field has that field's bytes, and fastavro parses any other type anew for each value.
        whole = {"type": "record", "name": "whole", "fields": [{"name": "value", "type": self._underlying(root)}]}
        self._schema = fastavro.parse_schema(whole)

    def write(self, value: Any) -> bytes:
        fitting, out = _Fitting(self._names), BytesIO()
        try:
            fitted = fitting.fit(self._root, value, 1, "readable")
        except Misfit as misfit:
            raise misfit.invalid() from None
        except RecursionError:
            raise Invalid(TOO_DEEP) from None
        fastavro.schemaless_writer(out, self._schema, {"value": fitted})
        if fitting.empty > MAX_EMPTY + out.tell():
            raise Invalid(TOO_EMPTY)
        return out.getvalue()

    def _underlying(self, type: Type) -> Any:
        if type.kind in PRIMITIVES or type in self._names:
            return self._names.get(type, type.kind)
        inner = [self._underlying(each) for each in type.inner]
        if type.kind == "union":
            return inner
        if inner:
            return {"type": type.kind, "items" if type.kind == "array" else "values": inner[0]}
        name = self._names[type] = f"type{len(self._names)}"
        if type.kind == "record" or type.is_empty:  # fastavro has no fixed of no bytes
            fields = [{"name": field, "type": self._underlying(each)} for field, each in type.fields.items()]
            return {"type": "record", "name": name, "fields": fields}
        # An enum's bytes are those of its index, but a union must tell it from an int.
        if type.kind == "enum":
            return {"type": "record", "name": name, "fields": [{"name": "index", "type": "int"}]}
        return {"type": "fixed", "name": name, "size": type.size}


class _Fitting:
    """One value's way into the form that fastavro takes."""

    def __init__(self, names: dict[Type, str]) -> None:
        self._names = names
        #: Trying each branch of unions within unions would otherwise take exponential time.
        self._tried: dict[tuple[Type, int, int, Mode], tuple[Any, Any]] = {}
        #: How many of its values take no bytes.
        self.empty = 0

    def fit(self, avro: Type, value: Any, depth: int, mode: Mode) -> Any:
        if avro.kind == "union":
            return self._union(avro, value, depth, mode)
        value = opened(value)
        if mode == "exact" and not isinstance(value, _gives(avro)):
            raise Misfit("it is of another type.")
        if avro.kind not in _CONTAINERS:
            return _scalar(avro, value, mode)
        value = as_list(value) if avro.kind == "array" else as_object(value)
        if depth > MAX_DEPTH:
            raise Misfit(TOO_DEEP)
        return (self._record if avro.kind == "record" else self._items)(avro, value, depth + 1, mode)

    def _record(self, avro: Type, value: Any, depth: int, mode: Mode) -> dict[str, Any]:
        if not value.keys() <= avro.fields.keys():
            extra = next(name for name in value if name not in avro.fields)
            shown = f'"{printable(extra[:64])}"' if isinstance(extra, str) else "whose name is not text"
            raise Misfit(f"the schema has no field {shown}. Leave it out, or add it to the schema.")
        fitted = {}
        for name, each in avro.fields.items():
            try:
                if name in value:
                    fitted[name] = self.fit(each, value[name], depth, mode)
                elif name in avro.defaults and mode != "exact":
                    fitted[name] = self._default(each, avro.defaults[name], depth)
                else:
                    raise Misfit("it is missing, and the schema has no default for it.")
            except Misfit as misfit:
                raise misfit.at(name) from None
        self.empty += avro.hollow
        return fitted

    def _default(self, avro: Type, default: Any, depth: int) -> Any:
        try:
            return self.fit(avro, default, depth, "default")
        except Misfit:
            raise Misfit("it is missing, and the schema's default does not fit its type.") from None

    def _items(self, avro: Type, value: Any, depth: int, mode: Mode) -> Any:
        [inner], is_array = avro.inner, avro.kind == "array"
        if not is_array and not all(isinstance(key, str) for key in value):
            raise Misfit("a map's keys should be text.")
        fitted = []
        try:
            for item in value if is_array else value.values():
                fitted.append(self.fit(inner, item, depth, mode))
        except Misfit as misfit:
            raise misfit.at(len(fitted) if is_array else None) from None
        self.empty += len(fitted) * (is_array and inner.is_empty)
        return fitted if is_array else dict(zip(map(as_text, value), fitted, strict=True))

    def _union(self, avro: Type, given: Any, depth: int, mode: Mode) -> tuple[str, Any]:
        value = opened(given)
        branches = [each for each in avro.inner if (each.kind == "null") == (value is None)]
        if len(branches) == 1:
            return self._branch(branches[0], value, depth, mode)
        if (key := (avro, id(given), depth, mode)) not in self._tried:
            try:
                self._tried[key] = given, self._chosen(branches, value, depth, mode)
            except Misfit as misfit:
                self._tried[key] = given, misfit
        if isinstance(found := self._tried[key][1], Misfit):
            raise copy(found)  # it gets a path on its way out
        return found[0], found[1]

    def _chosen(self, branches: list[Type], value: Any, depth: int, mode: Mode) -> tuple[str, Any]:
        """The first branch that reads back as this very value, or else the only one that it can stand for."""
        fits, misfits = [], []
        for attempt in ("exact", mode) if mode == "readable" else (mode,):
            for branch in branches:
                try:
                    fits.append((branch, self._branch(branch, value, depth, attempt)))
                except Misfit as misfit:
                    if attempt == mode and isinstance(value, _gives(branch)):
                        misfits.append(misfit)
                if fits and attempt != "readable":
                    return fits[0][1]
        if len(fits) == 1 or (fits and all(each.kind in _NUMBERS and not each.logical for each, _ in fits)):
            return fits[0][1]
        if fits:
            raise Misfit(f"it could be any of {_listed([each for each, _ in fits])}. Give it as one of them exactly.")
        if len(misfits) == 1:
            raise misfits[0]
        raise Misfit("it should not be null." if value is None else f"it fits none of {_listed(branches)}.")

    def _branch(self, branch: Type, value: Any, depth: int, mode: Mode) -> tuple[str, Any]:
        return self._names.get(branch, branch.kind), self.fit(branch, value, depth, mode)


def _gives(avro: Type) -> type:
    return avro.logical.gives if avro.logical else _GIVES[avro.kind]


def _listed(types: list[Type]) -> str:
    return printable(", ".join(each.name for each in types[:10])) or "an empty union's types"


def _scalar(avro: Type, value: Any, mode: Mode) -> Any:
    if value is None and avro.kind != "null":
        raise Misfit("it should not be null.")
    if mode == "default":
        if avro.kind in ("float", "double") and isinstance(value, float):
            value = numbers.narrowed(value) if avro.kind == "float" else float(value)
        if avro.kind in ("bytes", "fixed") and isinstance(value, str) and max(value, default="") <= "\xff":
            value = value.encode("latin-1")
    elif avro.logical:
        value = avro.logical.write(value)
    if avro.kind == "enum":
        if not isinstance(value, str) or value not in avro.symbols:
            raise Misfit(f"it is none of the symbols of {printable(avro.name)}.")
        return {"index": avro.symbols.index(value)}
    fitted = _SCALARS[avro.kind](value)
    if mode == "exact" and avro.kind == "float" and fitted == value != numbers.shortest(fitted):
        raise Misfit("it would read back with fewer digits.")
    if avro.kind != "fixed":
        return fitted
    if len(fitted) != avro.size:
        raise Misfit(f"it should be {avro.size} bytes.")
    return fitted or {}


def _null(value: Any) -> None:
    if value is not None:
        raise Misfit("it should be null.")


_SCALARS: dict[str, Callable[[Any], Any]] = {
    "null": _null,
    "boolean": as_boolean,
    "int": partial(numbers.as_integer, fitting=numbers.INT32),
    "long": partial(numbers.as_integer, fitting=numbers.INT64),
    "float": numbers.as_single,
    "double": numbers.as_double,
    "string": as_text,
    "bytes": as_bytes,
    "fixed": as_bytes,
}
