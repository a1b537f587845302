"""Read whole records from a file: written by hand, or as kcat and Kafka's console consumer print them."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from semel.core.errors import ConfigError, Invalid
from semel.core.event import Headers
from semel.core.json import dumps, loads
from semel.core.text import BadLine

_PLACE = r"(?:(?:CreateTime|LogAppendTime|Partition|Offset|Delivery|Epoch):[^{0}]+|NO_TIMESTAMP|NO_HEADERS){1}"
_TRAILER = re.compile(r"Processed a total of \d+ messages")
_SCANNER = json.JSONDecoder(parse_int=len, parse_float=len, object_pairs_hook=len)
_KCATS = {"topic", "partition", "offset", "key", "payload"}
AS_RECORDS = 'If "key" and "value" are those of a Kafka record, pass --format records.'


class Entry(msgspec.Struct, gc=False):
    """An event as a file has it."""

    line: int
    #: The file's format. In "records", the value and the key are JSON even where they are text.
    format: str
    value: bytes | None
    key: bytes | None = None
    headers: Headers = ()


def of_record(line: int, data: bytes) -> Entry:
    record = loads(data)
    if not isinstance(record, dict) or "value" not in record or record.keys() - {"key", "value", "headers"}:
        raise BadLine(
            line, 'a record has "value", which is null for a tombstone, and besides that only "key" and "headers".'
        )
    headers = record.get("headers") or {}
    if not isinstance(headers, dict):
        raise BadLine(line, 'write "headers" as an object, such as {"source": "shop"}.')
    value, key = (None if (part := record.get(name)) is None else dumps(part) for name in ("value", "key"))
    return Entry(line, "records", value, key, _headers(line, headers.items()))


def is_record(data: bytes | None) -> bool:
    """Whether an event looks like a line for `--format records`."""
    with suppress(Invalid):
        return isinstance(found := loads(data or b""), dict) and found.keys() - {"headers"} == {"key", "value"}
    return False


def of_kcat(line: int, data: bytes) -> Entry:
    record = loads(data)
    if not isinstance(record, dict) or "payload" not in record:
        raise BadLine(line, 'it has no "payload", so it is not what `kcat -J` prints. Choose another --format.')
    for part in ("key", "payload"):
        if f"{part}_error" in record:  # beside a null, which is no tombstone
            raise BadLine(line, f"kcat could not read this record's {part}. Remove the line, or dump it again.")
    flat = record.get("headers") or []
    if not isinstance(flat, list) or len(flat) % 2:
        raise BadLine(line, '"headers" should be a list of names and values by turns, as `kcat -J` prints it.')
    value = _printed(record["payload"], decoded="value_schema_id" in record)
    key = _printed(record.get("key"), decoded="key_schema_id" in record)
    return Entry(line, "kcat", value, key, _headers(line, zip(flat[::2], flat[1::2], strict=True)))


def is_kcats(data: bytes) -> bool:
    return isinstance(record := loads(data), dict) and record.keys() >= _KCATS


def of_console(lines: Iterable[str], separator: str | None) -> Iterator[Entry]:
    """Each line is a key, the separator and a value, or a JSON value alone. A null is printed as `null`."""
    separator = "\t" if separator in (None, "tab", r"\t") else separator
    if not separator:
        raise ConfigError("delimiter: it is empty. Give the consumer's key.separator.")
    place = re.compile(f"(?:{_PLACE.format(re.escape(separator), re.escape(separator))})*")
    for line, whole in enumerate(lines, 1):
        text = whole.rstrip("\r\n")
        if not text.strip() or _TRAILER.fullmatch(text):
            continue
        text = text[found.end() if (found := place.match(text)) else 0 :]
        end = _end_of_json(text)
        if end and not text[end:].strip(" "):
            key, value = "null", text
        elif end and text.startswith(separator, end):  # a JSON key may hold the separator
            key, value = text[:end], text[end + len(separator) :]
        elif separator in text:
            key, _, value = text.partition(separator)
        else:
            name = "tab" if separator == "\t" else f'"{separator}"'
            raise BadLine(line, f"it is not JSON, and has no {name} after a key. Pass key.separator as --delimiter.")
        yield Entry(line, "console", _unless_null(value), _unless_null(key))


def _end_of_json(text: str) -> int:
    with suppress(ValueError, RecursionError):
        return _SCANNER.raw_decode(text)[1]
    return 0


def _printed(part: Any, *, decoded: bool) -> bytes | None:
    """Text is the record's own, unless kcat has decoded it from Avro. jq may have parsed it since."""
    if part is None and not decoded:
        return None
    return part.encode() if isinstance(part, str) and not decoded else dumps(part)


def _headers(line: int, pairs: Iterable[tuple[Any, Any]]) -> Headers:
    pairs = list(pairs)
    if not all(isinstance(name, str) and isinstance(value, str | None) for name, value in pairs):
        raise BadLine(line, "a header's name and value should be text. Put them in quotes.")
    return [(name, None if value is None else value.encode()) for name, value in pairs]


def _unless_null(text: str) -> bytes | None:
    return None if text == "null" else text.encode()
