"""Read what a `format` function returns, such as a model or a dataclass, as the JSON that it stands for.

What cannot be read or compared raises `Invalid`. It is never taken for null.
"""

import dataclasses
import difflib
import functools
from collections import UserString
from collections.abc import Callable, Mapping, Sequence, Set
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from numbers import Integral, Number
from types import NoneType
from typing import Any
from uuid import UUID

import msgspec

from semel.core.errors import Invalid
from semel.core.json import MAX_DEPTH
from semel.core.numbers import ExactFloat, exact, from_decimal
from semel.core.times import Time, time_ranks


class _Model(dict[str, Any]):
    """A model's fields. Look-ups go to the model, which knows a misspelt name from an absent value."""

    source: Any


_Model.__name__ = "dict"  # JMESPath tells a type by its name

_KINDS: dict[type, str] = {
    str: "text",
    Time: "a time",
    int: "a number",
    float: "a number",
    ExactFloat: "a number",
    bool: "a boolean",
    list: "a list",
    dict: "an object",
    _Model: "an object",
}
_JSON = frozenset({*_KINDS, NoneType})
_KINDS |= {Decimal: "a number", datetime: "a time", time: "a time of day", date: "a date", UUID: "a UUID"}
_SCALARS = frozenset({Decimal, datetime, date, time, UUID, bytes})
_ABSENT = object()
_SIMPLE = frozenset({str, int, float})  # two of one such type compare rightly as they are


def kind_of(value: Any) -> str:
    """What a value is, for a message that must not show it."""
    return _KINDS.get(type(value)) or f"a value of type {type(value).__name__}"


def plain(value: Any) -> Any:
    """The value in JSON's types. A dict or a list is taken as it is, which costs parsed JSON nothing."""
    if (kind := type(value)) in _JSON:
        return value
    if kind in _SCALARS:
        return _scalar(value)
    return dict(value) if is_object(kind) else converted(value)


def converted(value: Any, depth: int = 0) -> Any:
    """The value in JSON's types all the way down, but for the parts that have no such form."""
    if depth > MAX_DEPTH:
        raise Invalid(f"it is nested more than {MAX_DEPTH} deep, which is the limit. Flatten it.")
    if type(value) in _JSON and type(value) not in (dict, list):
        return value
    if type(value) in _SCALARS:
        return _scalar(value)
    if isinstance(value, Enum):
        return converted(value.value, depth + 1)
    if _is_wrapper(value):
        return converted(value.root, depth + 1)
    if (names := _names(value.__class__)) is not None:
        members = {name: getattr(value, name, None) for name in names.values()} | (_extras(value) or {})
        model = _Model({name: converted(member, depth + 1) for name, member in members.items()})
        model.source = value
        return model
    if isinstance(value, Mapping):
        return {name: converted(member, depth + 1) for name, member in value.items()}
    if isinstance(value, Sequence | Set) and not isinstance(value, str | UserString | bytes | bytearray):
        found = [converted(item, depth + 1) for item in value]
        return sorted(found, key=repr) if isinstance(value, Set) else found  # a set's order differs between workers
    return _scalar(value)


def field(of: Any, name: str, root: Any, optional: bool, last: bool) -> Any:
    """`of.name`, for anything but a plain dict.

    `optional` says that the expression has another place to look, and `last` that no name follows this one.
    """
    if is_object(kind := type(of)):
        return of.get(name)
    if kind in (_Model, Time):
        of = of.source
    if type(of) in _JSON or isinstance(of, bytes | bytearray):
        return None if optional else _nothing_in(of, root)
    names = _names(of.__class__)
    if names is None and callable(getattr(of, "get", None)):
        return of.get(name)
    if (found := _attribute(of, name, names or {})) is not _ABSENT:
        return converted(found) if last or isinstance(found, Mapping | msgspec.UnsetType) else found
    if optional:
        return None
    close = difflib.get_close_matches(name, names or (), n=1)
    fix = f'Did you mean "{close[0]}"?' if close else "Add it to the class, or name another."
    raise Invalid(f'{type(of).__name__} has no field "{name}". {fix}')


def attribute_name(model: Any, name: str) -> str | None:
    """The attribute that holds a model's field, which `name` may be the alias of."""
    return (_names(model.__class__) or {}).get(name)


def items(of: Any, root: Any) -> list[Any] | None:
    """The items of a list, or of whatever stands for one."""
    if isinstance(found := plain(of), list):
        return found
    if type(found) is _Model and isinstance(found.source, tuple):
        return list(found.values())
    return _nothing_in(found, root)


def members(of: Any, root: Any) -> list[Any] | None:
    """The values of an object, or of whatever stands for one."""
    return list(found.values()) if isinstance(found := plain(of), dict) else _nothing_in(found, root)


def equal(a: Any, b: Any) -> bool:
    if type(a) is type(b) and type(a) in _SIMPLE:
        return bool(a == b)
    if a is None or b is None:
        return a is b
    a, b = plain(a), plain(b)
    return same(a, b) and isinstance(a, bool) == isinstance(b, bool)


