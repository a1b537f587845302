"""What an operator asks of a replay."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from semel.core.errors import ConfigError
from semel.core.expressions import Expression, Spec
from semel.log import EARLIEST, LATEST
from semel.operations.repair.options import parse_rate, parse_where
from semel.operations.replay.spans import Start, parse_start
from semel.pipeline.pipeline import Pipeline


@dataclass(frozen=True)
class Request:
    pipeline: Pipeline
    start: Start
    end: Start | None = None
    where: Expression | None = None
    rate: float | None = None  # events a second
    resume: bool = True
    text: str = ""  # for a person. It is stored, so it leaves out `where`, which may name one

    @property
    def is_repair(self) -> bool:
        """Any other is a rewind."""
        return self.end is not None or self.where is not None or self.rate is not None or not self.resume

    @classmethod
    def parse(
        cls,
        pipeline: Pipeline,
        now: float,
        since: str | datetime,
        until: str | datetime | None = None,
        where: Spec | None = None,
        rate: str | float | None = None,
        resume: bool = True,
    ) -> Self:
        start = parse_start(str(since), pipeline, now)
        end = None if until is None else parse_start(str(until), pipeline, now, "--to")
        given = {f"from {since}": since, f"to {until}": until, f"at {rate}": rate, "with --where": where}
        text = " ".join(words for words, value in (given | {"with --no-resume": not resume}).items() if value)
        request = cls(pipeline, start, end, parse_where(where), parse_rate(rate), resume, text)
        if start == LATEST and request.is_repair:
            raise ConfigError(
                "--from latest only steps over lost offsets. Give it no other option, or an earlier time."
            )
        if end == EARLIEST or (isinstance(start, int) and isinstance(end, int) and 0 <= end <= start):
            raise ConfigError(f'--to: "{until}" is not after "{since}", so nothing would be read. Give a later time.')
        return request
