"""What semel needs to know of a model's type and of Pydantic's schema for it."""

import dataclasses
import typing
from collections.abc import Iterator
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

import typing_extensions

_NOT_SCHEMAS = ("metadata", "default")


def classes(hint: Any, aliases: tuple[Any, ...] = ()) -> Iterator[type]:
    """The classes that a type such as `list[Paid | Refunded]` is made of."""
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(origin or hint, type):
        yield origin or hint
    elif hasattr(hint, "__value__") and hint not in aliases:  # of a `type` statement, which may name itself
        yield from classes(hint.__value__, (*aliases, hint))
    for argument in () if origin is Literal else arguments[:1] if origin is Annotated else arguments:
        yield from classes(argument, aliases)


def is_model(kind: type) -> bool:
    declared = hasattr(kind, "__get_pydantic_core_schema__") or hasattr(kind, "__struct_fields__")
    return declared or dataclasses.is_dataclass(kind) or typing_extensions.is_typeddict(kind)


def nodes(schema: Any) -> Iterator[dict[Any, Any]]:
    """Every dict in a core schema."""
    if isinstance(schema, dict):
        yield schema
        typed = isinstance(schema.get("type"), str)  # or else it holds fields, by their names
        schema = [part for name, part in schema.items() if not (typed and name in _NOT_SCHEMAS)]
    for part in schema if isinstance(schema, list | tuple) else ():
        yield from nodes(part)


def with_newer_typed_dicts(hint: Any, twins: dict[Any, Any]) -> Any:
    """The same type, but with the `TypedDict` of typing_extensions, which alone Pydantic takes on Python 3.11."""
    origin, arguments = get_origin(hint), get_args(hint)
    if typing.is_typeddict(hint):
        if hint not in twins:
            make: Any = typing_extensions.TypedDict
            twin = twins[hint] = make(hint.__name__, {})  # before its fields, which may name it
            for name, field in get_type_hints(hint, include_extras=True).items():
                twin.__annotations__[name] = with_newer_typed_dicts(field, twins)
            for name in ("__required_keys__", "__optional_keys__", "__pydantic_config__", "__module__"):
                if hasattr(hint, name):
                    setattr(twin, name, getattr(hint, name))
        return twins[hint]
    newer = tuple(with_newer_typed_dicts(argument, twins) for argument in arguments)
    if newer == arguments:
        return hint
    generic: Any = Union if origin is UnionType else origin
    return generic[newer if len(newer) > 1 else newer[0]]
