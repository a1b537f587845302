"""Turn JMESPath trees into one Python function of the event.

A user's text enters the source only through `repr`, or as a bound constant.
"""

import operator
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from semel.core import values
from semel.core.errors import Invalid
from semel.core.event import Event, parsed
from semel.core.functions import CONVERSIONS, FUNCTIONS
from semel.core.rounding import rounded
from semel.core.standard import Exact, Keying, Stored, number_or_null, stored_text
from semel.core.syntax import Node, walk

_ORDERINGS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
_ROOT = "root"
#: `parsed(event)`, with no call for the engine's own events.
_READ_ROOT = [f"try: type(event).parsed; {_ROOT} = event.parsed", f"except AttributeError: {_ROOT} = parsed(event)"]


class Program:
    """A function of the event, written line by line. Expressions in one program share their look-ups."""

    def __init__(self, standard: type[Stored] = Exact) -> None:
        self._standard = standard
        self._sure = True  # whether the node at hand is evaluated for every event
        self._lines: list[str] = []
        self._constants: dict[str, Any] = {}
        self._paths: dict[str, str] = {}  # a look-up's source, and the variable that holds its value
        self._variables = 0
        self._reads_root = False

    def constant(self, value: Any) -> str:
        """A name by which the source can use `value`."""
        name = f"c{len(self._constants)}"
        self._constants[name] = value
        return name

    def line(self, source: str) -> None:
        self._lines.append(source)

    def compute(
        self, what: Node | Callable[[Event], Any], fail: Callable[[Exception], Invalid], *, test: bool = False
    ) -> str:
        """Add the lines that evaluate a tree or call a function, and return the result's variable.

        With `test`, the result is whether the value holds.
        """
        start = len(self._lines)
        if callable(what):
            given = "event" if self._standard is Exact else f"{self.constant(rounded)}(event)"
            source = f"{self.constant(what)}({given})"
            source = self._truth(source) if test else source
        else:
            source = self._test(what, _ROOT) if test else self._value(what, _ROOT)
        result = source
        if source not in self._paths.values():
            self.line(f"{(result := self._variable())} = {source}")
        if body := self._lines[start:]:
            # A user's function may raise SystemExit or CancelledError, and that is its event's trouble too.
            handlers = ["except KeyboardInterrupt: raise", "except BaseException as error:"]
            self._lines[start:] = ["try:", *(f"    {line}" for line in body), *handlers]
            self.line(f"    raise {self.constant(fail)}(error) from error")
        return result

    def returning(self, source: str) -> Callable[[Event], Any]:
        """The finished function."""
        lines = [*(_READ_ROOT if self._reads_root else ()), *self._lines, f"return {source}"]
        body = "".join(f"    {line}\n" for line in lines)
        names = {"field": values.field, "item": _item, "parsed": parsed, **self._constants}
        exec(compile(f"def evaluate(event):\n{body}", "<expression>", "exec"), names)
        function: Callable[[Event], Any] = names["evaluate"]
        return function

    def _variable(self) -> str:
        self._variables += 1
        return f"v{self._variables}"

    def _path(self, source: str) -> str:
        if source not in self._paths:
            self._paths[source] = self._variable()
            self.line(f"{self._paths[source]} = {source}")
        return self._paths[source]

    def _current(self, current: str) -> str:
        return self._root() if current == _ROOT else current

    def _root(self) -> str:
        self._reads_root = True
        return _ROOT

    def _value(self, node: Node, current: str) -> str:
        """Source for a node's value. `current` is the variable that holds `@`."""
        children = node["children"]
        match node["type"]:
            case "current" | "identity":
                return self._current(current)
            case "literal":
                return self.constant(node["value"])
            case "field" | "index":
                return self._look_up(node, self._current(current))
            case "slice":
                base = self._inside(values.items, node, self._current(current))
                return f"{self.constant(_slice)}({base}, {self.constant(slice(*children))})"
            case "expref":
                item = self._variable()
                return f"(lambda {item}: {self._value(children[0], item)})"
            case "subexpression" | "index_expression" | "pipe":
                return self._chain(children, current)
            case "comparator":
                return self._comparison(node["value"], children[0], children[1], current)
            case "not_expression":
                return f"(not {self._test(children[0], current)})"
            case "or_expression" | "and_expression":
                left, right = self._value(children[0], current), self._perhaps(self._value, children[1], current)
                held = self._variable()
                yes, no = (held, right) if node["type"] == "or_expression" else (right, held)
                return f"({yes} if {self._truth(left, held)} else {no})"
            case "function_expression":
                return self._call(node, current)
            case "flatten":
                base = self._inside(values.items, node, self._value(children[0], current))
                return f"{self.constant(_flatten)}({base})"
            case "projection" | "filter_projection" | "value_projection":
                read = values.members if node["type"] == "value_projection" else values.items
                base, item = self._inside(read, node, self._value(children[0], current)), self._variable()
                each = self._value(children[1], item)
                if node["type"] == "filter_projection":
                    each = f"{each} if {self._test(children[2], item)} else None"
                return f"{self.constant(_project)}({base}, lambda {item}: {each})"
            case "multi_select_list":
                items = ", ".join(self._value(child, current) for child in children)
                return f"(None if {self._current(current)} is None else [{items}])"
            case "multi_select_dict":
                pairs = ", ".join(f"{c['value']!r}: {self._value(c['children'][0], current)}" for c in children)
                return f"(None if {self._current(current)} is None else {{{pairs}}})"
        raise NotImplementedError(node["type"])

    def _perhaps(self, write: Callable[[Node, str], str], node: Node, current: str) -> str:
        """Source for a node that is evaluated only for some events."""
        sure, self._sure = self._sure, False
        source = write(node, current)
        self._sure = sure
        return source

    def _call(self, node: Node, current: str) -> str:
        name, standard = node["value"], self._standard
        if name == "fingerprint" and standard is Exact:  # receivers remember one, as ledgers do a key
            self._standard = Stored
        children = map(_unconverted, node["children"]) if name in CONVERSIONS else node["children"]
        arguments = [self._value(child, current) for child in children]
        self._standard = standard
        if name == "to_string" and standard is not Exact:
            converts = any(each["type"] == node["type"] and each["value"] in CONVERSIONS for each in walk(node))
            arguments = [f"{self.constant(stored_text)}({arguments[0]}, {'None' if converts else 'event'})"]
        if name == "to_number" and standard is Keying and node["optional"] and len(arguments) == 1:
            return f"{self.constant(number_or_null)}({arguments[0]})"
        if function := FUNCTIONS.get(name):
            return f"{self.constant(function.call)}({', '.join(['event'] * function.reads_event + arguments)})"
        return f"{self.constant(standard().call_function)}({name!r}, [{', '.join(arguments)}])"

    def _inside(self, read: Callable[[Any, Any], Any], node: Node, of: str) -> str:
        return f"{self.constant(read)}({of}, {'None' if node.get('optional') else self._root()})"

    def _look_up(self, node: Node, of: str) -> str:
        step = node["value"]
        if node["type"] == "field":
            other = f"field({of}, {step!r}, {self._root()}, {node['optional']}, {node.get('last', True)})"
            source = f"({of}.get({step!r}) if type({of}) is dict else None if {of} is None else {other})"
        else:
            needed = step + 1 if step >= 0 else -step
            other = f"item({of}, {step!r}, {'None' if node['optional'] else self._root()})"
            source = f"({of}[{step!r}] if type({of}) is list and len({of}) >= {needed!r} else {other})"
        # A look-up can fail, so it is done once, up front, only if it would be done anyway.
        shared = source in self._paths or (self._sure and (of == _ROOT or of in self._paths.values()))
        return self._path(source) if shared else source

    def _chain(self, nodes: list[Node], current: str) -> str:
        nodes = [node | {"last": after["type"] != "field"} for node, after in pairwise(nodes)] + nodes[-1:]
        source = self._value(nodes[0], current)
        for node in nodes[1:]:
            if source.isidentifier():
                source = self._value(node, source)
            else:
                held = self._variable()
                source = f"(({held} := {source}), {self._value(node, held)})[1]"
        return source

    def _comparison(self, how: str, left: Node, right: Node, current: str) -> str:
        a, b = self._value(left, current), self._value(right, current)
        if how in _ORDERINGS:
            return f"{self.constant(values.ordered)}({self.constant(_ORDERINGS[how])}, {a}, {b})"
        if left["type"] == "literal":
            a, b, right = b, a, left
        kind, equal = type(right["value"]) if right["type"] == "literal" else None, self.constant(values.equal)
        if kind is type(None):
            source = f"{a} is None"
        elif kind in (str, int, float, bool):
            held = self._variable()
            source = f"({held} == {b} if type({held} := {a}) is {self.constant(kind)} else {equal}({held}, {b}))"
        else:
            source = f"{equal}({a}, {b})"
        return f"({source})" if how == "eq" else f"(not {source})"

    def _test(self, node: Node, current: str) -> str:
        """Source for whether a node's value holds, as a bool."""
        kind = node["type"]
        if kind in ("or_expression", "and_expression"):
            first, second = node["children"]
            left, right = self._test(first, current), self._perhaps(self._test, second, current)
            return f"({left} {kind.removesuffix('_expression')} {right})"
        source = self._value(node, current)
        is_bool = kind == "not_expression" or (kind == "comparator" and node["value"] not in _ORDERINGS)
        return source if is_bool else self._truth(source)

    def _truth(self, source: str, held: str = "") -> str:
        # JMESPath differs from Python in one thing: zero is true.
        held = held or self._variable()
        return f"(True if ({held} := {source}) else {held} == 0 and {held} is not False)"


def _unconverted(node: Node) -> Node:
    """A path that gives a model's field as it is. As a JSON number, `Decimal(20)` would look unscaled."""
    if node["type"] == "subexpression":
        return node | {"children": [*node["children"][:-1], _unconverted(node["children"][-1])]}
    return node | {"last": False}


def _item(of: Any, index: int, root: Any) -> Any:
    found = values.items(of, root) or []
    return found[index] if -len(found) <= index < len(found) else None


def _slice(base: list[Any] | None, part: slice) -> list[Any] | None:
    return None if base is None else base[part]


def _flatten(base: list[Any] | None) -> list[Any] | None:
    if base is None:
        return None
    lists = (found if isinstance(found := values.plain(item), list) else [item] for item in base)
    return [inner for each in lists for inner in each]


def _project(base: list[Any] | None, each: Callable[[Any], Any]) -> list[Any] | None:
    return None if base is None else [value for value in map(each, base) if value is not None]
