"""Numbers as events have them."""

from decimal import Decimal
from types import SimpleNamespace
from typing import Any, cast

from semel import Event
from semel.steps import Expression

_TO_NUMBER = Expression("to_number(@)")


def number(digits: str | Decimal) -> Any:
    """An int or a float, with the digits that a plain float would lose."""
    return _TO_NUMBER.evaluate(cast(Event, SimpleNamespace(value=digits)))
