"""Whose content is to be erased."""

import json
import re
from collections.abc import Collection

from semel.core.errors import ConfigError
from semel.log import Record
from semel.operations.selection import Key
from semel.pipeline.pipeline import Pipeline


class Subject:
    """Some lanes, or some keys. Without `order_by` each key is its own lane."""

    def __init__(self, pipeline: Pipeline, lanes: Collection[Key] = (), keys: Collection[Key] = ()) -> None:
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
        self._is_text = pipeline.source_format.value.readable

    def named_by(self, key: Key, lane: Key) -> bool | None:
        """Whether an event is the subject's. None if the name that would tell could not be read."""
        name = key if self.by_key else lane
        return name in self.values if name else None

    def mentioned_in(self, record: Record) -> bool:
        """For a record that cannot be read. Binary formats put nothing between a value and the next."""
        data = b"\n".join(filter(None, [record.key, record.value, *(value for _, value in record.headers)]))
        return self._is_in(data, as_word=self._is_text)

    def check_unmentioned(self, **options: str | None) -> None:
        for option, text in options.items():
            if text and self._is_in(text.encode(errors="replace"), as_word=True):
                raise ConfigError(f"--{option}: it has what is to be erased, and the audit would keep it. Reword it.")

    def _is_in(self, data: bytes, *, as_word: bool) -> bool:
        return any(all(_has(data, part, as_word=as_word) for part in value) for value in self.values)


def _has(data: bytes, text: str, *, as_word: bool) -> bool:
    """As it is, or as JSON escapes it. As a word, 42 is not in 142, 42-b or 42.5."""
    spellings = [each for each in {text.encode(), json.dumps(text)[1:-1].encode()} if each in data]
    return any(
        not as_word or re.search(rb"(?<![\w@+-])(?<!\w\.)%b(?![\w@+-]|\.\w)" % re.escape(each), data)
        for each in spellings
    )
