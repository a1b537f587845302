"""Quote a server's reply without the secrets that it may echo."""

from collections import deque
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from semel.steps import secret

_LONGEST = 200
_SHORTEST = 4  # masking every "1" would hide the reply and protect nothing


class Excerpts:
    """One step's secrets. They are masked before a reply is cut, since half of one is not recognised."""

    def __init__(self) -> None:
        self._hidden: list[str] = []
        self._tokens: deque[str] = deque(maxlen=4)

    def secret(self, value: str) -> str:
        """Mask `value` here, and in everything else that semel reports."""
        self.hide(value)
        return secret(value)

    def token(self, value: str) -> str:
        """Like `secret`, for one that will be replaced."""
        self._tokens.append(value)
        return secret(value)

    def hide(self, value: str) -> None:
        """Mask `value` here alone. It may be a secret, but also a word such as "orders"."""
        self._hidden.append(value)

    def of(self, reply: str, also: Iterable[str] = ()) -> str:
        """The start of `reply`, on one line."""
        forms = {
            form
            for value in (*self._hidden, *self._tokens, *also)
            if len(value) >= _SHORTEST
            for form in (value, quote(value, safe=""), quote_plus(value), value.replace("/", "\\/"))
        }
        for form in sorted(forms, key=len, reverse=True):
            reply = reply.replace(form, "***")
        line = "".join(filter(str.isprintable, " ".join(reply.split())[: _LONGEST + 1]))
        return line if len(line) <= _LONGEST else f"{line[:_LONGEST]}..."
