"""Read keys from a file: one on each line, or in the columns of a table, as a spreadsheet saves either."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from semel.core import keys
from semel.core.errors import ConfigError, Invalid
from semel.core.settings import MIB
from semel.core.text import BadLine
from semel.engine import Decoder, Delivery
from semel.log import Record
from semel.operations.fields import folded
from semel.operations.key_forms import columns_for, tidier
from semel.operations.reads import Field
from semel.operations.selection import Key, listed_key, parse_key
from semel.operations.spreadsheets import DELIMITERS, SEP_LINE, Cells, Row, head_of, rows_below, sample_of
from semel.operations.text_files import lines_of, reading
from semel.pipeline.pipeline import Pipeline

_LONGEST = 4 * MIB  # a line of `list --json`, or of a table, has more than the key
_TITLES = 10  # the rows that may be above a header
_PADDING = ",;\t "
_DELIMITER = re.compile(r"[,;\t]| \| ")  # a bar alone is not one, since ids such as auth0|123 have it
_QUOTED = re.compile(r'"((?:[^"]++|"")*+)"')
_AS_MEANT = "If each line is exactly a key, pass --verbatim."
_DAMAGE = {
    r"-?\d(?:[.,]\d+[Ee]\+?|[Ee]\+)\d+": "an id that was saved as a number, and has lost its digits",
    r"-?\d+[.,]0+|\d{1,3}(?:[,'\u2019 \xa0\u202f]\d{3})+(?:\.0+)?": "an id that was saved as a number",
    r"(?![12]?\d?\d(?:\.[12]\d\d){3}$)[1-9]\d{0,2}(?:\.\d{3})+": "an id that was saved as a number",  # no IP address
    r"#(?:N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|##+)|=\".*\"": "what a formula left",
    r"'\d+|'.*'|[\u2018\u201c\u201e].*[\u2019\u201c\u201d]": "a key in quotes that are not CSV's",
}
_DAMAGED = re.compile("|".join(f"({pattern})" for pattern in _DAMAGE), re.ASCII)


def read_keys(path: Path, pipeline: Pipeline, *, encoding: str | None = None, verbatim: bool = False) -> Iterator[Key]:
    """The keys as `pipeline` computes them. A doubtful file raises `SemelError` where the doubt is reached."""
    with reading(path, _LONGEST, encoding) as text:
        yield from _KeyList(pipeline, verbatim).keys(lines_of(text, _LONGEST, "Give one key on each line."))


class _KeyList:
    def __init__(self, pipeline: Pipeline, verbatim: bool) -> None:
        self._verbatim = verbatim
        self._origin = Decoder(pipeline, MIB).origin
        self._compute = keys.Key(pipeline.key, "key")
        self._tidied = tidier(pipeline.key)
        self._fields = columns_for(pipeline.key)
        self._padding: tuple[str, str] | None = None  # the empty cells round the first key
        self._line = 0

    def keys(self, lines: Iterator[str]) -> Iterator[Key]:
        head = head_of(lines)
        try:
            if not self._verbatim:
                if head and SEP_LINE.fullmatch(head[0]):
                    head[0] = "\n"
                if table := self._table(head):
                    header, delimiter, columns = table
                    for self._line, cells in rows_below(header, chain(head, lines), delimiter, _LONGEST, index=True):
                        yield self._of_row(cells, columns)
                    return
            for self._line, line in enumerate(chain(head, lines), 1):
                if (text := line.strip()) and (self._verbatim or text.strip(_PADDING + '"')):
                    yield self._of_line(text)
        except (ConfigError, Invalid) as error:
            raise BadLine(self._line, str(error)) from None

    def _table(self, head: list[str]) -> tuple[Row, str, dict[Field, str]] | None:
        """A list need not have a header, so a row counts as one only if it names what the key is made of."""
        found = []
        for delimiter in DELIMITERS:
            rows = sample_of(head, delimiter)[: _TITLES + 1]
            for index, row in enumerate(rows):
                if not head[row.line - 1].lstrip().startswith(("[", "{")) and (columns := self._columns(row)):
                    found.append((row, delimiter, columns, rows[:index]))
                    break
        if not found:
            return None
        header, delimiter, columns, above = max(found, key=lambda each: (-each[0].line, len(each[0].cells)))
        if any(row.filled >= header.filled for row in above):
            raise BadLine(
                header.line, f"this could be the header below a title, or a key. Remove the title. {_AS_MEANT}"
            )
        if delimiter == "|" and header.filled > 1:
            raise BadLine(header.line, f"this could be a header or a key. Separate cells by commas. {_AS_MEANT}")
        return header, delimiter, columns

    def _columns(self, row: Row) -> dict[Field, str]:
        """The column for each field of the key. The one for `()` has whole keys."""
        names = [name for cell in row.cells if (name := cell.strip())]
        columns = {}
        for field in self._fields:
            spellings = [".".join(field), field[-1]] if len(names) == 1 else [".".join(field)]
            wanted = set(map(folded, spellings))
            alike = [name for name in names if name in spellings] or [n for n in names if folded(n) in wanted]
            if len(set(alike)) == 1:
                columns[field] = alike[0]
        if columns and len(columns) == len(self._fields):
            return columns
        return next(({(): name} for name in names if name.casefold() == "key"), {})

    def _of_row(self, cells: Cells, columns: dict[Field, str]) -> Key:
        if () in columns:
            return self._tidied(parse_key(self._undamaged(cells[columns[()]] or "")))
        value: dict[str, Any] = {}
        for field, column in columns.items():
            holder = value
            for name in field[:-1]:
                holder = holder.setdefault(name, {})
            holder[field[-1]] = self._undamaged(cells[column] or "") or None
        return self._compute(Delivery(self._origin, Record(0, 0, None, b"", ()), value))

    def _of_line(self, text: str) -> Key:
        if key := listed_key(text):
            return key
        is_list = text[0] == "[" and text[-1] == "]" and parse_key(text) != (text,)
        return self._tidied(parse_key(text if self._verbatim or is_list else self._only_cell(text)))

    def _only_cell(self, text: str) -> str:
        cell = text.strip(_PADDING)
        before, _, after = text.partition(cell)
        if text in ("[", "{") or text.startswith('{"'):
            raise BadLine(self._line, f'this is JSON with no "key" list. Give one key on each line. {_AS_MEANT}')
        self._padding = self._padding or (before.strip(), after.strip())
        quoted = _QUOTED.match(cell)
        if cell[0] == '"' and not (quoted and cell[quoted.end() :].lstrip(" ")[:1] in _PADDING):
            raise BadLine(
                self._line, f'its quote does not end where it should. Write a quote in a key as "". {_AS_MEANT}'
            )
        several = quoted.end() < len(cell) if quoted else _DELIMITER.search(cell)
        if several or self._padding != (before.strip(), after.strip()):
            names = ", ".join(".".join(field) for field in self._fields) or "key"
            raise BadLine(
                self._line,
                "this could be one key or several cells. Put a key in double quotes, or start a table with a "
                f"header that names these columns: {names}. {_AS_MEANT}",
            )
        return self._undamaged(quoted[1].replace('""', '"') if quoted else cell)

    def _undamaged(self, cell: str) -> str:
        if found := _DAMAGED.fullmatch(cell := cell.strip()):
            what = list(_DAMAGE.values())[(found.lastindex or 1) - 1]
            raise BadLine(
                self._line,
                f"{cell[:100]} looks like {what}, so it would match no event. Export the column again as text (in "
                f"pandas, read it with dtype=str). If it is meant so, give one key on each line and pass --verbatim.",
            )
        return cell
