"""A dead letter is its source record with a few more headers at the end. This adds them, and takes them off again."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from semel.core.errors import Invalid
from semel.core.event import ITEM, Headers
from semel.engine.decode.decoder import MAX_METADATA
from semel.engine.decode.splitting import item_number
from semel.formats.readable import key_json, value_json
from semel.layout import Layout
from semel.log import Outgoing, Record

_TIMESTAMP, _KEY, _VALUE = "semel.timestamp", "semel.key", "semel.value"
_AUDIT, _OMITTED = "semel.audit", "semel.omitted"


class Opened(NamedTuple):
    """What a dead letter's headers say."""

    audit: bytes
    headers: Headers  # the source record's own
    timestamp: int | None  # the source record's. Earlier releases did not write it
    item: int | None
    omitted: bool  # it has none of the source record's content


def dead_letter(layout: Layout, record: Record, line: bytes) -> Outgoing:
    """`line` is its audit record."""
    sent, audit = (_TIMESTAMP, b"%d" % record.timestamp), (_AUDIT, line)
    size = len(record.key or b"") + len(record.value or b"")
    size += sum(16 + len(name.encode()) + len(value or b"") for name, value in (*record.headers, sent, audit))
    if (room := layout.largest_dead_letter - 1024 - size) > 0:
        # A pipeline that reads the dead letters refuses headers past its own limit.
        room = min(room, MAX_METADATA - size + len(record.value or b""))
        return record.key, record.value, [*record.headers, sent, *_readable(layout, record, room), audit]
    item = [(ITEM, b"%d" % item_number(record))] if _is_item(record) else []
    return None, b"", [*item, sent, audit, (_OMITTED, b"%d bytes, too large for this topic" % size)]


def open_letter(letter: Record) -> Opened | None:
    """None for a record that is no dead letter. A source record may have been one itself, and keeps those headers."""
    headers = list(letter.headers)

    def take(name: str) -> bytes | None:
        return headers.pop()[1] or b"" if headers and headers[-1][0] == name else None

    omitted, audit = take(_OMITTED) is not None, take(_AUDIT)
    if not audit:
        return None
    take(_VALUE)
    take(_KEY)
    sent = take(_TIMESTAMP) or b""
    timestamp = int(sent) if sent.removeprefix(b"-").isdigit() and len(sent) < 20 else None
    return Opened(audit, headers, timestamp, item_of(Record(0, 0, None, None, headers)), omitted)


def item_of(record: Record) -> int | None:
    """Its place in its list, if it is an item from `split`."""
    return item_number(record) if _is_item(record) else None


def _is_item(record: Record) -> bool:
    return bool(record.headers) and record.headers[-1][0] == ITEM


def _readable(layout: Layout, record: Record, room: int) -> Iterator[tuple[str, bytes]]:
    """Headers with the JSON of a binary key and value, where that can be had at once and there is room."""
    formats = layout.pipeline.format if _is_item(record) else layout.pipeline.source_format
    wanted = [(_KEY, key_json)]
    if not formats.value.readable and len(record.value or b"") <= layout.settings.max_event_size:
        wanted.append((_VALUE, value_json))
    for name, as_json in wanted:
        with suppress(Invalid):
            if (text := as_json(formats, record)) and (size := 16 + len(name) + len(text)) < room:
                room -= size
                yield name, text
