"""JMESPath's own functions, where the library's would round through a float or give null for a mistake."""

import json
import math
import re
from collections.abc import Callable
from decimal import Decimal
from operator import itemgetter
from typing import Any

from jmespath.functions import Functions, signature

from semel.core import numbers
from semel.core.canonical import decimal_form, is_decimal, text_form
from semel.core.errors import Invalid
from semel.core.event import Event, has_format_function
from semel.core.numbers import ExactFloat, exact
from semel.core.scalars import scalar_text
from semel.core.times import Time
from semel.core.values import converted, kind_of, plain, ranks, same

Each = Callable[[Any], Any]

_AS_GIVEN = frozenset({"not_null", "to_string"})
_READ_ITEMS = frozenset({"avg", "join", "max", "min", "sort", "sum"})
_ARITHMETIC = frozenset({"abs", "avg", "ceil", "floor", "sum"})
_ANY: Any = {"types": []}
_LIST: Any = {"types": ["array"]}
_NUMBER: Any = {"types": ["number"]}
_NUMBERS: Any = {"types": ["array-number"]}
_SORTABLE: Any = {"types": ["array-number", "array-string"]}
_COMMA = (
    "For a decimal comma, as in 1.234,50, name the mark, as in to_number(total, ','). "
    "For a decimal point and groups of digits, as in 1,234.50, name '.' instead."
)


def to_number(value: Any, mark: str | None = None) -> Any:
    value = plain(value)
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    if value is None or type(value) in (int, float, ExactFloat):
        return value
    if not isinstance(value, str):
        raise Invalid(f"to_number() needs text or a number, and was given {kind_of(value)}.")
    if not (text := value.strip()):
        return None
    if (number := numbers.from_text(text, mark)) is None:
        advice = f'Its decimal mark should be "{mark}", with any groups of digits before that.' if mark else _COMMA
        raise Invalid(f"to_number() was given text that is no number. {advice}")
    return number


def number_or_null(value: Any) -> Any:
    """For a key such as `to_number(id) || id`, which ledgers remember with its fallback, and `1_000` as a number."""
    try:
        return to_number(re.sub(r"(?<=\d)_(?=\d)", "", value) if isinstance(value, str) else value)
    except Invalid:
        return None


def stored_text(value: Any, event: Event | None) -> Any:
    """What `to_string` is given in a key: the value as JSON would have carried it.

    Ledgers remember Python's own text for the objects that a `format` function returns, so those stay as they are.
    """
    if type(value) in (str, int):
        return value
    if type(value) not in (Time, ExactFloat) and event is not None and has_format_function(event):
        return value
    return _as_in_json(converted(value))


def _as_in_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_in_json(member) for name, member in value.items()}
    if isinstance(value, list):
        return list(map(_as_in_json, value))
    if _is_long_decimal(value):
        return decimal_form(value)
    return text_form(value) if isinstance(value, Time | bytes) else value


def _is_long_decimal(value: Any) -> bool:
    return is_decimal(value) and exact(float(value)) != exact(value)


class Stored(Functions):
    """For keys and fingerprints. Ledgers remember what the library's float arithmetic and `to_string` give."""

    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        if function_name not in _AS_GIVEN:
            resolved_args = list(map(plain, resolved_args))
        if function_name in _READ_ITEMS and type(resolved_args[-1]) is list:
            resolved_args[-1] = list(map(plain, resolved_args[-1]))
        if function_name in _ARITHMETIC and not isinstance(self, Exact):
            [given] = resolved_args
            if any(map(_is_long_decimal, given if type(given) is list else [given])):  # floats would make two one
                return numbers.from_decimal(Decimal(exact(Exact().call_function(function_name, resolved_args))))
        return super().call_function(function_name, resolved_args)

    @signature({"types": ["array", "string"]}, _ANY)
    def _func_contains(self, subject: Any, search: Any) -> bool:
        return search in subject if isinstance(subject, str) else any(same(item, search) for item in subject)

    @signature(_SORTABLE)
    def _func_max(self, items: list[Any]) -> Any:
        return _best(max, items, _ranks("max", items))

    @signature(_SORTABLE)
    def _func_min(self, items: list[Any]) -> Any:
        return _best(min, items, _ranks("min", items))

    @signature(_SORTABLE)
    def _func_sort(self, items: list[Any]) -> list[Any]:
        return _sorted(items, _ranks("sort", items))

    @signature(_ANY, _LIST)
    def _func_map(self, each: Each, items: list[Any]) -> list[Any]:
        return list(map(each, items))

    @signature(_LIST, _ANY)
    def _func_max_by(self, items: list[Any], each: Each) -> Any:
        return _best(max, items, _ranks("max_by", list(map(each, items))))

    @signature(_LIST, _ANY)
    def _func_min_by(self, items: list[Any], each: Each) -> Any:
        return _best(min, items, _ranks("min_by", list(map(each, items))))

    @signature(_LIST, _ANY)
    def _func_sort_by(self, items: list[Any], each: Each) -> list[Any]:
        return _sorted(items, _ranks("sort_by", list(map(each, items))))


class Keying(Stored):
    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        if function_name == "to_string" and resolved_args[0] is None:
            return None  # the text "null" would be one key for every event that lacks one
        return super().call_function(function_name, resolved_args)


class Exact(Stored):
    """For every value that is sent, written or tested."""

    @signature(_NUMBER)
    def _func_abs(self, number: float) -> float:
        return ExactFloat(repr(number).removeprefix("-")) if type(number) is ExactFloat else abs(number)

    @signature(_NUMBER)
    def _func_ceil(self, number: float) -> int:
        return math.ceil(exact(number))

    @signature(_NUMBER)
    def _func_floor(self, number: float) -> int:
        return math.floor(exact(number))

    @signature(_NUMBERS)
    def _func_sum(self, items: list[float]) -> float:
        return numbers.total(items)

    @signature(_NUMBERS)
    def _func_avg(self, items: list[float]) -> float | None:
        return numbers.mean(items) if items else None

    @signature(_ANY)
    def _func_to_string(self, value: Any) -> str:
        value = converted(value)
        if isinstance(value, bytes):
            return scalar_text(value)
        return str.__str__(value) if isinstance(value, str) else _json_text(value)


def _ranks(function: str, values: list[Any]) -> list[Any]:
    values = list(map(plain, values))
    for value in values:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            given = "null" if value is None else kind_of(value)
            raise Invalid(f"{function}() needs a number or text from every item, and was given {given}.")
        if value != value:
            raise Invalid(f"{function}() was given NaN, which has no place in an order. Filter it out: [?@ == @].")
    return ranks(values)


def _best(choose: Callable[..., Any], items: list[Any], ranks: list[Any]) -> Any:
    return choose(zip(ranks, items, strict=True), key=itemgetter(0))[1] if items else None


def _sorted(items: list[Any], ranks: list[Any]) -> list[Any]:
    return [item for _, item in sorted(zip(ranks, items, strict=True), key=itemgetter(0))]


def _json_text(value: Any) -> str:
    """As the library writes it, but `json` alone would round an `ExactFloat`."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(str(name))}:{_json_text(each)}" for name, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_json_text, value))}]"
    return repr(value) if type(value) is ExactFloat else json.dumps(value, default=scalar_text)
