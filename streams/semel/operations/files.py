"""Read events from a file: JSON Lines, JSON, CSV, lines of text, or whole records."""

import logging
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice, starmap
from pathlib import Path
from typing import Literal, get_args

import orjson

from semel.core.options import unknown
from semel.core.settings import MIB
from semel.core.text import BadLine, Block
from semel.operations.dumps import Entry, is_kcats, of_console, of_kcat, of_record
from semel.operations.json_files import TOO_LONG, read_json
from semel.operations.spreadsheets import Cells, read_table
from semel.operations.text_files import lines_of, name_of, reading

logger = logging.getLogger("semel")

Format = Literal["jsonl", "json", "csv", "tsv", "text", "records", "kcat", "console"]
FORMATS: tuple[str, ...] = get_args(Format)
TABLES = ("csv", "tsv")
#: The formats that have Kafka keys and tombstones. None is ever guessed.
DUMPS = ("records", "kcat", "console")
#: Is shown each CSV row's line and cells, and may raise `BadLine`.
CheckRow = Callable[[int, Cells], None]

_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json", ".csv": "csv", ".tsv": "tsv"}


def read_entries(
    path: Path,
    *,
    max_event_size: int = MIB,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    on_progress: Callable[[int], object] | None = None,
    check_row: CheckRow | None = None,
) -> Iterator[Entry]:
    """A broken file raises `SemelError` where the fault is reached, so read it through once before sending."""
    stated = format is not None
    format = format or _SUFFIXES.get(path.suffix.lower()) or ("csv" if delimiter else None)
    if format is not None and format not in FORMATS:
        raise unknown("format", format, FORMATS)
    longest = 4 * max(max_event_size, MIB)  # indentation and quotes make an event longer in a file than it is
    with reading(path, longest, encoding, on_progress) as text:
        if format is None:
            format, text = _guessed(text)
        if format in ("json", "jsonl"):
            for line, data in read_json(text, longest, spread=format == "json"):
                if not stated and is_kcats(data):
                    logger.warning(
                        "%s looks like the output of `kcat -J`. If it is, pass --format kcat.", name_of(path)
                    )
                stated = True
                yield Entry(line, format, data)
            return
        if format in ("records", "kcat"):
            yield from starmap(of_kcat if format == "kcat" else of_record, read_json(text, longest, spread=True))
            return
        lines = lines_of(text, longest, TOO_LONG)
        if format == "console":
            yield from of_console(lines, delimiter)
            return
        if format == "text":
            numbered = enumerate(lines, 1)
            yield from (
                Entry(number, format, line.rstrip("\r\n").encode()) for number, line in numbered if line.strip()
            )
            return
        for line, cells in read_table(lines, longest, delimiter, "\t" if format == "tsv" else None):
            if check_row:
                check_row(line, cells)
            yield Entry(line, format, orjson.dumps(cells))


def _guessed(text: Iterator[Block]) -> tuple[str, Iterator[Block]]:
    head = list(islice(text, 1))
    start = "".join(block.text for block in head).lstrip()
    if not start or start[0] in "{[":
        return "json", chain(head, text)
    if re.search("[,;\t|]", "".join(start.splitlines()[:100])):
        return "csv", chain(head, text)
    raise BadLine(1, "it could be text or one column of CSV. Pass --format text or --format csv.")
