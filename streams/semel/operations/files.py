"""Read events from a file: JSON Lines, JSON, CSV or lines of text."""

import codecs
import functools
import io
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Literal, get_args

from semel.core.errors import ConfigError, Invalid, SemelError
from semel.core.json import loads
from semel.core.options import unknown
from semel.operations.spreadsheets import BadLine, CheckRow, read_rows

Format = Literal["jsonl", "json", "csv", "tsv", "text"]
FORMATS: tuple[str, ...] = get_args(Format)

_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json", ".csv": "csv", ".tsv": "tsv"}
_PACKED = {
    b"PK\x03\x04": "a workbook or ZIP archive. Save the sheet as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "a workbook. Save the sheet as CSV",
    b"\x1f\x8b": "compressed. Unpack it, or pipe it in through gunzip -c",
}
_UNREADABLE = re.compile("[\0\udc80-\udcff]")
_SPACE = re.compile(r"\s*")
_TEXT_OR_SPACE = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|\s+')
# It only finds where a value ends. The event is the file's own text, so that every digit is kept.
_SCANNER = json.JSONDecoder(parse_int=len, parse_float=len)


def read_events(
    path: Path,
    *,
    format: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    on_progress: Callable[[int], object] | None = None,
    check_row: CheckRow | None = None,
) -> Iterator[bytes]:
    """Each event's bytes. `-` is standard input, which can be read again just like a file.

    A broken file raises `SemelError` where the fault is reached, so read it through once before sending.
    `on_progress` is told how many bytes have been read, of `size_of(path)`.
    """
    format = format or _SUFFIXES.get(path.suffix.lower()) or ("csv" if delimiter else None)
    if format is not None and format not in FORMATS:
        raise unknown("format", format, FORMATS)
    try:
        with _open(path) as file:
            lines = _lines(file, _encoding(file, encoding), on_progress)
            yield from _events(lines, format, delimiter, check_row)
    except BadLine as error:
        raise SemelError(f"{_name(path)}, line {error.line}: {error}") from None
    except OSError as error:
        raise _unreadable(path, error) from None


def size_of(path: Path) -> int:
    """The bytes that `read_events` will read."""
    try:
        with _open(path) as file:
            return file.seek(0, io.SEEK_END)
    except OSError as error:
        raise _unreadable(path, error) from None


