"""A replay as the console runs it: a dry run in the background, and a start only under the numbers that were shown."""

import asyncio
import logging
import uuid
from collections.abc import Coroutine
from typing import Any

from semel.core.errors import ConfigError, SemelError
from semel.core.secrets import scrub
from semel.log import Log, TopicPartition
from semel.operations.rehearsal import Preview
from semel.operations.replay import Advance
from semel.operations.replay.course import Course, Plan

logger = logging.getLogger("semel")

#: A start is answered after this many seconds at the latest, and goes on.
_PATIENCE = 5.0


class Rehearsed:
    def __init__(self, log: Log, plan: Plan, since: str) -> None:
        self.id = uuid.uuid4().hex
        self._log = log
        self._plan = plan
        self._view: dict[str, Any] = {"pipeline": plan.request.pipeline.name, "since": since, "what": plan.request.text}
        self._view |= {"state": "counting", "doing": "Restoring", "done": 0, "total": 0, "changed": False}
        self._footing: dict[TopicPartition, int] = {}
        self._preview: Preview | None = None
        self._course: Course | None = None
        self._lock = asyncio.Lock()
        self._task = asyncio.create_task(self._attempt(self._count()))

    @property
    def starting(self) -> bool:
        return self._view["state"] in ("checking", "starting")

    @property
    def started(self) -> bool:
        return self._course is not None

    async def start(self, reason: str, by: str) -> None:
        """Unless the numbers have changed. Then it is `counted` again, under another id."""
        if self._view["state"] != "counted":
            raise ConfigError("this dry run has not finished, or has been replayed already. Make another.")
        self._view["state"] = "checking"
        self._task = asyncio.create_task(self._attempt(self._check_and_start(reason, by)))
        await asyncio.wait([self._task], timeout=_PATIENCE)

    async def view(self) -> dict[str, Any]:
        async with self._lock:
            if (course := self._course) and (not course.settled or self._view["waiting"]):
                advance = await course.advance(self._log)
                outcome = course.outcome()
                self._view |= {
                    "state": course.cut_short or _state(advance),
                    "done": advance.done,
                    "total": advance.total,
                }
                self._view |= {"comparison": list(map(list, course.comparison())), "notes": course.remarks}
                self._view["waiting"] = outcome.waiting if outcome else 0
        rows = [{"place": str(s.place), "from": s.start, "to": s.end, "was": s.position} for s in self._plan.spans]
        return self._view | {"id": self.id, "partitions": rows}

    async def close(self) -> None:
        """Stop counting, and remove the ledger's copy. A replay that has begun goes on."""
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _count(self) -> None:
        await self._make_preview()
        self._view["state"] = "counted"

    async def _check_and_start(self, reason: str, by: str) -> None:
        log, shown = self._log, self._preview
        assert shown is not None
        if await self._plan.footing(log) != self._footing:
            latest = await self._make_preview()
            # Live traffic moves some of the numbers all the time, so those are asked about only once.
            numbers = _stakes if self._view["changed"] else _figures
            if numbers(latest) != numbers(shown):
                self.id = uuid.uuid4().hex
                self._view |= {"state": "counted", "changed": True}
                return
        self._view["state"] = "starting"
        self._course = await self._plan.start(log, self._preview, self._note, reason=reason, by=by)
        self._view |= {"state": "queued", "repair": self._course.repair}

    async def _attempt(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except Exception as error:
            if not isinstance(error, SemelError):
                logger.exception("A dry run or a replay's start failed.")
            unsure = " It may have been stored: look before you try again." * (self._view["state"] == "starting")
            self._view |= {"state": "failed", "error": scrub(str(error)) + unsure}

    async def _make_preview(self) -> Preview:
        self._footing = await self._plan.footing(self._log)
        self._plan = await Plan.make(self._log, self._plan.settings, self._plan.request)
        self._preview = preview = await self._plan.preview(self._log, self._note)
        self._view |= preview.as_json() | {"at": preview.at, "remarks": preview.remarks}
        return preview

    def _note(self, doing: str, done: int, total: int) -> None:
        self._view |= {"doing": doing, "done": done, "total": total}


def _stakes(preview: Preview) -> object:
    """The calls that only the replay would cause."""
    steps = [(step.calls - step.unread, step.paused) for step in preview.steps.values()]
    return preview.verdicts["resumed"], steps


def _figures(preview: Preview) -> object:
    return _stakes(preview), preview.verdicts, preview.calls


def _state(advance: Advance) -> str:
    return "finished" if advance.finished else "replaying" if advance.applied else "queued"
