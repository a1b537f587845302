"""Stop an event whose text is like one that its lane had lately."""

import logging
import pkgutil
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from semel import ConfigError, Event, Reject
from semel.steps import Context, Duration, Expression, Spec, checked, dumps, seconds
from semel_processors.guards.embeddings import Embed, Embeddings
from semel_processors.guards.guard import Guard, Verdict, mark
from semel_processors.guards.words import KEY_WORDS, KeyWords

logger = logging.getLogger("semel")

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_LONGEST = 300
_ROOM = (64 << 10) - 64  # a state's limit, less what surrounds the list


class Seen(NamedTuple):
    time: int
    mark: str
    text: str


class Similar(Guard):
    """Skip or hold an event whose `text` is like another within a period, by the records' own timestamps."""

    @checked
    def __init__(
        self,
        text: Spec,
        *,
        within: Duration,
        verdict: Verdict = "hold",
        by: Literal["words", "embeddings"] = "words",
        shared: int | None = None,
        threshold: float | None = None,
        model: str | None = None,
        embed: str | Embed | None = None,
    ) -> None:
        super().__init__(verdict)
        self._text = Expression(text, "text")
        self._within = seconds(within, "within")
        self._method = (_by_words if by == "words" else _by_embeddings)(shared, threshold, model, embed)
        self._warning = ""

    async def open(self, context: Context) -> None:
        if context.remember is not None and context.remember < self._within:
            raise ConfigError("within is longer than the pipeline's remember, which ends a lane's memory. Raise that.")
        self._warning = (
            f'Step "{context.step}" of "{context.pipeline}" has more texts in a lane than fit in 64 KiB, and drops '
            "the oldest early. Shorten within, or choose an order_by that makes smaller lanes."
        )
        await self._method.open()

    async def run(self, event: Event) -> None:
        new = Seen(int(event.time), mark(event), self._read(event))
        known = [seen for seen in map(Seen._make, event.state.get("texts", ())) if seen.mark != new.mark]
        near = [seen for seen in known if abs(new.time - seen.time) <= self._within]
        match = await self._method.closest(new.text, [seen.text for seen in near])
        # A skipped text has no effect, and must not keep its subject shut for ever. A held one may be released.
        if match is None or self._verdict == "hold":
            event.state["texts"] = [list(seen) for seen in self._kept(known, new)]
        if match is not None:
            number, closeness = match
            raise self._stop(f'like "{near[number].text}" of {_spoken(near[number].time)} ({closeness})')

    def preview(self, event: Event) -> str:
        return f"would {self._verdict} it if its lane has had a text like {self._read(event)!r}"

    def _read(self, event: Event) -> str:
        text = self._text.evaluate(event)
        if not isinstance(text, str) or not text.strip():
            problem = "is missing or blank" if text is None or isinstance(text, str) else "is not text"
            raise Reject(f'text: "{self._text.text}" {problem}. To let such events through, give the step a "when".')
        return " ".join(text.split(maxsplit=_LONGEST))[:_LONGEST]

    def _kept(self, known: list[Seen], new: Seen) -> list[Seen]:
        # By the earlier of the last two, so that one record from a wrong clock does not empty the memory.
        oldest = min(seen.time for seen in [*known[-1:], new]) - self._within
        kept = [seen for seen in known if seen.time >= oldest] + [new]
        excess = len(dumps([list(seen) for seen in kept])) - _ROOM
        while excess > 0:
            dropped = kept.pop(0)
            excess -= len(dumps(list(dropped))) + 1
            if self._warning and dropped.time >= new.time - self._within:
                logger.warning("%s", self._warning)
                self._warning = ""
        return kept


def _by_words(shared: int | None, threshold: float | None, model: str | None, embed: str | Embed | None) -> KeyWords:
    for option, value in {"threshold": threshold, "model": model, "embed": embed}.items():
        if value is not None:
            raise ConfigError(f'{option} is for embeddings. Remove it, or set by = "embeddings".')
    if shared is not None and not 1 <= shared <= KEY_WORDS:
        raise ConfigError(f"shared: a text has up to {KEY_WORDS} key words, so choose from 1 to {KEY_WORDS}.")
    return KeyWords(shared or 2)


def _by_embeddings(
    shared: int | None, threshold: float | None, model: str | None, embed: str | Embed | None
) -> Embeddings:
    if shared is not None:
        raise ConfigError('shared is for key words. Remove it, or set by = "words".')
    if threshold is not None and not 0 < threshold < 1:
        raise ConfigError("threshold: it is a cosine, so choose a number between 0 and 1, such as 0.85.")
    if model is not None and embed is not None:
        raise ConfigError("model and embed each say where vectors come from. Remove one.")
    return Embeddings(_function(embed) if isinstance(embed, str) else embed or model or MODEL, threshold or 0.85)


def _function(name: str) -> Embed:
    try:
        found: Embed = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigError(f'embed: "{name}" cannot be loaded: {error}. Write it as "module:function".') from None
    if not callable(found):
        raise ConfigError(f'embed: "{name}" is not a function. Write it as "module:function".')
    return found


def _spoken(time: int) -> str:
    try:
        return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=time):%Y-%m-%dT%H:%M:%SZ}"
    except OverflowError:  # a producer may set any timestamp
        return f"{time} s after 1970"
