"""Read an expression's text: parse it, refuse what cannot be meant, and give its normal form."""

import difflib
import json
import re
from collections.abc import Iterator
from typing import Any, cast

import jmespath
from jmespath.exceptions import IncompleteExpressionError, ParseError
from jmespath.functions import Functions

from semel.core.canonical import canonical
from semel.core.conversions import UNIT_CHOICES, UNITS, is_scale
from semel.core.errors import ConfigError, Invalid
from semel.core.functions import FUNCTIONS, zones
from semel.core.json import loads
from semel.core.numbers import MAX_DIGITS
from semel.core.options import unknown

Node = dict[str, Any]

_TOKEN = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`(?:\\.|[^`\\])*`|\w+|\S""", re.DOTALL)
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SCALE = re.compile(r"\s*(-?[0-9]+)\s*\)")
_QUOTED = "\0"  # marks a name that was in double quotes, which JMESPath's tree does not record
_CONSTANTS = {"true": "true", "false": "false", "null": "null", "none": "null"}
_TEXT_ARGUMENT = {"contains": 1, "starts_with": 1, "ends_with": 1, "join": 0, "day": 1}
_WITH_UNIT = ("timestamp", "local_timestamp", "time")
_EACH_ARGUMENT = {"map": 0, "max_by": 1, "min_by": 1, "sort_by": 1}
_STANDARD = cast(dict[str, Any], Functions.FUNCTION_TABLE)


def parse(text: str) -> Node:
    """JMESPath's tree for `text`, or a `ConfigError` with the fix."""
    if not text.strip():
        raise ConfigError("it is empty. Name a field, such as order.id, or write @ for the whole event.")
    text = _with_backticks(text)
    literals = {token: _literal(token) for token in _TOKEN.findall(text) if token[0] == "`" and len(token) > 1}
    try:
        _tree(text)
    except ParseError as error:
        raise ConfigError(_syntax_error(text, error)) from None
    marked = _tree(_TOKEN.sub(lambda token: re.sub('^"', r'"\\u0000', token[0]), text))
    _refuse_constant(marked)
    for node in walk(marked):
        _check(node)
    # The library would round the numbers in a literal, so it is given each one's place instead.
    places = {token: f"`{place}`" for place, token in enumerate(literals)}
    numbered = _tree(_TOKEN.sub(lambda token: places.get(token[0], token[0]), text))
    return _finished(numbered, list(literals.values()), optional=False)


def walk(node: Node) -> Iterator[Node]:
    """A node and all below it."""
    yield node
    if node["type"] != "slice":
        for child in node["children"]:
            yield from walk(child)


def normal_form(text: str) -> str:
    """Valid `text` without white space or needless quoting. Manifests store this, so it must never change."""
    form = ""
    for token in map(_normal_token, _TOKEN.findall(_with_backticks(text))):
        form += f" {token}" if re.fullmatch(r"\w\w", form[-1:] + token[0]) else token
    return form


def _with_backticks(text: str) -> str:
    """JMESPath has no bare numbers, but decimal(x, 2) may be written with one."""
    calls, previous = [], ""  # the name in front of each open parenthesis
    for token in _TOKEN.finditer(text):
        if token[0] == "(":
            calls.append(previous)
        elif token[0] == ")":
            del calls[-1:]
        elif token[0] == "," and calls[-1:] == ["decimal"] and (scale := _SCALE.match(text, token.end())):
            return _with_backticks(f"{text[: scale.start(1)]}`{scale[1]}`{text[scale.end(1) :]}")
        previous = token[0]
    return text


def _normal_token(token: str) -> str:
    if token[0] == '"':
        name: str = json.loads(token)
        return name if _NAME.fullmatch(name) else canonical(name).decode()
    if token[0] not in "'`":
        return token
    value = token[1:-1].replace("\\'", "'") if token[0] == "'" else _literal(token)
    if isinstance(value, str) and not re.search(r"['\\]", value):
        return f"'{value}'"
    return "`" + canonical(value).decode().replace("`", "\\`") + "`"


def _tree(text: str) -> Node:
    return cast(Node, jmespath.compile(text).parsed)


def _finished(node: Node, literals: list[Any], *, optional: bool) -> Node:
    """A copy with its literals in place. A node is `optional` if another part of the event stands in for its null."""
    kind, children = node["type"], node["children"]
    if kind == "literal" and isinstance(node["value"], int):
        return node | {"value": literals[node["value"]]}
    if kind == "slice":
        return node
    falls_back = kind == "or_expression" or (kind == "function_expression" and node["value"] == "not_null")
    optional = optional and kind not in ("comparator", "not_expression")
    finished = []
    for place, child in enumerate(children, 1):
        replaced = falls_back and any(later["type"] != "literal" for later in children[place:])
        finished.append(_finished(child, literals, optional=optional or replaced))
    return node | {"children": finished, "optional": optional}


def _literal(token: str) -> Any:
    try:
        return loads(token[1:-1].replace("\\`", "`").encode(errors="surrogatepass"))
    except Invalid:
        raise ConfigError(
            f"{token} is not JSON. Backticks hold JSON, such as `true` or `5`; text goes in single quotes."
        ) from None


