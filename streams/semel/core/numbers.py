"""Numbers that keep their digits. A float stands for the decimal that its `repr` shows."""

import functools
import math
import re
from collections.abc import Sequence
from decimal import MAX_PREC, Context, Decimal, Inexact
from fractions import Fraction
from typing import Self

from semel.core.errors import Invalid

MAX_DIGITS = 4300  # Python's own limit: converting an integer takes quadratic time

TOO_LONG = f"a number has more than {MAX_DIGITS} digits when written out, which is the limit. Send it as text."
UNROUNDED = Context(prec=MAX_PREC)


class ExactFloat(float):
    """The nearest float to a JSON number, whose `repr` and `str` are that number. Arithmetic gives plain floats."""

    __slots__ = ("_text", "is_decimal")
    _text: str
    #: Whether it stands for a `Decimal`. A key has all of those digits, and a JSON number's nearest float.
    is_decimal: bool

    def __new__(cls, text: str, is_decimal: bool = False) -> Self:
        self = super().__new__(cls, text)
        self.is_decimal = is_decimal
        # Libraries such as `statistics` make their results with `type(number)(result)`.
        self._text = text if isinstance(text, str) else float.__repr__(self)
        return self

    def __repr__(self) -> str:
        return self._text

    def __reduce__(self) -> tuple[type[Self], tuple[str, bool]]:
        return type(self), (self._text, self.is_decimal)


ExactFloat.__name__ = "float"  # JMESPath tells a number by the name of its type


def fraction(text: str) -> float:
    """A JSON number as a float, which is an `ExactFloat` if a plain one would be another number."""
    if math.isinf(number := float(text)):
        raise Invalid("a number is too large for a 64-bit float. Send it as text.")
    try:
        digits = Decimal(text)
    except ArithmeticError:
        raise Invalid(TOO_LONG) from None
    if digits == Decimal(repr(number)):
        return number
    if len(text) > MAX_DIGITS or not digits.is_finite() or digits.adjusted() < -MAX_DIGITS:
        raise Invalid(TOO_LONG)
    return ExactFloat(text)


def integer(text: str) -> int:
    if len(text.lstrip("+-")) > MAX_DIGITS:
        raise Invalid(TOO_LONG)
    return int(text)


def exact(number: float | Decimal) -> Decimal | int:
    """A number in a form that compares and adds without rounding."""
    if isinstance(number, float):
        return Decimal(repr(number) if type(number) is ExactFloat else float.__repr__(number))
    return number


def from_decimal(number: Decimal) -> int | float:
    """A decimal as a JSON number, with the zeros that it ends in."""
    if not number.is_finite():
        return math.nan if number.is_nan() else float(number)
    text = decimal_text(number)
    if number.as_tuple().exponent == 0:
        return integer(text)
    nearest = fraction(text)
    return nearest if type(nearest) is float and repr(nearest) == text and len(text) < 16 else ExactFloat(text, True)


def decimal_text(number: Decimal) -> str:
    """Its digits. `str` alone would write the zero of a column with eight decimal places as 0E-8."""
    text = str(number)
    return f"{number:f}" if "E-" in text and number.adjusted() >= -MAX_DIGITS else text


def from_text(text: str, mark: str | None) -> int | float | None:
    """The number that text spells, if any. Digits may be grouped only where the decimal mark is known."""
    if not (found := _SPELLINGS[mark].fullmatch(text)):
        return None
    sign, whole, decimals, exponent = found.groups()
    whole = re.sub(r"\D", "", whole)
    if decimals is None and exponent is None:
        return integer(sign + whole)
    try:
        return fraction(str(Decimal(f"{sign}{whole}.{decimals or ''}{exponent or ''}")))
    except ArithmeticError:
        raise Invalid(TOO_LONG) from None


def total(numbers: Sequence[float]) -> int | float:
    if all(isinstance(number, int) for number in numbers):
        return sum(numbers)
    if endless := _not_finite(numbers):
        return sum(endless)
    return fraction(str(_total(numbers)))


def mean(numbers: Sequence[float]) -> float:
    """Exact, unless the division has no end. Then it is a plain float, if that is as precise as the total."""
    if endless := _not_finite(numbers):
        return sum(endless)
    whole = _total(numbers)
    # Dividing by n adds fewer digits than n has bits, if it ends at all.
    context = Context(prec=max(len(whole.as_tuple().digits), 17) + len(numbers).bit_length())
    quotient = context.divide(whole, len(numbers))
    if context.flags[Inexact] and exact(float(whole)) == whole:
        return float(Fraction(whole) / len(numbers))
    return fraction(str(quotient))


def _not_finite(numbers: Sequence[float]) -> list[float]:
    return [number for number in numbers if type(number) is float and not math.isfinite(number)]


def _total(numbers: Sequence[float]) -> Decimal:
    return functools.reduce(UNROUNDED.add, map(exact, numbers), Decimal(0))


def _spelling(mark: str, separators: str) -> re.Pattern[str]:
    # Groups are of three digits, or in India of two before the last.
    groups = [
        rf"[1-9]\d{{0,2}}(?:{s}\d{{3}})++|[1-9]\d?(?:{s}\d\d(?={s}))++{s}\d{{3}}" for s in map(re.escape, separators)
    ]
    whole = "|".join([*groups, r"\d*+"])
    return re.compile(rf"([+-]?)(?=[{mark}]?\d)({whole})(?:[{mark}](\d*+))?([eE][+-]?\d++)?")


_SPACES = " '\u2019\u00a0\u202f"
_SPELLINGS = {None: _spelling(".", ""), ".": _spelling(".", "," + _SPACES), ",": _spelling(",", "." + _SPACES)}
