"""What a step sends: an expression's value, or a table of them."""

from collections.abc import Callable, Mapping
from typing import Any

from semel import ConfigError, Event, Reject
from semel.steps import Expression, Spec, parsed

Body = Spec | Mapping[str, Any]


def body_reader(body: Body | None, option: str) -> Callable[[Event], Any]:
    """A function from an event to the value to send. By default that is the whole event, as it came."""
    if body is None:
        return parsed
    read = _reader(body, option)

    def required(event: Event) -> Any:
        # A misspelt name would otherwise overwrite the target with `null`.
        if (value := read(event)) is None:
            raise Reject(f"{option} is missing or null in this event.")
        return value

    return required


def _reader(body: Any, option: str) -> Callable[[Event], Any]:
    if isinstance(body, Mapping):
        members = {name: _reader(member, f"{option}.{name}") for name, member in body.items()}
        return lambda event: {name: read(event) for name, read in members.items()}
    if not (isinstance(body, str) or callable(body)):
        raise ConfigError(
            f"{option}: it should be an expression or a table. "
            'Write fixed text as "\'eur\'" and any other fixed value as "`100`".'
        )
    return Expression(body, option).evaluate
