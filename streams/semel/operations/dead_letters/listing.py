"""List dead letters, by cause or one by one, and show one."""

from collections.abc import AsyncGenerator, Collection
from dataclasses import dataclass, replace

from semel.core.errors import SemelError
from semel.core.secrets import scrub
from semel.core.settings import Settings
from semel.log import Log
from semel.operations.content import Content, content_of
from semel.operations.copies import OnProgress, unwatched
from semel.operations.dead_letters.causes import Cause, Causes
from semel.operations.dead_letters.index import read_index
from semel.operations.dead_letters.letter import Filter, Letter, Position
from semel.operations.dead_letters.originals import Gone, Originals
from semel.pipeline.pipeline import Pipeline


@dataclass(frozen=True)
class Summary:
    causes: list[Cause]  # the commonest first
    foreign: int  # the topic's records that are not dead letters
    others: int  # and those of other pipelines than the ones that were asked about


@dataclass(frozen=True)
class Shown:
    """Text with no secrets in it. Times are in seconds since the epoch."""

    letter: Letter
    sent: float | None  # the source record's timestamp, if that can be had
    headers: list[tuple[str, str | None]]  # the source record's own
    content: Content | None
    missing: str | None = None  # why there is no content


async def summarize(
    log: Log,
    settings: Settings,
    pipelines: Collection[Pipeline],
    wanted: Filter,
    *,
    on_progress: OnProgress = unwatched,
) -> Summary:
    """The letters that wait, by cause."""
    async with read_index(log, settings, pipelines, wanted, on_progress=on_progress) as index:
        causes = Causes()
        async for found in index.letters():
            causes.add(found.letter)
        return Summary(causes.commonest_first(), index.foreign, index.others)


async def each_letter(
    log: Log,
    settings: Settings,
    pipelines: Collection[Pipeline],
    wanted: Filter,
    *,
    on_progress: OnProgress = unwatched,
) -> AsyncGenerator[Letter]:
    """The letters that wait, by pipeline and position. Use `aclosing` if you may stop early."""
    async with read_index(log, settings, pipelines, wanted, on_progress=on_progress) as index:
        async for found in index.letters():
            yield found.letter


async def show(
    log: Log,
    settings: Settings,
    pipelines: Collection[Pipeline],
    position: Position,
    *,
    on_progress: OnProgress = unwatched,
) -> Shown:
    """Also one that no longer waits. Raises `SemelError` unless the position is that of just one letter."""
    wanted = Filter(positions=[position])
    async with read_index(log, settings, pipelines, wanted, contents=True, on_progress=on_progress) as index:
        near = [found async for found in index.letters(settled=True)]
        fitting = [found for found in near if found.letter.position == position] or near
        if not fitting:
            raise SemelError(f"no dead letter is from {position}. `semel dead-letters list --each` has the positions.")
        if len(fitting) > 1:
            some = ", ".join(f"{letter.pipeline} {letter.position}" for letter, *_ in fitting[:5])
            raise SemelError(f"{len(fitting)} dead letters are from {position}. Name one, such as: {some}.")
        letter, original = fitting[0].letter, index.original(fitting[0])
    [pipeline] = [each for each in pipelines if each.name == letter.pipeline]
    try:
        record, dated = await Originals(log, settings, pipeline).record(letter.position, original)
        if original.omitted and await index.standings[pipeline.name].erases(letter.position, record):
            raise Gone("it has been erased")
    except Gone as why:
        return Shown(letter, None if original.timestamp is None else original.timestamp / 1000, [], None, str(why))
    formats = pipeline.source_format if letter.position.item is None else pipeline.format
    content = await content_of(formats, record)
    if formats.key is None:
        content = replace(content, kafka_key=_text(record.key))
    headers = [(scrub(name), _text(value)) for name, value in record.headers]
    return Shown(letter, record.timestamp / 1000 if dated else None, headers, content)


def _text(data: bytes | None) -> str | None:
    return None if data is None else scrub(data.decode(errors="backslashreplace"))
