"""Notice a field that a pipeline reads and that a file spells otherwise. It would be null in every event."""

import difflib
import logging
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from semel.core.audit import printable
from semel.core.errors import Invalid, SemelError
from semel.core.settings import Settings
from semel.engine import Decoder
from semel.formats.format import JSON
from semel.formats.registry.waiting import waited
from semel.log import Outgoing, Record
from semel.operations.dumps import AS_RECORDS, is_record
from semel.operations.reads import Field, expressions_of, fields_of, innermost
from semel.pipeline.pipeline import Pipeline

logger = logging.getLogger("semel")

_DECORATION = re.compile(r"(?<=\S)\s*(\([^()]*\)|\[[^\[\]]*\])$|[\W_]")
_MOST_NAMES = 2000  # that are compared with a missing field


def folded(name: str) -> str:
    """The same for `unit_price`, `unitPrice` and `Unit Price (EUR)`."""
    return _DECORATION.sub("", name.strip()).casefold() or name


class FieldCheck:
    """Only a field that no event has counts as missing, since any other may be optional."""

    def __init__(self, settings: Settings, pipeline: Pipeline, file: str) -> None:
        #: Whether the events are rows, which all have the same fields.
        self.tabular = False
        self._file = file
        self._decoder = Decoder(pipeline, settings.max_event_size, settings.name)
        # What a `format` function makes of an event need not have the names that are in the file.
        self._read = fields_of(expressions_of(pipeline)) if pipeline.format.built_in else []
        self._format = pipeline.format
        self._named_by_schema = False
        #: The fields that no event has had so far, and the names that were there instead.
        self._missing: dict[Field, set[str]] = {field: set() for field in self._read}

    def watch(self, events: Iterable[Outgoing]) -> Iterator[Outgoing]:
        """Pass the events on. After the last, raise `SemelError` if a field is misspelt."""
        for count, event in enumerate(events):
            if not count and self._read and not {("key",), ("value",)} & {*self._read} and is_record(event[1]):
                self._warn(f"the pipeline reads neither of the first event's fields. {AS_RECORDS}")
            if self._missing and not (self._by_columns and count):
                for record in self._decoder.split(self._decoder.origin, [Record(0, 0, *event)])[0]:
                    with suppress(Invalid):
                        self._note(waited(partial(self._format.read, record)))
                        codec = self._format.value.codec_of(record.value or b"", record.headers)
                        self._named_by_schema = codec is not None and codec.language != "json_schema"
            yield event
        if faults := list(self._column_faults() if self._by_columns else self._field_faults()):
            raise SemelError(f"{self._file}: " + "\n".join(faults))

    @property
    def _by_columns(self) -> bool:
        """Whether each event has the file's columns and no other fields. A schema adds some, or leaves some out."""
        return self.tabular and self._format.value is JSON

    def _note(self, value: Any) -> None:
        for field, others in list(self._missing.items()):
            holder = value
            for name in field[:-1]:
                holder = holder.get(name) if isinstance(holder, dict) else None
            if isinstance(holder, dict):
                if field[-1] in holder:
                    del self._missing[field]
                elif len(others) < _MOST_NAMES:
                    others.update(holder)

    def _column_faults(self) -> Iterator[str]:
        for field in innermost(self._read):
            name, columns = ".".join(field), self._missing.get(field[:1], set())
            if field not in self._missing or not (columns or field[1:]):
                continue
            near = nearest(name, self._unread(columns, ()))
            if near and field[1:]:
                yield (
                    f'the pipeline reads {name}, and the column "{near}" is not that, because a row has no inner '
                    f'fields. Send the file as JSON, or write "{near}" with its quotes in the expression.'
                )
            elif near:
                yield (
                    f'the pipeline reads "{name}", and the file has no such column, but it has "{near}". '
                    f'Correct the pipeline, or rename the column. If it is another, add an empty column "{name}".'
                )
            else:
                self._warn(f'the pipeline reads "{name}", and the file has no such column. It is null in every row.')

    def _field_faults(self) -> Iterator[str]:
        for field, others in self._missing.items():
            if near := nearest(field[-1], self._unread(others, field[:-1])):
                name, other = ".".join(field), ".".join((*field[:-1], near))
                cause = f'the pipeline reads "{name}", and no event has it, but there is "{other}".'
                if self._named_by_schema:  # the file is not at fault, and a later schema may have the field
                    self._warn(f"{cause} Check the pipeline's spelling against the schema.")
                elif folded(near) == folded(field[-1]):
                    yield f'{cause} Correct the pipeline, or rename the field. If it is another, add "{name}" as null.'
                else:  # programs write JSON, and make no typing errors
                    self._warn(cause)

    def _unread(self, names: set[str], within: Field) -> list[str]:
        return sorted(name for name in names if (*within, name) not in self._read)[:_MOST_NAMES]

    def _warn(self, text: str) -> None:
        logger.warning("%s", printable(f"{self._file}: {text}"))


def nearest(name: str, others: Collection[str]) -> str | None:
    """`address2` is no misspelling of `address1`, so the digits have to agree."""
    digits = re.findall(r"\d", wanted := folded(name))
    alike = {folded(other): other for other in others if re.findall(r"\d", folded(other)) == digits}
    close = difflib.get_close_matches(wanted, alike, n=1, cutoff=0.8)
    return next((alike[match] for match in [*close, *(other for other in alike if _swapped(wanted, other))]), None)


def _swapped(name: str, other: str) -> bool:
    """Whether two letters have changed places, which `difflib` counts as two mistakes."""
    return sorted(name) == sorted(other) and sum(map(str.__ne__, name, other)) == 2
