"""The values that formats give beside JSON's, and the text that stands for each."""

from base64 import b64encode
from datetime import date, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from semel.core.numbers import decimal_text

#: A `datetime` is a `date`.
SCALARS = (Decimal, date, time, UUID, bytes)


def scalar_text(value: Any) -> str:
    """A `Decimal` with its digits, a time in ISO 8601, bytes in base64, and a UUID in lower case."""
    if isinstance(value, Decimal):
        return decimal_text(value)
    if isinstance(value, date | time):
        text = value.isoformat()
        return f"{text[:-6]}Z" if text.endswith("+00:00") else text
    return b64encode(value).decode() if isinstance(value, bytes) else str(value)
