"""The JSON that stands for a model, a dataclass, a time and the like, where a step returns or sends one.

Its own library reads each back. `values` has another view of them, by their attributes, which expressions read.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from itertools import repeat
from pathlib import PurePath
from types import NoneType
from typing import Any
from uuid import UUID

import msgspec
from pydantic import AnyUrl, Secret, SecretBytes, SecretStr

from semel.core.errors import Invalid
from semel.core.misfits import names_in, raised
from semel.core.numbers import ExactFloat
from semel.core.scalars import scalar_text
from semel.core.schemas import nodes

_SCALARS = frozenset({str, int, float, ExactFloat, bool, NoneType})
_HARMLESS = frozenset({str, int, bool, Decimal, datetime})
_TEXTUAL = (UUID, AnyUrl, PurePath, IPv4Address, IPv4Network, IPv6Address, IPv6Network)
_SECRETS = (Secret, SecretStr, SecretBytes)
_MASK = str(SecretStr("any"))


def as_json(value: Any) -> Any:
    """The value in JSON's types. A part that has no such form stays as it is, for whoever writes it to refuse.

    So do bytes, which `dumps` writes in base64, and a column or a record may take as they are.
    Raises `Invalid` for a model that cannot be written as it is.
    """
    try:
        return _form(value, False)
    except (Invalid, KeyboardInterrupt):
        raise
    except RecursionError:
        raise Invalid("a value holds itself, or is nested too deeply for JSON. Flatten it.") from None
    except BaseException as error:  # a serializer or a property is the user's code
        cause = raised(error.__cause__ or error, "its serializer")
        raise Invalid(f"JSON cannot hold a value of type {type(value).__name__}: {cause}") from None


def _form(value: Any, declared: bool) -> Any:
    """Inside a class, a field's `declared` type turns a list back into a set, and text into a dict's key."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is list:
        return [_form(item, declared) for item in value]
    if kind is dict and not declared:
        return {name: _form(member, False) for name, member in value.items()}
    if isinstance(value, Enum):
        return _form(value.value, declared)
    if hasattr(kind, "__pydantic_serializer__"):
        return _of_pydantic(value)
    if isinstance(value, msgspec.Struct):
        return _of_struct(value)
    if dataclasses.is_dataclass(kind):
        return {field.name: _form(getattr(value, field.name), True) for field in dataclasses.fields(kind)}
    if isinstance(value, Mapping):
        members = {_name(name) if declared else name: _form(member, declared) for name, member in value.items()}
        if len(members) < len(value):
            raise Invalid("two keys of a dict are the same as text, so JSON would lose one. Use text for keys.")
        return members
    if isinstance(value, list | tuple):
        return [_form(item, declared) for item in value]
    if isinstance(value, Set) and declared:
        return _in_order([_form(item, True) for item in value])
    return _text(value)


def _text(value: Any) -> Any:
    if isinstance(value, Decimal):
        if not value.is_finite():
            raise _not_finite(value)
        return scalar_text(value)  # most readers would round a JSON number
    if isinstance(value, date | time):
        return scalar_text(value)
    if isinstance(value, timedelta):
        return msgspec.to_builtins(timedelta(value.days, value.seconds, value.microseconds))
    return str(value) if isinstance(value, _TEXTUAL) else value


def _name(name: Any) -> Any:
    return str(form) if type(form := _form(name, True)) is int else form


def _in_order(items: list[Any]) -> list[Any]:
    """A set's order differs between workers, and one idempotency key must go with the same bytes."""
    return sorted(items, key=None if set(map(type, items)) in ({int}, {str}) else repr)


def _of_struct(struct: msgspec.Struct) -> Any:
    write = functools.partial(msgspec.to_builtins, struct, builtin_types=(ExactFloat, Decimal), enc_hook=_nested)
    try:
        return _form(write(order="deterministic"), True)
    except TypeError:  # some set or dict cannot be sorted
        return _form(write(), True)


def _of_pydantic(model: Any) -> Any:
    kind: Any = type(model)
    options = {"by_alias": True, "round_trip": _needs_round_trip(kind), "warnings": False}  # a warning shows content
    write = functools.partial(kind.__pydantic_serializer__.to_python, model, **options)

    def held() -> Any:
        try:
            return write(mode="python")
        except TypeError:  # a set of models, which as dicts have no hash
            return model

    try:
        written = write(mode="json", fallback=_nested)
    except UnicodeDecodeError as error:
        # Base64 for these alone would not do: no reader could tell it from bytes that spell the same text.
        path = next(_paths_to(error.object, held(), names_in(kind.__pydantic_core_schema__)), "")
        raise Invalid(
            f"{kind.__name__}{path} holds bytes that are not UTF-8, and Pydantic writes bytes as text. "
            'Set ser_json_bytes="base64" in the model_config of the class that has the field.'
        ) from None
    return _restored(written, held(), kind.__name__)


def _paths_to(data: bytes, held: Any, names: Set[str]) -> Iterator[str]:
    """A name that the model does not declare is content, and is not shown."""
    if isinstance(held, dict):
        for name, member in held.items():
            yield from (f".{name if name in names else '*'}{rest}" for rest in _paths_to(data, member, names))
    elif isinstance(held, list | tuple | Set):
        yield from (f"[]{rest}" for item in held for rest in _paths_to(data, item, names))
    elif held == data:
        yield ""


def _nested(value: Any) -> Any:
    """For a value that a model's own library does not know."""
    if (form := _form(value, True)) is value:
        raise Invalid(f"JSON cannot hold a value of type {type(value).__name__}. Turn it into text or a number.")
    return form


@functools.lru_cache(maxsize=1024)
def _needs_round_trip(kind: Any) -> bool:
    """Whether it could not read its usual JSON, which has computed fields, and `Json` fields parsed."""
    return any(
        node.get("type") == "json" or node.get("extra_fields_behavior") == "forbid"
        for node in nodes(getattr(kind, "__pydantic_core_schema__", None))
    )


def _restored(written: Any, held: Any, model: str) -> Any:
    """Pydantic's JSON masks a secret, may write NaN as null, and rounds a long number. `held` is what was there."""
    if type(held) in _HARMLESS:
        return written
    if written == _MASK != held or (isinstance(held, _SECRETS) and written == str(held)):
        raise Invalid(
            f"{model} holds a secret, which would be written masked. Exclude the field, or give it a serializer that "
            "calls get_secret_value()."
        )
    if isinstance(held, float):
        if written is None and not math.isfinite(held):
            raise _not_finite(held)
        return held if type(written) is float and written == held else written
    if type(written) is dict:
        if isinstance(held, dict) and len(held) == len(written):
            parts = zip(written.items(), held.values(), strict=True)
            return {name: _restored(member, was, model) for (name, member), was in parts}
        return {name: _restored(member, getattr(held, name, None), model) for name, member in written.items()}
    if type(written) is list:
        if isinstance(held, Set):  # its items cannot be paired by their order
            return _in_order([_restored(item, _MASK if item == _MASK in held else None, model) for item in written])
        paired = isinstance(held, Sequence) and len(held) == len(written)
        return list(map(_restored, written, held if paired else repeat(None), repeat(model)))
    return written


def _not_finite(number: object) -> Invalid:
    return Invalid(f"JSON cannot hold the number {number}. Use null, or to_string() on it.")
