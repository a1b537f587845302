"""`split`: turn a record into one record for each item of a list in it."""

from collections.abc import Sequence

from semel.core.errors import Invalid
from semel.core.event import ITEM
from semel.core.expressions import Expression
from semel.core.settings import MIB
from semel.core.values import kind_of, plain
from semel.engine.decode.batch import OVERHEAD
from semel.engine.event import Delivery
from semel.formats.items import TYPES, written
from semel.log import Record, metadata_size

MAX_ITEMS = 10_000
_MOST_BYTES = 32 * MIB


def items(event: Delivery, split: Expression) -> Sequence[Record]:
    found, record = split.evaluate(event), event.record
    if not isinstance(found, list | tuple) and not isinstance(found := plain(found), list):
        raise Invalid(f'split: "{split.text}" is {kind_of(found)}, and a list was expected.')
    if len(found) > MAX_ITEMS:
        raise Invalid(f'split: "{split.text}" has {len(found)} items, past the limit of {MAX_ITEMS}.')
    if metadata_size(record) * len(found) > _MOST_BYTES:
        raise Invalid("split: each item gets the record's headers, and together they are past the limit of 32 MiB.")
    format = event.origin.pipeline.format.value
    inherited = [header for header in record.headers if header[0] != TYPES]
    return [
        Record(record.offset, record.timestamp, record.key, data, [*inherited, *own, (ITEM, b"%d" % number)])
        for number, (data, own) in enumerate(written(item, format) for item in found)
    ]


def fitting(records: Sequence[Record], room: int, *, is_text: bool) -> int:
    """How many of the records can be split at once, and at least one. In text, commas bound the number of items."""
    for count, record in enumerate(records):
        data = record.value or b""
        room -= len(data) + min((data.count(b",") if is_text else len(data)) + 1, MAX_ITEMS) * (
            OVERHEAD + metadata_size(record)
        )
        if room < 0:
            return max(count, 1)
    return len(records)


def item_number(record: Record) -> int:
    name, value = record.headers[-1] if record.headers else ("", None)
    return int(value) if name == ITEM and value and value.isdigit() and len(value) < 6 else 0
