"""The audit record: one JSON object for each decision."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache

import msgspec
import orjson

from semel.core.event import Source
from semel.core.secrets import scrub

VERSION = 1
#: The outcomes that make a dead letter.
DEAD_LETTERS = ("invalid", "conflict", "failed")
#: A record or a command may come with any time.
_YEAR_1, _YEAR_9999 = -62_135_596_800, 253_402_300_799
_LONGEST_TEXT = 1000
_EPOCH = b"1970-01-01T00:00:00.000Z"


def timestamp(now: float) -> str:
    second, millisecond = divmod(round(min(max(now, _YEAR_1), _YEAR_9999) * 1_000_000) // 1000, 1000)
    return f"{_second(second)}.{millisecond:03}Z"


@lru_cache(1)
def _second(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).isoformat().removesuffix("+00:00")


def printable(text: str) -> str:
    """Text from users or their code, made fit for any record or log: no secrets, valid UTF-8, not too long."""
    text = scrub(text).encode(errors="backslashreplace").decode()
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "..."


def record(
    now: float,
    pipeline: str | None,
    run: str,
    outcome: str,
    key: tuple[str, ...] = (),
    source: Source | None = None,
    lane: tuple[str, ...] = (),
    **details: str | int | list[int] | None,
) -> bytes:
    """`details` are `step`, `attempt`, `reason`, `error` and `by`. Empty ones are left out, as is an empty lane."""
    fields = {
        "v": VERSION,
        "at": timestamp(now),
        "pipeline": pipeline,
        "key": key,
        "lane": lane,
        "outcome": outcome,
        "source": source and {"topic": source.topic, "partition": source.partition, "offset": source.offset},
        "run": run,
    }
    if not lane:
        del fields["lane"]
    for name, value in details.items():
        if value:
            fields[name] = printable(value) if isinstance(value, str) else value
    return memoryview(orjson.dumps(fields)).tobytes()  # orjson's own buffer is 4 KiB, and thousands are staged


def template(
    at: bytes,
    pipeline: str,
    run: str,
    outcome: str,
    topic: str,
    partition: int,
    step: str | None,
    attempt: int = 0,
    reason: str | None = None,
    laned: bool = False,
) -> bytes:
    """A record with holes, so that a batch encodes what is constant only once.

    They are the key as JSON, the lane as JSON if it is `laned`, and the offset.
    """
    return _timeless(pipeline, run, outcome, topic, partition, step, attempt, reason, laned).replace(_EPOCH, at, 1)


@lru_cache(4096)
def _timeless(
    pipeline: str,
    run: str,
    outcome: str,
    topic: str,
    partition: int,
    step: str | None,
    attempt: int,
    reason: str | None,
    laned: bool,
) -> bytes:
    blank = record(
        0, pipeline, run, outcome, (), Source(topic, partition, -1), step=step, attempt=attempt, reason=reason
    )
    names = b'"key":%b,"lane":%b' if laned else b'"key":%b'
    return blank.replace(b"%", b"%%").replace(b'"key":[]', names).replace(b'"offset":-1', b'"offset":%d')


class _Position(msgspec.Struct, gc=False):
    topic: str
    partition: int
    offset: int


class Line(msgspec.Struct, gc=False):
    """What tells an event's history, of an audit record that has a source."""

    at: str
    pipeline: str
    key: tuple[str, ...]
    outcome: str
    position: _Position = msgspec.field(name="source")
    step: str | None = None
    rerun: str | None = None
    command: str | None = None
    run: str = ""
    reason: str | None = None

    @property
    def source(self) -> Source:
        return Source(self.position.topic, self.position.partition, self.position.offset)


_read_line = msgspec.json.Decoder(Line).decode


def lines(records: Iterable[tuple[int, bytes | None]], pipeline: str) -> Iterator[tuple[int, Line]]:
    """Of one pipeline, with their offsets. What has no source, or is no audit record, is left out."""
    for offset, data in records:
        try:
            line = _read_line(data or b"")
        except (msgspec.DecodeError, UnicodeDecodeError):
            continue
        if line.pipeline == pipeline:
            yield offset, line
