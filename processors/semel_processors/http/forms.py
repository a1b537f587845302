"""Form bodies, with nested values as Stripe reads them: `items[0][price]=p_1`."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from semel import Reject
from semel.steps import as_json
from semel_processors.templates import as_text


def form_bytes(value: Any) -> bytes:
    if not isinstance(value := as_json(value), dict):
        raise Reject("form: it should be an object of names and values, and is not in this event.")
    return urlencode([field for name, member in value.items() for field in _fields(name, member)]).encode()


def _fields(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list | tuple):
        for inner, member in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _fields(f"{name}[{inner}]", member)
    elif value is not None:
        yield as_text(name, "form: a name"), as_text(value, "form: a value")
