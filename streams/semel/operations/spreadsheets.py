"""Turn CSV into events, as people and spreadsheets save it."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import orjson

from semel.core.errors import ConfigError

_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_HEAD = 200  # the lines that decide the delimiter and the header
_LONGEST_CELL = 2**24  # it bounds what one unclosed quote can swallow
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t ]*[\r\n]*', re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?\d[\d.,:/ -]*")

#: Is shown each row's line and cells, and may raise `BadLine`.
CheckRow = Callable[[int, Mapping[str, str | None]], None]


class BadLine(Exception):
    """What is wrong at a line of a file, with the fix."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class _Row(NamedTuple):
    line: int
    cells: list[str]
    after_gap: bool  # an empty row is above it

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


def read_rows(
    lines: Iterator[str], delimiter: str | None, usual: str | None, check: CheckRow | None
) -> Iterator[bytes]:
    """A JSON object for each row below the header. `usual` is the delimiter that wins a tie."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    delimiter = "\t" if delimiter in ("tab", r"\t") else delimiter
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        raise ConfigError('delimiter: it should be one character, such as ";", or "tab".')
    head = list(islice(lines, _HEAD))
    if head and (declared := _SEP_LINE.fullmatch(head[0])):
        delimiter, head[0] = delimiter or declared[1], "\n"
    stated = delimiter is not None
    delimiter = delimiter or _delimiter(head, usual)
    if not (sample := _sample(head, delimiter)):
        sample = list(islice(_rows(chain(head, lines), delimiter), 1))  # to raise what is wrong, if anything
        if sample:
            raise BadLine(sample[0].line, f"no header ends in the first {_HEAD} lines. Move it to the top.")
        return
    header = _header(sample, stated)
    # In a file typed as `a, b, c`, the space belongs to the delimiter.
    spaced = header.filled > 1 and all(cell.startswith(" ") for cell in header.cells[1:] if cell)
    rows = (row for row in _rows(chain(head, lines), delimiter, spaced=spaced) if row.line >= header.line)
    yield from _objects(next(rows), rows, check)


def _rows(lines: Iterable[str], delimiter: str, *, spaced: bool = False, strict: bool = True) -> Iterator[_Row]:
    """The rows that are not empty."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=strict)
    line, after_gap = 1, False
    try:
        for cells in reader:
            if not (empty := not "".join(cells).strip()):
                yield _Row(line, cells, after_gap)
            line, after_gap = reader.line_num + 1, empty
    except csv.Error:
        raise BadLine(
            line,
            'a quoted cell does not end where it should. Close its quote, and write a quote in it as "".',
        ) from None


def _sample(head: list[str], delimiter: str, *, strict: bool = False) -> list[_Row]:
    rows = []
    with suppress(BadLine):
        for row in _rows(head, delimiter, strict=strict):
            rows.append(row)
    return rows


def _delimiter(head: list[str], usual: str | None) -> str:
    """The one that gives the most rows one width, of two cells or more."""
    fits = {}
    for delimiter in _DELIMITERS:
        widths = [len(row.cells) for row in _sample(head, delimiter, strict=True)]
        counts = Counter(width for width in widths if width > 1)
        if counts:
            fits[delimiter] = max(counts.values())
    best = [delimiter for delimiter, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 and usual not in best:
        names = " or ".join(_DELIMITERS[delimiter] for delimiter in best)
        raise BadLine(1, f"its cells could be separated by {names}. Pass --delimiter.")
    return best[0] if len(best) == 1 else usual or ","


def _header(rows: list[_Row], stated: bool) -> _Row:
    """The first row that is no title. A title has one cell; notes of two may follow it, above a gap."""
    wide = [row for row in rows if row.filled > 1]
    header = wide[0] if wide else rows[0]
    widest = max(rows, key=lambda row: row.filled)
    if rows[0].filled == 1 and header.filled < widest.filled and widest.after_gap and widest != rows[-1]:
        above = rows[: rows.index(widest)]
        if all(row.filled <= 2 for row in above) and not any(map(_is_number, widest.cells)):
            header = widest
    titles = rows[: rows.index(header)]
    if titles and not stated and (len(titles[0].cells) == 1 or header.filled == 2):
        one_word = len(titles[0].cells[0].split()) == 1
        if (one_word and not header.after_gap) or len(titles) > len(wide):
            raise BadLine(
                header.line,
                f"this could be the header below a title, or a value of the column on line {titles[0].line}. "
                "Remove the title, or put such values in quotes.",
            )
    if not wide and len(rows) > 2 and " " in "".join(header.cells).strip():
        gaps = [row for row in rows[1:] if row.after_gap]
        if len(gaps) == 1 and gaps[0] in rows[1:4] and not _is_number("".join(gaps[0].cells)):
            raise BadLine(gaps[0].line, "this could be the header or a value. Remove the title or the gap above.")
    if any(map(_is_number, header.cells if titles else header.cells[:1])):
        raise BadLine(header.line, "this looks like data, not a header. Start with a row of column names.")
    return header


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip()))


def _objects(header: _Row, rows: Iterator[_Row], check: CheckRow | None) -> Iterator[bytes]:
    names = [cell.strip() for cell in header.cells]
    while not names[-1]:
        names.pop()
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise BadLine(header.line, f'{count} columns are named "{name}". Give each its own name.')
    unnamed = [column for column, name in enumerate(names) if not name]
    line, cells, _ = header
    for line, cells, _ in rows:
        if len(cells) < len(names):
            raise BadLine(
                line,
                f"the row has {len(cells)} of the header's {len(names)} cells. "
                "Add the missing ones, even if empty, or remove the row.",
            )
        if len(names) > 1 and cells == header.cells:  # files that were joined each bring their own header
            continue
        for column in chain(unnamed, range(len(names), len(cells))):
            if cells[column].strip():
                raise BadLine(
                    line,
                    f"cell {column + 1} has a value, but no name in the header on line {header.line}. "
                    "Name the column, or quote a cell that holds the delimiter.",
                )
        event = {name: cell or None for name, cell in zip(names, cells, strict=False) if name}
        if check:
            check(line, event)
        yield orjson.dumps(event)
    if line != header.line and _is_total(cells[: len(names)]):
        raise BadLine(line, "the last row looks like a total. Remove it, or move it up if it is an event.")


def _is_total(cells: list[str]) -> bool:
    label, *sums = [cell.strip() for cell in cells if cell.strip()]
    return bool(_TOTAL.fullmatch(label) and sums) and all(map(_is_number, sums))
