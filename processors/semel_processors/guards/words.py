"""Compare texts by their key words. The rules are the same for English and German, so no language is guessed."""

import asyncio
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

KEY_WORDS = 5

_WORD = re.compile(r"[^\W_]+")
_UMLAUTS = re.compile(r"(?<=[aou])e")
_ENDING = re.compile(r"(?<=...)(?:ing|e[dmnrs]?|(?<!s)s)$")
_ENGLISH = """
    a about across after again against all also am an and any are as at be because been before being between both but
    by can could did do does doing don down during each every few for from get gets had has have he her here him his
    how i if in into is isn it its just ll may me might more most much must my need new no nor not now of off on once
    only or other our out over own re same she should so some such than that the their them then there these they
    this those through to too under until up us ve very vs was we were what when where which while who whom whose why
    will with without would you your
"""
_GERMAN = """
    ab aber alle allen aller alles als also am an auch auf aus bei beim bin bis da damit dann darum das dass dein deine
    dem den denn der des dich die dies diese diesem diesen dieser dieses dir doch du durch ein eine einem einen einer
    eines er es etwas euch für gegen gibt habe haben hat hatte hier ich ihm ihn ihnen ihr ihre ihrem ihren ihrer im
    immer in ins ist jede jeden jeder jetzt kann kein keine können man mehr mein meine mich mir mit muss müssen nach
    neu neue neuen neuer neues nicht noch nun nur ob oder ohne schon sehr sein seine seinen seit sich sie sind so soll
    sollte sollten über um und uns unser unsere unter viel viele vom von vor wann waren warum was weil welche wenn wer
    werden wie wieder wir wird wo wurde wurden zu zum zur zwischen
"""
_STOP_WORDS = frozenset((_ENGLISH + _GERMAN).split())


class KeyWords:
    """Two texts are alike if they share `shared` key words, or if all of their key words are the same."""

    def __init__(self, shared: int) -> None:
        self._shared = shared

    async def open(self) -> None:
        pass

    async def closest(self, text: str, earlier: Sequence[str]) -> tuple[int, str] | None:
        """Which of the earlier texts is most like this one, if any is alike, and how closely."""
        return await asyncio.to_thread(self._closest, text, earlier)

    def _closest(self, text: str, earlier: Sequence[str]) -> tuple[int, str] | None:
        own = key_words(text)
        alike = [
            (len(common), number, common)
            for number, other in enumerate(map(key_words, earlier))
            if len(common := own.keys() & other.keys()) >= self._shared or own.keys() == other.keys()
        ]
        if not alike:
            return None
        count, number, common = max(alike)
        return number, f"{count} of {len(own)} key words shared: {', '.join(own[s] for s in own if s in common)}"


@lru_cache(maxsize=8192)
def key_words(text: str) -> dict[str, str]:
    """The five longest words that are no stop words, by stem. A text that has none is its own key word."""
    text = unicodedata.normalize("NFKC", text).lower()
    words: dict[str, str] = {}
    for word in _WORD.findall(text):
        if len(word) > 1 and word not in _STOP_WORDS:
            words.setdefault(_stem(word), word)
    longest = sorted(words, key=lambda stem: -len(words[stem]))[:KEY_WORDS]
    return {stem: word for stem, word in words.items() if stem in longest} or {text: text}


def _stem(word: str) -> str:
    """Without accents and common endings, so that "Häuser", "Haeuser" and "Haus" are one word."""
    letters = unicodedata.normalize("NFKD", word.casefold())
    stem = _UMLAUTS.sub("", "".join(letter for letter in letters if not unicodedata.combining(letter)))
    return _ENDING.sub("", _ENDING.sub("", stem))
