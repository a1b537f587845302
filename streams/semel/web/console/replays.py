"""A replay as the console runs it: a dry run in the background, and then the very offsets that it counted."""

import asyncio
import logging
import uuid
from typing import Any

from semel.core.errors import ConfigError, SemelError
from semel.core.secrets import scrub
from semel.core.settings import Settings
from semel.log import Log
from semel.operations.rehearsal import rehearse
from semel.operations.replay import Advance, Replay, Span, start_replay
from semel.pipeline.pipeline import Pipeline

logger = logging.getLogger("semel")


class Rehearsed:
    def __init__(self, log: Log, settings: Settings, pipeline: Pipeline, since: str, spans: list[Span]) -> None:
        self.id = uuid.uuid4().hex
        self._log = log
        self._subject = (log, settings, pipeline)
        self._spans = spans
        rows = [{"place": str(s.place), "from": s.start, "to": s.end, "was": s.position} for s in spans]
        self._view: dict[str, Any] = {"id": self.id, "pipeline": pipeline.name, "since": since, "partitions": rows}
        self._view |= {"state": "counting", "doing": "Restoring", "done": 0, "total": 0}
        self._replay: Replay | None = None
        self._lock = asyncio.Lock()
        self._task = asyncio.create_task(self._count())

    async def start(self, reason: str, by: str) -> None:
        async with self._lock:
            if self._view["state"] != "counted":
                raise ConfigError("this dry run has not finished, or has been replayed already. Make another.")
            offsets = {span.place: span.start for span in self._spans}
            self._replay = await start_replay(*self._subject, offsets, reason=reason, by=by)
            self._view["state"] = "queued"

    async def view(self) -> dict[str, Any]:
        async with self._lock:
            if self._replay and self._view["state"] != "finished":
                advance = await self._replay.advance(self._log)
                self._view |= {"state": _state(advance), "done": advance.done, "total": advance.total}
            return self._view

    async def close(self) -> None:
        """Stop counting, and remove the ledger's copy. A replay that has begun goes on."""
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _count(self) -> None:
        def note(doing: str, done: int, total: int) -> None:
            self._view |= {"doing": doing, "done": done, "total": total}

        try:
            would = await rehearse(*self._subject, self._spans, on_progress=note)
        except Exception as error:
            if not isinstance(error, SemelError):
                logger.exception("A dry run failed.")
            self._view |= {"state": "failed", "error": scrub(str(error))}
        else:
            self._view |= {"state": "counted", "would": would}


def _state(advance: Advance) -> str:
    return "finished" if advance.finished else "replaying" if advance.applied else "queued"
