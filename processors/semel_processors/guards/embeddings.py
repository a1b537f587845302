"""Compare texts by the cosine of their embeddings."""

import asyncio
import math
from array import array
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from operator import mul
from typing import Any

from semel import ConfigError, Reject

#: Takes a list of texts, and gives a vector for each. It may be async.
Embed = Callable[[list[str]], Any]

_CACHED = 20_000
_BATCH = 32


class Embeddings:
    """A lane remembers texts and not vectors: several times as many fit, and they outlast a change of model."""

    def __init__(self, model: str | Embed, threshold: float) -> None:
        self._model = model
        self._threshold = threshold
        self._cache: OrderedDict[str, Sequence[float]] = OrderedDict()

    async def open(self) -> None:
        if isinstance(self._model, str):
            self._model = await asyncio.to_thread(_load, self._model)

    async def closest(self, text: str, earlier: Sequence[str]) -> tuple[int, str] | None:
        """Which of the earlier texts is most like this one, if any is alike, and how closely."""
        own, *others = await self._vectors([text, *earlier])
        if any(len(other) != len(own) for other in others):
            raise Reject("embed: its vectors differ in length. Return the same number of values for every text.")
        cosines = await asyncio.to_thread(lambda: [sum(map(mul, own, other)) for other in others])
        cosine, number = max(((cosine, number) for number, cosine in enumerate(cosines)), default=(0, 0))
        return (number, f"cosine {cosine:.3f}") if cosine > self._threshold else None

    async def _vectors(self, texts: list[str]) -> list[Sequence[float]]:
        cache = self._cache
        found = {text: cache[text] for text in texts if text in cache}
        for text in found:
            cache.move_to_end(text)
        missing = [text for text in dict.fromkeys(texts) if text not in found]
        # Cached batch by batch, so that a call that meets its timeout leaves less for the next attempt.
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            for text, vector in zip(batch, await self._embed(batch), strict=True):
                found[text] = cache[text] = vector
            while len(cache) > _CACHED:
                cache.popitem(last=False)
        return [found[text] for text in texts]

    async def _embed(self, texts: list[str]) -> list[Sequence[float]]:
        assert callable(self._model)
        answer = await asyncio.to_thread(self._model, list(texts))
        if isinstance(answer, Awaitable):
            answer = await answer
        try:
            vectors = [_unit(vector) for vector in answer]
        except (TypeError, ValueError):
            vectors = []
        if len(vectors) != len(texts):
            raise Reject("embed: it should return one list of finite numbers for each text that it is given.")
        return vectors


def _unit(vector: Iterable[float]) -> Sequence[float]:
    values = array("d", vector)
    length = math.hypot(*values)
    if not values or not math.isfinite(length):
        raise ValueError
    return array("f", (value / (length or 1) for value in values))


def _load(model: str) -> Embed:
    try:
        from semel_processors.guards.model import SentenceModel
    except ModuleNotFoundError as error:
        raise ConfigError(
            f'by = "embeddings" needs {error.name}. Run: pip install "semel[embeddings]", or set embed to a function.'
        ) from None
    return SentenceModel(model)
