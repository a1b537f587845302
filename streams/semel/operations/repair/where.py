"""A repair's `--where`. A misspelt field is null in every event, and would choose all of them or none."""

from collections.abc import Mapping

from semel.core.errors import ConfigError, Invalid
from semel.core.expressions import Expression
from semel.engine import Delivery
from semel.operations.fields import nearest
from semel.operations.reads import Field, fields_of

_MOST_NAMES = 200


class Where:
    """Without an expression, it chooses every event."""

    def __init__(self, expression: Expression | None) -> None:
        self._expression = expression
        #: The fields that no event has had so far, and the names that were there instead.
        self._missing: dict[Field, set[str]] = {field: set() for field in fields_of(filter(None, [expression]))}

    def holds(self, event: Delivery) -> bool:
        if self._expression is None:
            return True
        for field, others in list(self._missing.items()):
            holder = event.parsed
            for name in field[:-1]:
                holder = holder.get(name) if isinstance(holder, Mapping) else None
            if isinstance(holder, Mapping) and field[-1] in holder:
                del self._missing[field]
            elif isinstance(holder, Mapping) and len(others) < _MOST_NAMES:
                others.update(map(str, holder))
        try:
            return bool(self._expression.holds(event))
        except Invalid as error:
            at = f"{event.origin.place}@{event.record.offset}"
            raise ConfigError(f"{error} That was at {at}. Write it so that it suits every event.") from None

    def check(self) -> None:
        """After the last event."""
        for field, others in self._missing.items():
            if others:
                near = nearest(field[-1], others)
                fix = f"Did you mean {'.'.join((*field[:-1], near))}?" if near else "Give its whole path."
                raise ConfigError(
                    f"--where: no event in the window has the field {'.'.join(field)}. {fix} Text needs single quotes."
                )
