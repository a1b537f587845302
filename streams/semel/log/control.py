"""Read commands off the control topic's records."""

import logging
from collections.abc import Iterator, Sequence

import msgspec

from semel.core.commands import APPLIES_TO, Command
from semel.core.errors import Invalid
from semel.log import Record

logger = logging.getLogger("semel")


class _Address(msgspec.Struct):
    action: str
    pipeline: str | None = None
    partition: int | None = None


def is_for_another(record: Record, pipeline: str, partition: int) -> bool:
    """Whether it is a decision for another partition. Each reads all of them, so this does not decode the events."""
    try:
        address = msgspec.json.decode(record.value or b"", type=_Address)
    except (ValueError, RecursionError):
        return False  # `commands` says what is wrong with it
    return address.action in APPLIES_TO and (address.pipeline, address.partition) != (pipeline, partition)


def commands(records: Sequence[Record]) -> Iterator[tuple[int, Command]]:
    for record in records:
        try:
            yield record.offset, Command.decode(record.value)
        except Invalid as error:
            logger.warning("Offset %d of the control topic is passed over: %s", record.offset, error)