def same(a: Any, b: Any) -> bool:
    """As `equal`, but with 1 for true, which is how JMESPath compares inside lists and objects."""
    a, b = plain(a), plain(b)
    if a is None or b is None:
        return a is b
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same(a[name], b[name]) for name in a)
    x, y = ranks([a, b])
    if x == y:
        return True
    if type(a) is not type(b) and not all(type(each) in _JSON or isinstance(each, Number) for each in (a, b)):
        raise _incomparable(a, b)
    return False


def ordered(compare: Callable[[Any, Any], bool], a: Any, b: Any) -> bool | None:
    if type(a) is type(b) and type(a) in _SIMPLE:
        return compare(a, b)
    if type(a) in (int, float) and type(b) in (int, float) and abs(b) < 2**53:
        return compare(a, b)
    a, b = plain(a), plain(b)
    if any(isinstance(value, NoneType | bool | list | dict) for value in (a, b)):
        return None
    try:
        return compare(*ranks([a, b]))
    except ArithmeticError:  # NaN is neither above nor below any number
        return False
    except TypeError:
        raise _incomparable(a, b) from None


def ranks(values: list[Any]) -> list[Any]:
    """What plain values are sorted by."""
    if Time in set(map(type, values)) and all(isinstance(value, str) for value in values):
        return time_ranks(values)
    return list(map(exact, values))


def _is_object(kind: Any) -> bool:
    return issubclass(kind, dict) and kind.get is dict.get and kind is not _Model and _names(kind) is None


#: Whether a class is read as a plain dict is, as Debezium's `Change` is.
is_object: Callable[[type], bool] = functools.lru_cache(maxsize=1024)(_is_object)


def _incomparable(a: Any, b: Any) -> Invalid:
    kinds = kind_of(a), kind_of(b)
    fixes = {"a number": "Use to_number() on the text.", kind_of(b""): "Use from_base64() on the text."}
    fix = next((fix for kind, fix in fixes.items() if set(kinds) == {"text", kind}), "Use a Python function.")
    if set(kinds) == {"a time", "a number"}:
        fix = "Use timestamp() on the number."
    return Invalid(f"it compares {kinds[0]} with {kinds[1]}. {fix}")


def _nothing_in(value: Any, root: Any) -> list[Any] | None:
    """Null, as JMESPath has it for a look-up in JSON of the wrong type. Anything else was not parsed far enough."""
    if value is root and isinstance(value, str | bytes | bytearray):
        raise Invalid(
            f"the event is {'text' if isinstance(value, str) else 'bytes'}, which has no fields or items. "
            "Write @ for all of it, or give the pipeline a format that parses it."
        )
    if type(value) not in _JSON:
        raise Invalid(f"it looks inside {kind_of(value)}, which is no object or list. Use a Python function.")
    return None


def _scalar(value: Any) -> Any:
    if value is msgspec.UNSET:
        return None
    if isinstance(value, Decimal):
        return from_decimal(value)
    if isinstance(value, datetime | time):
        return Time.of(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, str | UserString | UUID):
        return str.__str__(value if isinstance(value, str) else str(value))
    if isinstance(value, Integral):
        return int(value)
    return float(value) if isinstance(value, float) else value


def _attribute(of: Any, name: str, names: dict[str, str]) -> Any:
    if _is_wrapper(of):
        return (
            of.root.get(name)
            if isinstance(of.root, Mapping)
            else _attribute(of.root, name, _names(of.root.__class__) or {})
        )
    if name in names:
        return getattr(of, names[name], None)
    if (extras := _extras(of)) is not None and (name in extras or not hasattr(of, name)):
        return extras.get(name)
    found = _ABSENT if name.startswith("_") else getattr(of, name, _ABSENT)
    return _ABSENT if callable(found) else found


def _is_wrapper(value: Any) -> bool:
    return getattr(type(value), "__pydantic_root_model__", False) is True


def _extras(model: Any) -> dict[str, Any] | None:
    """The undeclared fields of a Pydantic model that keeps them."""
    return getattr(model, "__pydantic_extra__", None)


@functools.lru_cache(maxsize=1024)
def _names(kind: Any) -> dict[str, str] | None:
    """A model's attributes, by their own names and by those that they have in JSON. None for any other class."""
    aliases: dict[Any, str] = {}
    if (declared := getattr(kind, "__pydantic_fields__", None)) is not None:
        names = list(declared)
        aliases = {a: name for name, f in declared.items() for a in (f.alias, f.validation_alias) if isinstance(a, str)}
    elif dataclasses.is_dataclass(kind):
        names = [each.name for each in dataclasses.fields(kind)]
    elif hasattr(kind, "__struct_fields__"):
        names = kind.__struct_fields__
        aliases = dict(zip(kind.__struct_encode_fields__, names, strict=True))
    elif hasattr(kind, "__attrs_attrs__"):
        names = [each.name for each in kind.__attrs_attrs__]
    elif issubclass(kind, tuple) and hasattr(kind, "_fields"):
        names = kind._fields
    else:
        return None
    own = dict(zip(names, names, strict=True))
    return own | aliases | own