def _name(path: Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


def _unreadable(path: Path, error: OSError) -> SemelError:
    return SemelError(f"{_name(path)}: {error.strerror or error}. Name a file that can be read, or - for a pipe.")


def _open(path: Path) -> IO[bytes]:
    if str(path) == "-":
        source: Path | IO[bytes] = sys.stdin.buffer
    elif path.is_fifo():
        source = path
    else:
        return path.open("rb")
    file = open(_copy_of(source).fileno(), "rb", closefd=False)  # noqa: SIM115
    file.seek(0)
    return file


@functools.lru_cache(maxsize=1)
def _copy_of(source: Path | IO[bytes]) -> IO[bytes]:
    """A pipe can be read only once, so the last one's content is kept in a nameless file."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    if isinstance(source, Path):
        with source.open("rb") as pipe:
            shutil.copyfileobj(pipe, copy)
    else:
        shutil.copyfileobj(source, copy)
    copy.flush()
    return copy


def _encoding(file: IO[bytes], stated: str | None) -> str:
    start = file.read(4)
    file.seek(0)
    for magic, what in _PACKED.items():
        if start.startswith(magic):
            raise BadLine(1, f"the file is {what}.")
    # A byte order mark is proof, so it comes before what was stated.
    if stated is None or start.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return json.detect_encoding(start)
    try:
        "".encode(stated)
    except LookupError:
        raise ConfigError(f'there is no encoding "{stated}". Use one such as utf-8 or cp1252.') from None
    return stated


def _lines(file: IO[bytes], encoding: str, on_progress: Callable[[int], object] | None) -> Iterator[str]:
    wrong = f"it is not {encoding} text. Save it as UTF-8, or pass --encoding (cp1252 for Western Windows)."
    number = reported = 0
    # Bad bytes are let through and found afterwards, because the decoder reads ahead and knows no lines.
    with io.TextIOWrapper(file, encoding, errors="surrogateescape", newline="") as text:
        try:
            for number, line in enumerate(text, 1):
                if ("\0" in line or not line.isascii()) and _UNREADABLE.search(line):
                    zero = "it holds a NUL character. Remove that, or pass --encoding if the file is UTF-16."
                    raise BadLine(number, zero if "\0" in line else wrong)
                if on_progress and (position := file.tell()) > reported:
                    on_progress(reported := position)
                yield line.removeprefix("\ufeff")  # files that were joined each bring their own mark
        except UnicodeError:
            raise BadLine(number + 1, f"from here on, {wrong}") from None


def _events(lines: Iterator[str], format: str | None, delimiter: str | None, check: CheckRow | None) -> Iterator[bytes]:
    if format is None:
        head = list(islice(lines, 100))
        lines = chain(head, lines)
        start = "".join(head).lstrip()
        if not start or start[0] in "{[":
            format = "json"
        elif re.search("[,;\t|]", start):
            format = "csv"
        else:
            raise BadLine(1, "it could be text or one column of CSV. Pass --format text or --format csv.")
    if format == "text":
        return (line.rstrip("\r\n").encode() for line in lines if line.strip())
    if format in ("csv", "tsv"):
        return read_rows(lines, delimiter, "\t" if format == "tsv" else None, check)
    return _json(lines, spread=format == "json")


def _json(lines: Iterator[str], *, spread: bool) -> Iterator[bytes]:
    """A value a line for as long as that works, which streams; from then on, the rest as one document."""
    by_line = False
    for number, line in enumerate(lines, 1):
        if not (text := line.strip()):
            continue
        if not (spread and text[0] == "[") and _is_json(event := text.encode()):
            by_line = True
            yield event
        elif by_line and text not in ("{", "["):
            yield from _document(line.rstrip(), number, spread=spread)
        else:
            rest = "".join(chain([line], lines)).replace("\r\n", "\n").replace("\r", "\n")
            yield from _document(rest.rstrip(), number, spread=spread or text == "[")


def _is_json(data: bytes) -> bool:
    try:
        loads(data)
    except Invalid:
        return False
    return True


def _document(text: str, first_line: int, *, spread: bool) -> Iterator[bytes]:
    """The values that follow each other in `text`. With `spread`, a list gives its items."""

    def line_of(position: int) -> int:
        return first_line + text.count("\n", 0, position)

    start = 0
    try:
        position = _skip_space(text, 0)
        while position < len(text):
            in_list = spread and text[position] == "["
            position = _skip_space(text, position + in_list)
            more = not (in_list and text.startswith("]", position))
            while more:
                start = position
                _, end = _SCANNER.raw_decode(text, start)
                if not in_list and text[start] not in "{[" and text[end : end + 1] not in ("", "\n"):
                    raise json.JSONDecodeError("Expecting an object", text, start)  # a date is not 3 numbers
                event = _TEXT_OR_SPACE.sub(r"\1", text[start:end]).encode()
                loads(event)
                yield event
                position = _skip_space(text, end)
                if more := in_list and text.startswith(",", position):
                    position = _skip_space(text, position + 1)
            if in_list and not text.startswith("]", position):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
            position = _skip_space(text, position + in_list)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        event_line, line = line_of(start), line_of(error.pos)
        where = f", in or after the event on line {event_line}" if event_line < line else ""
        fix = "Correct it, or pass --format if the file is CSV or text."
        raise BadLine(line, f"it is not JSON at column {error.colno}{where}: {cause}. {fix}") from None
    except RecursionError:
        raise BadLine(line_of(start), "the JSON is nested too deeply. Flatten it.") from None
    except Invalid as error:
        raise BadLine(line_of(start), str(error)) from None


def _skip_space(text: str, position: int) -> int:
    return space.end() if (space := _SPACE.match(text, position)) else position
