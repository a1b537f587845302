"""Compile a schema into Python functions that read its records.

fastavro's reader cannot be used on bytes that may be anything: it takes a negative index from the end of the list,
builds as many nulls as a record claims, and recurses in C without a limit. Checking the bytes first would be a second
reading. Of a schema, nothing enters the source but counts and the `repr` of field names.
"""

import struct
from collections.abc import Callable, Iterable
from traceback import walk_tb
from typing import Any

from semel.core.errors import Invalid
from semel.core.json import MAX_DEPTH
from semel.formats.avro import wire
from semel.formats.avro.schema import Type
from semel.formats.misfit import at_path
from semel.formats.numbers import shortest

#: How many values that take no bytes a record may hold, besides one for each of its bytes.
MAX_EMPTY = 65_536

TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep, which is the limit. Flatten it."
TOO_EMPTY = f"it holds more than {MAX_EMPTY} nulls or records that take no bytes of their own, which is the limit."
_CUT_OFF = "the bytes end before the value does."
_MOST_INLINE_BRANCHES = 4
_CONTAINERS = ("record", "array", "map")


def _spend(spare: list[int], count: int) -> None:
    spare[0] -= count
    if spare[0] < 0:
        raise Invalid(TOO_EMPTY)


_RUNTIME = {
    **{each.__name__: each for each in (wire.long, wire.integer, wire.index, wire.chunk, wire.fixed, wire.block)},
    "Invalid": Invalid,
    "TOO_DEEP": TOO_DEEP,
    "spend": _spend,
    "shortest": shortest,
    "single": struct.Struct("<f").unpack_from,
    "double": struct.Struct("<d").unpack_from,
    # By a first byte: the number, if that is all of it; and how far a length of one byte reaches, or else 0.
    "SMALL": tuple(wire.long(bytes([byte]), 0)[0] for byte in range(128)),
    "REACH": tuple(0 if byte & 129 else 1 + byte // 2 for byte in range(256)),
}

# Each reads a value at `at` into {0}, and moves `at` past it.
_NUMBER = "if (n := data[at]) < 128: {0} = SMALL[n]; at += 1\nelse: {0}, at = %s(data, at)"
_PRIMITIVES = {
    "null": "{0} = None",
    "boolean": "if (n := data[at]) > 1: raise Invalid('it is neither true nor false.')\n{0} = n == 1; at += 1",
    "int": _NUMBER % "integer",
    "long": _NUMBER % "long",
    "float": "{0} = shortest(single(data, at)[0]); at += 4",
    "double": "{0}, = double(data, at); at += 8",
    "bytes": "if n := REACH[data[at]]: {0} = data[at + 1 : (at := at + n)]\nelse: {0}, at = chunk(data, at)",
    "string": (
        "if n := REACH[data[at]]: {0} = data[at + 1 : (at := at + n)].decode()\n"
        "else: {0}, at = chunk(data, at); {0} = {0}.decode()"
    ),
}


class Reader:
    def __init__(self, root: Type, *, leaves_rest: bool = False) -> None:
        self._leaves_rest = leaves_rest
        self._lines: list[str] = []
        #: The field or item that a line of the source reads, by its number. A traceback thus gives an error's path.
        self._places: dict[int, str] = {}
        self._scope: dict[str, Any] = dict(_RUNTIME)
        self._functions: dict[Type, str] = {}
        self._unwritten: list[Type] = []
        self._tables: list[str] = []
        entry = self._function(root)
        while self._unwritten:
            self._define(self._unwritten.pop())
        exec(compile("\n".join(self._lines + self._tables), "<avro>", "exec"), self._scope)
        self._read: Callable[[bytes, int, int, list[int]], tuple[Any, int]] = self._scope[entry]

    def read(self, data: bytes) -> Any:
        size = len(data)
        try:
            value, end = self._read(data, 0, 1, [MAX_EMPTY + size])
        except (Invalid, IndexError, struct.error, UnicodeDecodeError, RecursionError) as error:
            raise self._explained(error) from None
        if end != size and (end > size or not self._leaves_rest):
            raise Invalid(_CUT_OFF if end > size else f"the value ends after {end} of its {size} bytes.")
        return value

    def _explained(self, error: Exception) -> Invalid:
        frames = [(frame, line) for frame, line in walk_tb(error.__traceback__) if frame.f_globals is self._scope]
        last: Any = frames[-1][0].f_locals if frames else {"at": 0, "data": b""}
        if isinstance(error, RecursionError):
            cause = TOO_DEEP
        elif last["at"] > len(last["data"]) or isinstance(error, IndexError | struct.error):
            cause = _CUT_OFF
        else:
            cause = str(error) if isinstance(error, Invalid) else "it is not UTF-8 text."
        return at_path([place for _, line in frames if (place := self._places.get(line))], cause)

    def _function(self, type: Type) -> str:
        """The name of a function that reads it."""
        if type not in self._functions:
            self._functions[type] = f"read{len(self._functions)}"
            self._unwritten.append(type)
        return self._functions[type]

    def _constant(self, value: Any) -> str:
        self._scope[name := f"constant{len(self._scope)}"] = value
        return name

    def _define(self, type: Type) -> None:
        self._lines.append(f"def {self._functions[type]}(data, at, depth, spare):")
        if type.kind not in _CONTAINERS:
            self._add([*self._value(type, "value", "depth"), "return value, at"])
            return
        self._add([f"if depth > {MAX_DEPTH}: raise Invalid(TOO_DEEP)"])
        if type.kind == "record":
            self._record(type)
        else:
            self._items(type)

    def _record(self, type: Type) -> None:
        if type.hollow:
            self._add([f"spend(spare, {type.hollow})"])
        for number, (name, each) in enumerate(type.fields.items()):
            self._add(self._value(each, f"field{number}"), f".{name}")
        members = ", ".join(f"{name!r}: field{number}" for number, name in enumerate(type.fields))
        self._add([f"return {{{members}}}, at"])

    def _items(self, type: Type) -> None:
        [inner], is_array = type.inner, type.kind == "array"
        bound = "spend(spare, count)" if is_array and inner.is_empty else "if count > len(data) - at: raise IndexError"
        self._add(["items = []" if is_array else "items = {}", "while True:"])
        self._add(
            _indented([*_number("count", "block", "< 128 and not n & 1"), "if not count: return items, at", bound])
        )
        item = self._value(inner, "item")
        if is_array:
            item.append("items.append(item)")
        else:
            twice = "if key in items: raise Invalid('its map has one key twice.')"
            item = [*_PRIMITIVES["string"].format("key").split("\n"), twice, *item, "items[key] = item"]
        self._add(_indented(["for _ in range(count):", *_indented(item)]), "[*]" if is_array else ".*")

    def _value(self, type: Type, target: str, depth: str = "depth + 1") -> list[str]:
        """The lines that read one into `target`."""
        if type.kind in _CONTAINERS:
            return [f"{target}, at = {self._function(type)}(data, at, {depth}, spare)"]
        if type.kind == "union":
            return self._union(type, target, depth)
        if type.kind == "enum":
            return [*_choice(len(type.symbols)), f"{target} = {self._constant(type.symbols)}[n]"]
        if type.kind == "fixed":
            lines = [f"{target}, at = fixed(data, at, {type.size:d})"]
        else:
            lines = _PRIMITIVES[type.kind].format(target).split("\n")
        return [*lines, f"{target} = {self._constant(type.logical.read)}({target})"] if type.logical else lines

    def _union(self, type: Type, target: str, depth: str) -> list[str]:
        lines = _choice(len(type.inner))
        if len(type.inner) > _MOST_INLINE_BRANCHES:
            table = f"branches{len(self._tables)}"
            self._tables.append(f"{table} = {', '.join(map(self._function, type.inner))}")
            return [*lines, f"{target}, at = {table}[n](data, at, {depth}, spare)"]
        for number, branch in enumerate(type.inner):
            lines += [f"{'elif' if number else 'if'} n == {number}:", *_indented(self._value(branch, target, depth))]
        return lines

    def _add(self, lines: Iterable[str], place: str = "") -> None:
        for line in _indented(lines):
            self._lines.append(line)
            self._places[len(self._lines)] = place


def _number(target: str, function: str, is_small: str) -> list[str]:
    return [f"if (n := data[at]) {is_small}: {target} = n >> 1; at += 1", f"else: {target}, at = {function}(data, at)"]


def _choice(choices: int) -> list[str]:
    """The lines that read an index into `n`."""
    return [
        f"if (n := data[at]) < {min(2 * choices, 128)} and not n & 1: n >>= 1; at += 1",
        f"else: n, at = index(data, at, {choices})",
    ]


def _indented(lines: Iterable[str]) -> list[str]:
    return [f" {line}" for line in lines]
