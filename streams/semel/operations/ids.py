"""Notice the ids that a spreadsheet or pandas has saved as floats. As text, `1001.0` is another key than `1001`."""

import logging
import re
from collections.abc import Mapping

from semel.core.audit import printable
from semel.core.json import dumps
from semel.core.settings import Settings
from semel.core.text import BadLine
from semel.engine import Decoder
from semel.log import Record
from semel.operations.selection import Key
from semel.pipeline.pipeline import Pipeline

logger = logging.getLogger("semel")

_FLOAT = re.compile(r"\s*(?:(?P<whole>-?\d+)[.,]00?|-?\d(?:[.,]\d+[Ee]\+?|[Ee]\+)\d+)\s*", re.ASCII)
_FIX = "Export the column again as text (in pandas, read it with dtype=str). If it is meant so, send the file as JSON."


class IdCheck:
    """A `CheckRow`. It minds only the cells that an event's key or lane depends on."""

    def __init__(self, settings: Settings, pipeline: Pipeline) -> None:
        self._decoder = Decoder(pipeline, settings.max_event_size, settings.name)
        self._warned: set[str] = set()

    def __call__(self, line: int, row: Mapping[str, str | None]) -> None:
        for name, cell in row.items():
            if cell and (found := _FLOAT.fullmatch(cell)):
                self._judge(line, row, name, cell, found["whole"])

    def _judge(self, line: int, row: Mapping[str, str | None], name: str, cell: str, whole: str | None) -> None:
        saved, mended = self._identities(row), self._identities({**row, name: whole or "1"})
        # A cell that `when` reads can change which events there are, and that is no change of key.
        if len(saved) != len(mended) or saved == mended:
            return
        if whole is None:
            raise BadLine(
                line, f'"{name}" is {cell}: an id that was saved as a number, and has lost its digits. {_FIX}'
            )
        cause = f'"{name}" is {cell}, which gives another key or lane than {whole}. {_FIX}'
        if any(key == (cell,) for key, _ in saved):
            raise BadLine(line, cause)
        if name not in self._warned:  # as one part of a key, it may well be an amount or a version
            self._warned.add(name)
            logger.warning("Line %d: %s", line, printable(cause))

    def _identities(self, row: Mapping[str, str | None]) -> list[tuple[Key, Key]]:
        batch, _ = self._decoder.identify(self._decoder.events([Record(0, 0, None, dumps(dict(row)), ())])[0])
        return list(zip(batch.keys, batch.lanes, strict=True))
