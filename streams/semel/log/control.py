"""Read commands off the control topic's records."""

import logging
from collections.abc import Iterator, Sequence

from semel.core.commands import Command
from semel.core.errors import Invalid
from semel.log import Record

logger = logging.getLogger("semel")


def commands(records: Sequence[Record]) -> Iterator[tuple[int, Command]]:
    for record in records:
        try:
            yield record.offset, Command.decode(record.value)
        except Invalid as error:
            logger.warning("Offset %d of the control topic is passed over: %s", record.offset, error)
