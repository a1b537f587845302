"""Read events from a file: JSON Lines, JSON, CSV or lines of text."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal, get_args

import orjson

from semel.core.options import unknown
from semel.core.settings import MIB, Settings
from semel.core.text import BadLine, Block
from semel.operations.fields import FieldCheck
from semel.operations.ids import IdCheck
from semel.operations.json_files import TOO_LONG, read_json
from semel.operations.spreadsheets import Cells, read_table
from semel.operations.text_files import lines_of, name_of, reading
from semel.pipeline.pipeline import Pipeline

Format = Literal["jsonl", "json", "csv", "tsv", "text"]
FORMATS: tuple[str, ...] = get_args(Format)
#: Is shown each CSV row's line and cells, and may raise `BadLine`.
CheckRow = Callable[[int, Cells], None]

_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json", ".csv": "csv", ".tsv": "tsv"}


def read_checked(path: Path, settings: Settings, pipeline: Pipeline, **options: Any) -> Iterator[bytes]:
    """As `read_events`, and refuse a file that this pipeline would misread."""
    ids, fields = IdCheck(settings, pipeline), FieldCheck(settings, pipeline, name_of(path))

    def check_row(line: int, cells: Cells) -> None:
        fields.tabular = True
        ids(line, cells)

    return fields.watch(read_events(path, max_event_size=settings.max_event_size, check_row=check_row, **options))


def read_events(
    path: Path,
    *,
    max_event_size: int = MIB,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    on_progress: Callable[[int], object] | None = None,
    check_row: CheckRow | None = None,
) -> Iterator[bytes]:
    """Each event's bytes.

    A broken file raises `SemelError` where the fault is reached, so read it through once before sending.
    """
    format = format or _SUFFIXES.get(path.suffix.lower()) or ("csv" if delimiter else None)
    if format is not None and format not in FORMATS:
        raise unknown("format", format, FORMATS)
    longest = 4 * max(max_event_size, MIB)  # indentation and quotes make an event longer in a file than it is
    with reading(path, longest, encoding, on_progress) as text:
        if format is None:
            format, text = _guessed(text)
        if format in ("json", "jsonl"):
            yield from read_json(text, longest, spread=format == "json")
            return
        lines = lines_of(text, longest, TOO_LONG)
        if format == "text":
            yield from (line.rstrip("\r\n").encode() for line in lines if line.strip())
            return
        for line, cells in read_table(lines, longest, delimiter, "\t" if format == "tsv" else None):
            if check_row:
                check_row(line, cells)
            yield orjson.dumps(cells)


def _guessed(text: Iterator[Block]) -> tuple[str, Iterator[Block]]:
    head = list(islice(text, 1))
    start = "".join(block.text for block in head).lstrip()
    if not start or start[0] in "{[":
        return "json", chain(head, text)
    if re.search("[,;\t|]", "".join(start.splitlines()[:100])):
        return "csv", chain(head, text)
    raise BadLine(1, "it could be text or one column of CSV. Pass --format text or --format csv.")
