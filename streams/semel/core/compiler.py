"""Turn JMESPath trees into one Python function of the event.

What is common becomes Python source. Slices, `*` over an object and functions that take `&` are left to
the `jmespath` library's interpreter. A user's text enters the source only through `repr`, or as a
bound constant.
"""

import operator
from collections.abc import Callable
from numbers import Number
from typing import Any

from jmespath.functions import Functions
from jmespath.visitor import Options, TreeInterpreter

from semel.core.errors import Invalid
from semel.core.event import Event
from semel.core.functions import FUNCTIONS, kind_of
from semel.core.syntax import Node

_ORDERINGS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
_EVENT_VALUE = "event.value"


class Program:
    """A function of the event, written line by line. Expressions in one program share their look-ups.

    With `keying`, `to_string(null)` is null: the text "null" would be one key for every event that lacks one.
    """

    def __init__(self, *, keying: bool = False) -> None:
        self._keying = keying
        self._lines: list[str] = []
        self._constants: dict[str, Any] = {}
        self._paths: dict[str, str] = {}  # a look-up's source, and the variable that holds its value
        self._variables = 0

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
            source = f"{self.constant(what)}(event)"
            source = self._truth(source) if test else source
        else:
            source = self._test(what, _EVENT_VALUE) if test else self._value(what, _EVENT_VALUE)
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
        body = "".join(f"    {line}\n" for line in [*self._lines, f"return {source}"])
        names = dict(self._constants)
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
        return self._path(current) if current == _EVENT_VALUE else current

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
            case "subexpression" | "index_expression" | "pipe":
                return self._chain(children, current)
            case "comparator":
                return self._comparison(node["value"], children[0], children[1], current)
            case "not_expression":
                return f"(not {self._test(children[0], current)})"
            case "or_expression" | "and_expression":
                left, right = (self._value(child, current) for child in children)
                held = self._variable()
                yes, no = (held, right) if node["type"] == "or_expression" else (right, held)
                return f"({yes} if {self._truth(left, held)} else {no})"
            case "function_expression" if node["value"] in FUNCTIONS:
                function = FUNCTIONS[node["value"]]
                arguments = ["event"] * function.reads_event + [self._value(c, current) for c in children]
                return f"{self.constant(function.call)}({', '.join(arguments)})"
            case "function_expression" if all(child["type"] != "expref" for child in children):
                items = ", ".join(self._value(child, current) for child in children)
                call = self.constant(_Functions(None, self._keying).call_function)
                return f"{call}({node['value']!r}, [{items}])"
            case "flatten":
                return f"{self.constant(_flatten)}({self._value(children[0], current)})"
            case "projection" | "filter_projection":
                base, item = self._value(children[0], current), self._variable()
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
        interpret = self.constant(_interpret)
        return f"{interpret}({self.constant(node)}, {self._current(current)}, event, {self._keying})"

    def _look_up(self, node: Node, of: str) -> str:
        step = node["value"]
        if node["type"] == "field":
            source = f"({of}.get({step!r}) if type({of}) is dict or hasattr({of}, 'get') else None)"
        else:
            needed = step + 1 if step >= 0 else -step
            source = f"({of}[{step!r}] if isinstance({of}, list) and len({of}) >= {needed!r} else None)"
        # A look-up from the event's root cannot fail, so it is safe to do once, up front.
        return self._path(source) if of in self._paths.values() else source

    def _chain(self, nodes: list[Node], current: str) -> str:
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
            return f"{self.constant(_ordered)}({self.constant(_ORDERINGS[how])}, {a}, {b})"
        literals = [side["value"] for side in (left, right) if side["type"] == "literal"]
        if any(value is None or isinstance(value, bool) for value in literals):
            source = f"{a} is {b}"
        elif any(value not in (0, 1) for value in literals):  # Python alone takes 0 and 1 for booleans
            source = f"{a} == {b}"
        else:
            source = f"{self.constant(_equal)}({a}, {b})"
        return f"({source})" if how == "eq" else f"(not {source})"

    def _test(self, node: Node, current: str) -> str:
        """Source for whether a node's value holds, as a bool."""
        kind = node["type"]
        if kind in ("or_expression", "and_expression"):
            left, right = (self._test(child, current) for child in node["children"])
            return f"({left} {kind.removesuffix('_expression')} {right})"
        source = self._value(node, current)
        is_bool = kind == "not_expression" or (kind == "comparator" and node["value"] not in _ORDERINGS)
        return source if is_bool else self._truth(source)

    def _truth(self, source: str, held: str = "") -> str:
        # JMESPath differs from Python in one thing: zero is true.
        held = held or self._variable()
        return f"(True if ({held} := {source}) else {held} == 0 and {held} is not False)"


def _equal(a: Any, b: Any) -> bool:
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)


def _ordered(compare: Callable[[Any, Any], bool], a: Any, b: Any) -> bool | None:
    for value in (a, b):
        if type(value) is bool or not isinstance(value, (int, float, str, Number)):
            return None
    try:
        return compare(a, b)
    except TypeError:
        raise Invalid(f"it compares {kind_of(a)} with {kind_of(b)}. Use to_number() on the text.") from None


def _flatten(base: Any) -> list[Any] | None:
    if not isinstance(base, list):
        return None
    return [inner for item in base for inner in (item if isinstance(item, list) else (item,))]


def _project(base: Any, each: Callable[[Any], Any]) -> list[Any] | None:
    return [value for value in map(each, base) if value is not None] if isinstance(base, list) else None


class _Functions(Functions):
    def __init__(self, event: Event | None, keying: bool) -> None:
        self._event = event
        self._keying = keying

    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        if function := FUNCTIONS.get(function_name):
            return function.call(*[self._event] * function.reads_event, *resolved_args)
        if self._keying and function_name == "to_string" and resolved_args[0] is None:
            return None
        return super().call_function(function_name, resolved_args)


def _interpret(node: Any, current: Any, event: Event, keying: bool) -> Any:
    return TreeInterpreter(Options(custom_functions=_Functions(event, keying))).visit(node, current)
