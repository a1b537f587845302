"""Which events an operator means, and how a key is written."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from semel.core import keys
from semel.core.canonical import canonical
from semel.core.causes import ANY, is_of
from semel.core.errors import ConfigError, Invalid
from semel.core.json import loads
from semel.ledger.formats import Entry

Key = tuple[str, ...]


@dataclass(frozen=True)
class Selector:
    """An event must fit all that is given."""

    keys: Collection[Key] | None = None  # None is any key; an empty collection is no event at all
    statuses: Collection[str] = ()
    step: str | None = None
    error: str | None = None  # a part of its text, in any case; or a whole cause, with its `*`
    since: float | None = None  # it got its status then or later
    lane: Key | None = None

    def __post_init__(self) -> None:
        # An unset shell variable must not widen a decision to every event.
        if any(text is not None and not text.strip() for text in (self.step, self.error)):
            raise ConfigError("--step and --error cannot be blank. Give some text, or leave the option out.")
        if self.keys is not None:
            object.__setattr__(self, "keys", dict.fromkeys(self.keys))

    @property
    def filters(self) -> bool:
        """Whether it asks for anything but keys."""
        return bool(self.statuses or self.step or self.error or self.lane) or self.since is not None

    def fits(self, entry: Entry) -> bool:
        return (
            not entry.is_placeholder
            and (self.keys is None or entry.key in self.keys)
            and self.lane in (None, entry.lane)
            and (not self.statuses or entry.status in self.statuses)
            and self.step in (None, entry.step)
            and (self.error is None or _has(entry.error or "", self.error))
            and (self.since is None or entry.since >= self.since)
        )


def _has(error: str, text: str) -> bool:
    return text.casefold() in error.casefold() or (ANY in text and text != ANY and is_of(text, error))


def parse_key(text: str) -> Key:
    """A key of one part is its text. A key of several is a JSON list, such as `["ann@example.com","signup"]`."""
    parts = _json(text) if text.startswith("[") else None
    return _key(parts if isinstance(parts, list) else [text])


def written(key: Key) -> str:
    """A key as `parse_key` takes it, with nothing in it that a terminal would act on."""
    if len(key) == 1 and key[0].isprintable() and key[0] == key[0].strip() and not key[0].startswith(("[", "{")):
        return key[0]
    return json.dumps(key, separators=(",", ":"), ensure_ascii=not "".join(key).isprintable())


def listed_key(line: str) -> Key | None:
    """The key in a line of what `list --json` prints, if it is one."""
    record = _json(line) if line.startswith("{") else None
    key = record.get("key") if isinstance(record, dict) else None
    return _key(key) if isinstance(key, list) else None


def _json(text: str) -> Any:
    try:
        return loads(text.encode(errors="surrogatepass"))
    except Invalid:
        return None


def _key(parts: list[Any]) -> Key:
    if not parts or not all(isinstance(part, str | int | float) and str(part).strip() for part in parts):
        raise ConfigError('a key is some text, or a list of its parts such as ["a","b"], and no part is blank.')
    key = tuple(canonical(part).decode() if isinstance(part, bool | float) else str(part) for part in parts)
    try:
        size = len("".join(key).encode())
    except UnicodeEncodeError:
        raise ConfigError("a key is not valid UTF-8. Write it as a JSON list with \\u escapes.") from None
    if size > keys.MAX_BYTES:
        raise ConfigError(f"a key is {size} bytes, and none is longer than {keys.MAX_BYTES}. Give one key at a time.")
    return key
