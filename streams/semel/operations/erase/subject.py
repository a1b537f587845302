"""Whose content is to be erased."""

import json
import re
from collections.abc import Collection, Iterable

from semel.core.errors import ConfigError
from semel.log import Record
from semel.operations.selection import Key
from semel.pipeline.pipeline import Pipeline


class Subject:
    """Some lanes, or some keys. Without `order_by` each key is its own lane."""

    def __init__(
        self, pipeline: Pipeline, lanes: Collection[Key] = (), keys: Collection[Key] = (), *, unsure: bool = False
    ) -> None:
        """With `unsure`, a record that may have a value by chance is the subject's too."""
        if bool(lanes) == bool(keys):
            raise ConfigError("say what to erase: give either --lane or keys.")
        self.values = frozenset(lanes or keys)
        self.by_lane = bool(lanes) or not pipeline.order_by
        self.by_key = bool(keys) or not pipeline.order_by
        option, parts = ("order_by", pipeline.order_by) if not self.by_key else ("key", pipeline.key)
        if not any(part.is_function for part in parts) and any(len(value) != len(parts) for value in self.values):
            raise ConfigError(
                f'the {option} of "{pipeline.name}" has {len(parts)} part{"s" * (len(parts) > 1)}, so nothing would '
                f"be found. Give a value for {', '.join(part.text for part in parts)}; several go in a JSON list."
            )
        self._telling = [value for value in self.values if unsure or not all(map(_comes_by_chance, value))]
        self._is_text = pipeline.source_format.value.readable

    def named_by(self, key: Key, lane: Key) -> bool | None:
        """Whether an event is the subject's. None if the name that would tell could not be read."""
        name = key if self.by_key else lane
        return name in self.values if name else None

    def mentioned_in(self, record: Record) -> bool:
        return _has_any(_bytes_of(record), self.values, binary=not self._is_text)

    def owns_unreadable(self, record: Record) -> bool:
        """Whether it mentions a value that another customer's record would not."""
        return _has_any(_bytes_of(record), self._telling, binary=not self._is_text)

    def check_unmentioned(self, **options: str | None) -> None:
        for option, text in options.items():
            if text and _has_any(text.encode(errors="replace"), self.values, binary=False):
                raise ConfigError(f"--{option}: it has what is to be erased, and the audit would keep it. Reword it.")


def _comes_by_chance(text: str) -> bool:
    """As an amount, a count or a code."""
    return len(text) < (10 if text.isdigit() else 6)


def _bytes_of(record: Record) -> bytes:
    return b" ".join(filter(None, [record.key, record.value, *(value for _, value in record.headers)]))


def _has_any(data: bytes, values: Iterable[Key], *, binary: bool) -> bool:
    return any(all(_has_word(data, part) or (binary and _has_field(data, part)) for part in value) for value in values)


def _has_word(data: bytes, text: str) -> bool:
    """As it is, or as JSON escapes it. 42 is not in 142, 42-b or 42.5."""
    spellings = [each for each in {text.encode(), json.dumps(text)[1:-1].encode()} if each in data]
    return any(re.search(rb"(?<![\w@+-])(?<!\w\.)%b(?![\w@+-]|\.\w)" % re.escape(each), data) for each in spellings)


def _has_field(data: bytes, text: str) -> bool:
    """After its length, which Avro doubles and Protobuf does not. Nothing else sets it apart from the next field."""
    field = text.encode()
    return field in data if len(field) >= 64 else any(bytes([n * len(field)]) + field in data for n in (1, 2))
