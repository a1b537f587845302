"""Check an event against its pipeline's `model`."""

import sys
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import msgspec
import orjson
from pydantic import TypeAdapter, ValidationError

from semel.core import misfits, schemas
from semel.core.errors import ConfigError, Invalid
from semel.core.json import dumps, read_float
from semel.core.numbers import ExactFloat, exact
from semel.core.values import converted, is_object

_LEAVES = frozenset({str, int, float, bool, type(None)})
_CHOICES = "Name a Pydantic model, a dataclass, a msgspec.Struct, a TypedDict, or a union of such classes."


class Model:
    """msgspec checks its own structs, and Pydantic all else. A wrong `kind` raises `ConfigError`."""

    def __init__(self, kind: Any) -> None:
        classes = list(schemas.classes(kind))
        if not any(map(schemas.is_model, classes)):
            what = f"the class {kind.__name__} declares no fields" if isinstance(kind, type) else "it is not a class"
            raise ConfigError(f"model: {what}. {_CHOICES}")
        structs = any(issubclass(each, msgspec.Struct) for each in classes)
        try:
            self._checker = _Msgspec(kind) if structs else _Pydantic(kind)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise ConfigError(f"model: events cannot be checked against it: {cause}") from None

    def validate(self, parsed: Any, data: bytes | None) -> Any:
        """The model for what the format gave. `data` is its JSON, if the format is JSON. Raises `Invalid`."""
        try:
            if data is None:
                model = self._checker.of_value(parsed)
            else:
                model = self._checker.of_json(data.removeprefix(BOM_UTF8), parsed)
        except ValidationError as error:
            raise misfits.of_pydantic(error, self._checker.names) from None
        except msgspec.ValidationError as error:
            raise misfits.of_msgspec(error) from None
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            raise Invalid(f"model: {misfits.raised(error)}") from error
        if model is None:
            raise Invalid(
                "model: it gave None for this event. A validator should return the value that it has checked."
            )
        return model


class _Msgspec:
    names: frozenset[str] = frozenset()

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self._decode = msgspec.json.Decoder(kind, float_hook=read_float).decode

    def of_json(self, data: bytes, parsed: Any) -> Any:
        return self._decode(data)

    def of_value(self, value: Any) -> Any:
        try:
            return msgspec.convert(_copy(value), self._kind, from_attributes=True)
        except msgspec.ValidationError:
            if not _long_numbers(value):
                raise
        return self._decode(dumps(value))  # only its parser takes such a number for a `Decimal`


class _Pydantic:
    def __init__(self, kind: Any) -> None:
        if sys.version_info < (3, 12):
            kind = schemas.with_newer_typed_dicts(kind, {})
        adapter: TypeAdapter[Any] = TypeAdapter(kind)
        adapter.rebuild(raise_errors=True)  # or a name that it cannot find would fail each event instead
        self.names = misfits.names_in(adapter.core_schema)
        self._strict = any(node.get("strict") is True for node in schemas.nodes(adapter.core_schema))
        self._of_json, self._of_python = adapter.validator.validate_json, adapter.validator.validate_python

    def of_json(self, data: bytes, parsed: Any) -> Any:
        try:
            orjson.dumps(parsed)  # it refuses an `ExactFloat`, and finds one far sooner than a walk
        except TypeError:
            if _long_numbers(parsed):
                # Pydantic's own parser rounds each number with a fraction to a float, for a `Decimal` field too.
                if self._strict:
                    self._of_json(data)  # only there does strictness let text stand for a time
                return self._exactly(parsed, strict=False)
        return self._of_json(data)

    def of_value(self, value: Any) -> Any:
        return self._exactly(value, from_attributes=True)

    def _exactly(self, parsed: Any, **options: Any) -> Any:
        long: list[float] = []

        def noted(number: float) -> float:
            long.append(number)
            return number

        model = self._of_python(_copy(parsed, noted), **options)
        # An `int` field takes any number whose nearest float is whole. From a `Decimal` it is exact, or refused.
        rounded = {int(number) for number in long if number.is_integer() and int(number) != exact(number)}
        if rounded and any(type(leaf) is int and leaf in rounded for leaf in _leaves(converted(model))):
            return self._of_python(_copy(parsed, lambda number: Decimal(repr(number))), **options)
        return model


def _copy(value: Any, long: Callable[[float], Any] | None = None) -> Any:
    """For validators that change their input, which expressions have yet to read."""
    if type(value) in _LEAVES:
        return value
    if is_object(kind := type(value)):
        return {name: _copy(member, long) for name, member in value.items()}
    if kind is list:
        return [_copy(item, long) for item in value]
    return long(value) if long and type(value) is ExactFloat else value


def _long_numbers(value: Any) -> bool:
    return any(type(leaf) is ExactFloat for leaf in _leaves(value))


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _leaves(each)
    else:
        yield value
