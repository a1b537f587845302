"""Find the events in JSON text of any size and layout, holding little more than one of them in memory."""

import io
import json
import re
from collections.abc import Iterator
from itertools import chain

import msgspec

from semel.core.errors import Invalid
from semel.core.json import loads
from semel.core.text import BadLine, Block, plain_line_ends
from semel.operations.text_files import too_long

#: An event, after the line that it starts on.
Numbered = tuple[int, bytes]

TOO_LONG = "Remove the event, or raise max_event_size."

_SPACE = re.compile(r"\s*")
# It only finds where a value ends. The event is the file's own text, so that every digit is kept.
_SCANNER = json.JSONDecoder(parse_int=len, parse_float=len, object_pairs_hook=len)
_TOKEN = 16  # an error in a word or escape that was cut short is reported up to this far before the cut


def read_json(text: Iterator[Block], longest: int, *, spread: bool) -> Iterator[Numbered]:
    """A value a line for as long as that works, which is quickest; from then on, the rest as one document.

    With `spread`, a list gives its items.
    """
    by_line = False
    for block in text:
        lines = io.StringIO(block.text, newline="")
        for number, line in enumerate(lines, block.line):
            whole = len(line) <= longest
            if not (value := line.strip()) and whole:
                continue
            if whole and not (spread and value[0] == "[") and _is_json(event := value.encode()):
                by_line = True
                yield number, event
            elif whole and by_line and value not in ("{", "["):
                yield from _Document(iter([line]), number, longest).events(spread=spread)
            else:
                rest = chain([line + lines.read()], (each.text for each in text))
                yield from _Document(rest, number, longest).events(spread=spread or value == "[")


def _is_json(data: bytes) -> bool:
    try:
        loads(data)
    except Invalid:
        return False
    return True


def _compact(event: bytes) -> bytes:
    """On one line, with texts and numbers as they were written."""
    try:
        return msgspec.json.format(event, indent=-1)
    except msgspec.DecodeError:  # half a surrogate pair, which `loads` allows in a value that a repeated name hides
        return event.replace(b"\n", b"")


class _Document:
    """A window on the text, which always reaches further ahead than an event may be long."""

    def __init__(self, pieces: Iterator[str], line: int, longest: int) -> None:
        self._pieces = pieces
        self._longest = longest
        self._text, self._ended = "", False
        self._line, self._column = line, 0  # where the window begins
        self._start = self._position = 0  # of the latest event, and of what is next
        self._counted = 0, line  # a position whose line is known

    def events(self, *, spread: bool) -> Iterator[Numbered]:
        try:
            while first := self._next():
                if spread and first == "[":
                    yield from self._items()
                else:
                    yield self._value(alone=first not in "{[")
        except json.JSONDecodeError as error:
            raise self._not_json(error) from None
        except RecursionError:
            raise BadLine(self._line_of(self._start), "the JSON is nested too deeply. Flatten it.") from None
        except Invalid as error:
            raise BadLine(self._line_of(self._start), str(error)) from None

    def _items(self) -> Iterator[Numbered]:
        if self._next(1) != "]":
            yield self._value()
            while self._next() == ",":
                self._next(1)
                yield self._value()
            if self._next() != "]":
                raise json.JSONDecodeError("Expecting ',' or ']'", self._text, self._position)
        self._position += 1

    def _value(self, *, alone: bool = False) -> Numbered:
        text, start = self._text, self._position
        self._start = start
        try:
            _, end = _SCANNER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            end = len(text) if error.msg.startswith("Unterminated") else error.pos
            if end - start <= self._longest:
                raise
        if end - start > self._longest:
            raise too_long(self._line_of(start), self._longest, TOO_LONG)
        if alone and text[end : end + 1] not in ("", "\n"):
            raise json.JSONDecodeError("Expecting an object", text, start)  # a date is not 3 numbers
        event = text[start:end].encode()
        loads(event)
        self._position = end
        self._counted = start, self._line_of(start)
        return self._counted[1], _compact(event)

    def _next(self, skip: int = 0) -> str:
        """Go to the next character that is no space, and return it. At the end there is none."""
        self._position += skip
        while True:
            if space := _SPACE.match(self._text, self._position):
                self._position = space.end()
            if self._ended or len(self._text) - self._position > self._longest + _TOKEN:
                return self._text[self._position : self._position + 1]
            self._advance()

    def _advance(self) -> None:
        self._line, self._column = self._line_of(self._position), self._column_of(self._position)
        parts, size = [self._text[self._position :]], 0
        while size <= self._longest and not self._ended:
            piece = next(self._pieces, None)
            self._ended = piece is None
            parts.append(plain_line_ends(piece or ""))
            size += len(parts[-1])
        self._text = "".join(parts).rstrip() if self._ended else "".join(parts)
        self._start = self._position = 0
        self._counted = 0, self._line

    def _line_of(self, position: int) -> int:
        start, line = self._counted
        return line + self._text.count("\n", start, position)

    def _column_of(self, position: int) -> int:
        end = self._text.rfind("\n", 0, position)
        return self._column + position if end < 0 else position - end - 1

    def _not_json(self, error: json.JSONDecodeError) -> BadLine:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        event_line, line = self._line_of(self._start), self._line_of(error.pos)
        where = f", in or after the event on line {event_line}" if event_line < line else ""
        fix = "Correct it, or pass --format if the file is CSV or text."
        return BadLine(line, f"it is not JSON at column {self._column_of(error.pos) + 1}{where}: {cause}. {fix}")
