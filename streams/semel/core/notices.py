"""What one post tells a person: a single notice, or a summary of many."""

import hashlib
import re
from collections import Counter
from typing import Any

from semel.core.secrets import scrub

SILENT = "silent"

_SHOWN = 5
_LONGEST = 200
_WORDS = {"failed": "failed", "in_doubt": "in doubt", "held": "held"}
# Chat tools read <...> as a link or a mention, and @name as a mention. A zero-width space breaks the latter.
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "`": "'", "@": "@\u200b"})
_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


class Digest:
    """Takes any number of notices, and keeps the first few and the counts."""

    def __init__(self, app: str) -> None:
        self._app = app
        self._first: list[dict[str, Any]] = []
        self._counts: Counter[tuple[str, str, str | None]] = Counter()
        self._ids = 0
        self.count = 0

    def add(self, id: str, notice: Any) -> bool:
        """`notice` is an audit record, and `id` names it for good. Returns whether it was one."""
        match notice:
            case {"pipeline": str(pipeline), "outcome": "failed" | "in_doubt" | "held" | "silent", "key": list()}:
                outcome, step = notice["outcome"], notice.get("step")
            case _:
                return False
        digest = hashlib.blake2b(id.encode(), digest_size=16).digest()
        self._ids ^= int.from_bytes(digest)  # the order of reading does not matter
        self._counts[pipeline, outcome, None if step is None else str(step)] += 1
        self.count += 1
        if len(self._first) < _SHOWN:
            self._first.append({"id": digest.hex(), **notice})
        return True

    @property
    def key(self) -> str:
        """The same for the same notices, on any worker."""
        return f"{self._ids:032x}"

    @property
    def fields(self) -> dict[str, Any]:
        counts = [
            {"pipeline": pipeline, "outcome": outcome, "step": step, "count": count}
            for (pipeline, outcome, step), count in self._counts.most_common()
        ]
        return {"app": self._app, "count": self.count, "counts": counts, "notices": self._first}

    @property
    def text(self) -> str:
        lines = [_line(notice) for notice in self._first]
        if self.count == 1:
            return f"{self._app}: {lines[0]}"
        if self.count > len(lines):
            lines = [*(_total(*kind, count) for kind, count in self._counts.most_common()), "Among them:", *lines]
        return "\n".join([f"{self._app}: {self.count:,} notices.", *lines])


def _line(notice: dict[str, Any]) -> str:
    pipeline, outcome, cause = _quoted(notice["pipeline"]), notice["outcome"], notice.get("error", notice.get("reason"))
    if outcome == SILENT:
        what = f"{pipeline} is silent"
    else:
        key = _quoted(", ".join(map(str, notice["key"])))
        what = f"Event {key} of {pipeline} {'' if outcome == 'failed' else 'is '}{_WORDS[outcome]}"
    return f"{what}{_at(notice.get('step'))}{f': {_quoted(cause)}' if cause else '.'}"


def _total(pipeline: str, outcome: str, step: str | None, count: int) -> str:
    if outcome == SILENT:
        return f"{_quoted(pipeline)} fell silent."
    return f"{count:,} {_WORDS[outcome]} in {_quoted(pipeline)}{_at(step)}."


def _at(step: object) -> str:
    return f" at step {_quoted(step)}" if step else ""


def _quoted(value: object) -> str:
    """On one line, as code, so that it can neither format, link nor mention."""
    text = _BREAKS.sub(" ", scrub(str(value))).strip()
    return f"`{(text if len(text) <= _LONGEST else text[:_LONGEST] + '...').translate(_ESCAPES)}`"
