"""Text with `{expression}` holes."""

import re
from collections.abc import Callable
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from semel import ConfigError, Event, Reject
from semel.steps import Expression, dumps, has_format_function

_TOKEN = re.compile(r"""\{\{|\}\}|\{((?:'[^']*'|"[^"]*"|`[^`]*`|[^{}'"`])+)\}|[{}]|[^{}]+""")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TYPED, _WRITTEN_AS_IN_JSON = (date, time, Decimal), (date, time, bytes)


class Template:
    """`literals` has one item more than `holes`, and the two alternate. `{{` and `}}` are plain braces."""

    def __init__(self, text: str, option: str) -> None:
        self.option = option
        self.literals = [""]
        self.holes: list[Expression] = []
        for token in _TOKEN.finditer(text):
            if token[1]:
                self.holes.append(Expression(token[1].strip(), option))
                self.literals.append("")
            elif token[0] in ("{", "}"):
                # The text is left out, because it may be a secret.
                raise ConfigError(
                    f'{option}: the "{token[0]}" at character {token.start() + 1} is not part of a hole. '
                    f'Write a hole as "{{order.id}}", and a plain brace as "{token[0] * 2}".'
                )
            else:
                self.literals[-1] += token[0][0] if token[0] in ("{{", "}}") else token[0]

    def values(self, event: Event) -> list[str]:
        """What the event puts in each hole."""
        return [text_of(hole, event, f"{self.option}: {{{hole.text}}}") for hole in self.holes]

    def render(self, event: Event, escape: Callable[[str], str] = str) -> str:
        filled = zip(self.values(event), self.literals[1:], strict=True)
        return self.literals[0] + "".join(escape(value) + literal for value, literal in filled)


def text_of(expression: Expression, event: Event, what: str) -> str:
    value = expression.evaluate(event)
    if isinstance(value, _TYPED) and (expression.is_function or has_format_function(event)):
        return str(value)  # receivers have URLs and keys in this form
    return as_text(value, what)


def as_text(value: Any, what: str) -> str:
    """One value as text. As in a key, `7`, `7.0` and `"7"` are the same."""
    if isinstance(value, Enum):
        value = value.value
    if value is None:
        raise Reject(f"{what} is missing or null in this event.")
    if isinstance(value, dict | list | tuple):
        raise Reject(f"{what} is a list or an object in this event. It should be text or a number.")
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return format(Decimal(repr(value)), "f").removesuffix(".0")
    if isinstance(value, _WRITTEN_AS_IN_JSON) or (isinstance(value, Decimal) and value.is_finite()):
        return dumps(value)[1:-1].decode()
    if _has_no_text(value):
        raise Reject(f"{what} is a value of type {type(value).__name__} in this event. It should be text or a number.")
    text = str(value)
    if _SURROGATE.search(text):
        raise Reject(f"{what} holds half of a Unicode character, which cannot be sent.")
    return text


def _has_no_text(value: Any) -> bool:
    """Whether `str` would describe or mask the value, and not give it."""
    if isinstance(value, str | int):
        return False
    hidden = isinstance(value, bytearray | BaseModel | Secret | SecretStr | SecretBytes)
    return hidden or value.__class__.__str__ is object.__str__
