"""What the guards have in common."""

import hashlib
from typing import Literal

from semel import Event, Hold, Skip
from semel.steps import Kind, Step, dumps

Verdict = Literal["skip", "hold"]


class Guard(Step):
    """Its memory is committed with its verdict, so after a crash it judges from the same memory again."""

    kind: Kind = "idempotent"
    needs_lane = True

    def __init__(self, verdict: Verdict) -> None:
        self._verdict = verdict
        self._stop = Skip if verdict == "skip" else Hold


def mark(event: Event) -> str:
    """A short stand-in for the key, so that an event that was forgotten and sent again is not stopped by itself."""
    return hashlib.blake2b(dumps(list(event.key)), digest_size=6).hexdigest()
