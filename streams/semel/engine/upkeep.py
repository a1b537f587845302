"""An app's chores on its topics, which one worker does: set their retention, finish erasures, trim the control topic.

All that they go by is in Kafka, so any worker can go on from there, and two at once lose nothing.
"""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from semel.core.errors import ConfigError, SemelError
from semel.engine.control.topic import Control
from semel.engine.control.trimmer import Trimmer
from semel.engine.erase.scrubber import Scrubber
from semel.engine.host import Host
from semel.engine.runner import Runner
from semel.layout import chosen_retention
from semel.log.configs import alter_command
from semel.log.trouble import Trouble

logger = logging.getLogger("semel")

_LOOK = 5.0


class Upkeep:
    def __init__(self, host: Host, control: Control, runners: Sequence[Runner]) -> None:
        pipelines = {runner.layout.pipeline.name: runner.layout.pipeline for runner in runners}
        self._log = host.log
        self._now = host.now
        self._first = first = min(runners, key=lambda runner: runner.layout.pipeline.name)
        self._settings = settings = first.layout.settings
        self._trimmer = Trimmer(host, settings, control, list(pipelines))
        self._scrubber = Scrubber(host, settings, control, pipelines, self._trimmer, lambda: first.leads)
        self._trouble = Trouble()
        self._retention_set = False
        self._not_before = -math.inf

    @property
    def leads(self) -> bool:
        return self._first.leads

    @property
    def next_due(self) -> float | None:
        """The time of day of its next step for an erasure, or for a trim that has begun."""
        due = min(self._trimmer.purge_due, self._scrubber.next_due)
        return None if due == math.inf else max(due, self._not_before, self._now())

    async def begin(self) -> None:
        """A worker that runs until it is idle may never come to its chores."""
        with suppress(SemelError):  # the chore tries again, and says why
            await self._set_retention()

    async def serve(self) -> None:
        while True:
            await asyncio.sleep(min(_LOOK, self._settings.retention.tick))
            if self._first.leads and self._now() >= self._not_before:
                await self._look()

    async def _look(self) -> None:
        trimmer, scrubber, retention, now = self._trimmer, self._scrubber, self._settings.retention, self._now
        chores: Sequence[tuple[Callable[[], Awaitable[None]], Callable[[], bool]]] = (
            (self._set_retention, lambda: not self._retention_set),
            (trimmer.purge, lambda: trimmer.purge_due <= now()),
            (scrubber.step, lambda: scrubber.next_due <= now()),
            (trimmer.trim_if_upgraded, lambda: trimmer.trim_due < now()),
        )
        pause = retention.tick
        for chore, is_due in chores:
            if is_due():
                try:
                    await chore()
                except SemelError as error:  # a missing ACL too: a deployment from before these chores has none
                    self._trouble.report(error)
                    pause = retention.grace if isinstance(error, ConfigError) else pause
                self._not_before = now() + pause

    async def _set_retention(self) -> None:
        for topic, wanted in chosen_retention(self._settings).items():
            actual = await self._log.config(topic)
            if changes := {name: value for name, value in wanted.items() if actual.get(name) != value}:
                try:
                    await self._log.alter(topic, changes)
                    logger.info('The topic "%s" now has retention.ms=%s.', topic, wanted["retention.ms"])
                except ConfigError as refusal:
                    fix = alter_command(self._settings.broker, topic, changes)
                    logger.warning("`retention` is not in force. %s Or run: %s", refusal, fix)
        self._retention_set = True