def _syntax_error(text: str, error: ParseError) -> str:
    if isinstance(error, IncompleteExpressionError) or error.lex_position >= len(text):
        return "it ends too soon. Finish it, or close its bracket."
    before, rest = text[: error.lex_position].rstrip(), text[error.lex_position :]
    if rest[0] in "'\"`" and len(_TOKEN.findall(rest)[0]) == 1:
        fix = "Close the quote."
    elif rest[0] == "=":
        fix = "Compare with ==."
    elif rest[0] == "$":
        fix = "Start with the field's name, as in order.id; @ is the whole event."
    elif re.match(r"(and|or)\b", rest, re.IGNORECASE) or re.search(r"\bnot$", before):
        fix = "Write && for and, || for or, and !(...) for not."
    elif (number := re.match(r"-?\d+(\.\d+)?", rest)) and not re.search(r"[\w.]$", before):
        fix = f"A number goes in backticks: `{number[0]}`."
    else:
        fix = 'A name with more than letters, digits and _ goes in double quotes: order."unit-price".'
    return f"it is not JMESPath at column {error.lex_position + 1}. {fix}"


def _check(node: Node) -> None:
    kind, children = node["type"], node["children"]
    if kind == "comparator":
        for side, other in (children, reversed(children)):
            if other["type"] != "literal":
                _refuse_constant(side)
                _refuse_quoted(side)
    elif kind == "function_expression":
        _check_call(node["value"].removeprefix(_QUOTED), children)
    elif kind == "subexpression" and children[0]["type"] == "not_expression":
        raise ConfigError("JMESPath reads !a.b as (!a).b, which is always null. Write !(a.b).")
    elif kind == "slice" and children[2] == 0:
        raise ConfigError("a slice cannot have a step of 0.")


def _refuse_constant(node: Node) -> None:
    if node["type"] == "field" and (constant := _CONSTANTS.get(node["value"].lower())):
        name = node["value"]
        raise ConfigError(
            f"JMESPath reads {name} as the name of a field. "
            f"Write `{constant}` in backticks, or @.{name} if you mean the field."
        )


def _refuse_quoted(node: Node) -> None:
    if node["type"] == "field" and node["value"].startswith(_QUOTED):
        name = node["value"][1:]
        raise ConfigError(
            f'JMESPath reads "{name}" as the name of a field. '
            f"Write '{name}' in single quotes, or @.\"{name}\" if you mean the field."
        )


def _check_call(name: str, arguments: list[Node]) -> None:
    if name in FUNCTIONS:
        function = FUNCTIONS[name]
        if len(arguments) not in function.arities:
            takes = " or ".join(map(str, function.arities))
            raise ConfigError(f"{_arity(name, takes, arguments)} Write it like {function.example}.")
        if function.reads_event and any(_text(argument) is None for argument in arguments):
            raise ConfigError(f"{name}() takes a name in single quotes, like {function.example}.")
    elif name in _STANDARD:
        signature = _STANDARD[name]["signature"]
        more = signature[-1].get("variadic")
        if len(arguments) < len(signature) or (len(arguments) > len(signature) and not more):
            raise ConfigError(_arity(name, f"{len(signature)}{' or more' if more else ''}", arguments))
    else:
        raise unknown("function", name, list(FUNCTIONS | _STANDARD))
    if name in _EACH_ARGUMENT and arguments[_EACH_ARGUMENT[name]]["type"] != "expref":
        example = "map(&price, items)" if name == "map" else f"{name}(items, &price)"
        raise ConfigError(f"{name}() takes an expression with & in front, like {example}.")
    if name == "to_number" and len(arguments) > 1 and _text(arguments[1]) not in (",", "."):
        raise ConfigError("to_number() takes the decimal mark in single quotes: ',' or '.'.")
    if name in _WITH_UNIT and len(arguments) > 1 and _is_wrong_unit(arguments[1]):
        raise ConfigError(f"{name}() takes the unit in single quotes: {UNIT_CHOICES}.")
    if name == "decimal" and any(each["type"] == "literal" and not is_scale(each["value"]) for each in arguments[1:]):
        raise ConfigError(f"decimal() takes a scale from -{MAX_DIGITS} to {MAX_DIGITS}, like decimal(total, 2).")
    if name in _TEXT_ARGUMENT and len(arguments) > 1:
        _refuse_constant(argument := arguments[_TEXT_ARGUMENT[name]])
        _refuse_quoted(argument)
        if name == "day" and argument["type"] == "literal" and _text(argument) not in zones():
            zone = str(argument["value"])
            close = difflib.get_close_matches(zone, zones(), n=1)
            fix = f"Did you mean '{close[0]}'?" if close else "Use a name such as 'Europe/Paris'."
            raise ConfigError(f"there is no time zone '{zone}'. {fix}")


def _is_wrong_unit(node: Node) -> bool:
    """A field may hold the unit, unless it is called like one."""
    if node["type"] == "field":
        return node["value"] in UNITS or node["value"].startswith(_QUOTED)
    return node["type"] == "literal" and _text(node) not in UNITS


def _arity(name: str, takes: str, arguments: list[Node]) -> str:
    return f"{name}() takes {takes} argument{'' if takes == '1' else 's'}, not {len(arguments)}."


def _text(node: Node) -> str | None:
    return node["value"] if node["type"] == "literal" and isinstance(node["value"], str) else None
