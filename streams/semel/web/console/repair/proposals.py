"""A repair as the console makes it: a preview, and then a start only under the numbers that were shown."""

import asyncio
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Protocol

from semel.core.errors import ConfigError, SemelError
from semel.log import Connect, Log
from semel.operations.copies import OnProgress
from semel.web.console.repair.background import Background
from semel.web.console.repair.bodies import Start
from semel.web.console.views import Json

#: For so many seconds after a preview is ready, the numbers that live events move need not be read again.
FRESH = 120.0
#: In seconds. A request is answered after this at the latest, and its work goes on.
_PATIENCE = 1.0

Approve = Callable[[Json], bool]


class Repair(Protocol):
    """Its plans are JSON, and have the `id` of the repair once that has started."""

    #: What the page asked for.
    asked: Json

    async def preview(self, log: Log, on_progress: OnProgress) -> Json: ...

    async def start(self, log: Log, on_progress: OnProgress, *, order: Start, approve: Approve) -> Json:
        """Plan it anew, and start it if that plan is approved."""

    def check(self, plan: Json, order: Start) -> None:
        """Raise `ConfigError` if the order lacks a choice that the plan needs."""

    def keeps_to(self, shown: Json, plan: Json, *, recounted: bool) -> bool:
        """Whether it differs from a fresh preview only by live events. `recounted`: that was the second preview."""


class Proposals:
    """The latest preview of one kind. There is one at a time, because each fills a temporary directory."""

    def __init__(self, connect: Connect, on_start: Callable[[], None]) -> None:
        self._background = Background(connect)
        self._on_start = on_start
        self._lock = asyncio.Lock()
        self._task: asyncio.Task[None] | None = None
        self._repair: Repair | None = None
        self._view: Json = {}
        self._ready = 0.0

    def view(self) -> Json | None:
        return self._view | self._background.progress if self._view else None

    async def preview(self, repair: Repair) -> None:
        async with self._lock:
            self._refuse_while_starting()
            await self.close()
            self._repair = repair
            self._view = {"id": uuid.uuid4().hex, "asked": repair.asked, "state": "counting", "changed": False}
            task = self._task = asyncio.create_task(self._count(repair))
        await asyncio.wait([task], timeout=_PATIENCE)

    async def start(self, order: Start) -> None:
        """Unless the numbers have changed. Then it is `counted` again, under another id."""
        async with self._lock:
            if self._repair is None or (self._view.get("id"), self._view.get("state")) != (order.id, "counted"):
                raise ConfigError(
                    "that preview is not ready, has been replaced, or has been started. Look at it again."
                )
            self._repair.check(self._view["plan"], order)
            self._view["state"] = "starting"
            task = self._task = asyncio.create_task(self._start(self._repair, order))
        await asyncio.wait([task], timeout=_PATIENCE)

    async def drop(self, id: str) -> None:
        async with self._lock:
            if self._view.get("id") == id:
                self._refuse_while_starting()
                await self.close()

    async def close(self) -> None:
        """Stop planning. A repair that has started goes on."""
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
        self._view = {}

    def _refuse_while_starting(self) -> None:
        if self._view.get("state") == "starting":
            raise ConfigError("the last preview is being started. Wait until it has.")

    async def _count(self, repair: Repair) -> None:
        try:
            self._show(await self._background.run(repair.preview))
        except SemelError as error:
            self._view |= {"state": "failed", "error": str(error)}

    async def _start(self, repair: Repair, order: Start) -> None:
        shown, recounted, fresh = self._view["plan"], self._view["changed"], time.monotonic() - self._ready < FRESH
        approved = False

        def approve(plan: Json) -> bool:
            nonlocal approved
            approved = repair.keeps_to(shown, plan, recounted=recounted) if fresh else _figures(plan) == _figures(shown)
            return approved

        try:
            plan = await self._background.run(partial(repair.start, order=order, approve=approve))
        except SemelError as error:
            said = "It may have been stored: look at Repairs before you try again." if approved else "Nothing started."
            self._view |= {"state": "failed", "error": f"{str(error).rstrip('.')}. {said}"}
        else:
            if plan["id"]:
                self._view |= {"state": "started", "plan": plan}
            else:
                self._show(plan)
                self._view |= {"id": uuid.uuid4().hex, "changed": True}
        self._on_start()

    def _show(self, plan: Json) -> None:
        self._view |= {"state": "counted", "plan": plan}
        self._ready = time.monotonic()


def own_calls(plan: Json) -> list[int]:
    """By step, without those for later events, which live events keep adding to."""
    return [each["calls"] - each["later"] for each in plan["calls"]]


def _figures(plan: Json) -> Json:
    """The words for what a plan cannot know have times in them, which move with retention."""
    return plan | {"at": None, "unknown": bool(plan.get("unknown"))}
