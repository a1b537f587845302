"""Read a Debezium record as a `Change`, and give a pipeline its key and lane."""

from collections.abc import Sequence
from typing import Any

from semel.core.event import Headers
from semel.core.expressions import Expression
from semel.core.options import checked
from semel.formats.codec import Codec
from semel.formats.debezium.change import Change


class Debezium:
    """Its arguments are the options of the `envelope` table."""

    key: Sequence[Expression]
    order_by: Sequence[Expression]

    @checked
    def __init__(self, *, primary_key: str | list[str] | None = None) -> None:
        raise NotImplementedError

    def open(self, value: Any, codec: Codec | None, key: Any, key_codec: Codec | None, headers: Headers) -> Change:
        """From what the formats gave for a record's value and key. Raises `Invalid`."""
        raise NotImplementedError
