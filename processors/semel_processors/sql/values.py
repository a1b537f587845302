"""Turn an event's values into what a column can hold unchanged, or refuse them.

Each function takes a value that is not null, and raises `Unfit`. No message quotes the value.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from types import NoneType
from typing import Any

from semel import Reject
from semel.steps import as_json, dumps, preparing
from semel_processors.numbers import number

Fit = Callable[[Any], Any]

NUMBER = re.compile(r"\s*[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?\s*")
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,18}")
_INT64 = range(-(2**63), 2**63)
_EXACT = 2**53  # up to here, a float holds every integer
_MOST_ZEROS = 400  # more than any float has
_SCALARS = {str, int, float, bool, NoneType}
_SHAPE = bytes.maketrans(b"123456789", b"000000000")


class Unfit(Exception):
    """What is wrong with a value."""


@dataclass(frozen=True)
class WholeFit:
    """A fit, with a quick test that a column's values, of the given types and with no null, need none of it."""

    fit: Fit
    already: Callable[[Sequence[Any], set[type]], bool]

    def __call__(self, value: Any) -> Any:
        return self.fit(value)


def fitted(name: str, fit: Fit, values: Sequence[Any], types: set[type]) -> Sequence[Any]:
    """A column's values, of the given types, as `fit` makes them."""
    try:
        if fit_already(fit, values, types):
            return values
        with preparing():
            return [None if value is None else fit(value) for value in _plain(values, types)]
    except Unfit as error:
        raise Reject(f'the value for "{name}" {error}.') from None
    except Reject as error:
        raise Reject(f'the value for "{name}": {error}') from None


def _plain(values: Sequence[Any], types: set[type]) -> Iterable[Any]:
    """What a function gave, such as a model or a time, as it would be in an event. A `Decimal` is a number here."""
    if types <= _SCALARS:
        return values
    return (number(value) if isinstance(value, Decimal) and value.is_finite() else as_json(value) for value in values)


def fit_already(fit: Fit, values: Sequence[Any], types: set[type]) -> bool:
    """Check the usual columns whole, which is many times faster than value by value.

    A number that a float cannot hold is of a subclass of float, so it never passes here.
    """
    if NoneType in types:
        values, types = [value for value in values if value is not None], types - {NoneType}
    if isinstance(fit, WholeFit):
        return fit.already(values, types)
    if types == {str} and fit in (text, scalar, json_value):
        text("".join(values))
        return True
    if types == {bool} and fit in (numeric, scalar, json_value):
        return True
    if types == {int} and fit in (integer, real, numeric, scalar, json_value):
        return bool(min(values) >= -_EXACT and max(values) <= _EXACT)
    if types <= {int, float} and fit in (real, numeric, scalar, json_value):
        return max(map(abs, values), default=0) <= _EXACT and math.isfinite(sum(values))
    return False


def shapes(values: Sequence[str]) -> set[str]:
    """The texts with 0 for each digit. A column has few shapes, such as 0000-00-00, so they are quick to check."""
    found = "\0".join(values)
    if found.count("\0") >= len(values):
        return {"\0"}
    return set(found.encode(errors="replace").translate(_SHAPE).decode().split("\0"))


def text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    if not isinstance(value, str):
        return json_text(value)
    if "\0" in value:
        raise Unfit("has a NUL character, which SQL text cannot hold")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise Unfit("has half of a surrogate pair, which is not Unicode text") from None
    return value


def json_text(value: Any) -> str:
    return dumps(text(value) if isinstance(value, str) else value).decode()


def json_value(value: Any) -> Any:
    """For a server that converts and checks the value itself."""
    text(value)
    return value


def integer(value: Any) -> int:
    """7, 7.0 and "7" are one integer, as they are one key."""
    if type(value) is float and abs(value) > _EXACT:
        raise Unfit("is too large to be an exact integer")
    if isinstance(value, float) and math.isfinite(value):
        value = _decimal(value)
        whole = value == value.to_integral()
    else:
        whole = bool(_WHOLE.fullmatch(value)) if isinstance(value, str) else isinstance(value, int)
    if not whole:
        raise Unfit("is not an integer")
    if int(value) not in _INT64:
        raise Unfit("is too large for a 64-bit integer")
    return int(value)


def real(value: Any) -> float:
    # C's %.17g writes the float 0.1 as 0.10000000000000001, and a column of floats keeps just what that sender had.
    if isinstance(value, float) and math.isfinite(value) and Decimal(f"{float(value):.17g}") == _decimal(value):
        return float(value)
    return _float(value)


def numeric(value: Any) -> int | float:
    """SQLite's NUMERIC: a 64-bit integer or else a float."""
    digits = _decimal(value)
    return int(digits) if -(2**63) <= digits < 2**63 and digits == digits.to_integral() else _float(value)


def plain_digits(value: Any) -> str:
    """A number with no exponent."""
    digits = _decimal(value)
    if abs(digits.adjusted()) > _MOST_ZEROS:
        raise Unfit("is too large or too small for the column")
    return f"{digits:f}"


def scalar(value: Any) -> Any:
    """For SQLite where nothing is converted: a column with no type, or a parameter."""
    if isinstance(value, int):
        return integer(value)
    if isinstance(value, float):
        return _float(value)
    return value if isinstance(value, bytes) else text(value)


def _float(value: Any) -> float:
    digits = _decimal(value)
    nearest = float(digits)
    if Decimal(repr(nearest)) != digits:
        raise Unfit("has more digits than the column keeps. Store it in a text column")
    return nearest


def _decimal(value: Any) -> Decimal:
    if isinstance(value, int):
        return Decimal(value)
    if isinstance(value, float | str) and NUMBER.fullmatch(str(value)):
        try:
            return Decimal(str(value))
        except ArithmeticError:
            pass
    raise Unfit("is not a number")


def shown(names: Sequence[str], values: Sequence[Any]) -> str:
    """Names and their values on one line, for a preview."""
    texts = (dumps(value).decode() for value in values)
    cut = (text if len(text) <= 60 else f"{text[:60]}…" for text in texts)
    return ", ".join(f"{name} = {text}" for name, text in zip(names, cut, strict=False))
