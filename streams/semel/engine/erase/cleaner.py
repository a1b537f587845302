"""An app's chores on its topics, which one worker does: finish erasures, and keep the control topic short.

Kafka neither compacts nor deletes a partition's open segment, and closes that only at a write that comes `segment.ms`
after its first. So once every partition has applied an erasure, the cleaner notes that it is `settled`, waits for that
long, and writes to each partition. All that it knows is in the control topic, so any worker can go on from there.
"""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from semel.core import audit
from semel.core.commands import Command
from semel.core.errors import ConfigError, Invalid, SemelError
from semel.engine.control import trimming
from semel.engine.control.topic import Control
from semel.engine.erase import letters
from semel.engine.erase.repairs import oldest_repair
from semel.engine.erase.rights import obstacle
from semel.engine.host import Host
from semel.engine.runner import Runner
from semel.layout import chosen_retention, erasable_topics
from semel.ledger.erasures import Erasure
from semel.log import EARLIEST, TopicPartition
from semel.log.configs import alter_command, roll_time
from semel.log.trouble import Trouble

logger = logging.getLogger("semel")

_LOOK, _LONGEST_TICK = 5.0, 300.0
#: A trim is this old before its records are deleted, so that other workers have read them.
_LONGEST_GRACE = 3600.0


class Cleaner:
    def __init__(self, host: Host, control: Control, runners: Sequence[Runner]) -> None:
        self._log = host.log
        self._now = host.now
        self._run = host.run
        self._control = control
        self._pipelines = {runner.layout.pipeline.name: runner.layout.pipeline for runner in runners}
        self._first = min(runners, key=lambda runner: runner.layout.pipeline.name)
        self._settings = settings = self._first.layout.settings
        self._tick = min(settings.retention.erased / 96, _LONGEST_TICK)
        self._grace = min(settings.retention.erased / 24, _LONGEST_GRACE)
        self._trouble = Trouble()
        self._retention_set = False
        self._purged = 0
        self._not_before = -math.inf

    @property
    def next_due(self) -> float | None:
        """The time of day of its next step for an erasure, or for a trim that has begun."""
        contents = self._control.contents
        dues = [contents.trim.at + self._grace] if contents.trim and self._purged < contents.trimmed else []
        if contents.settled:
            dues.append(contents.settled[1].at + self._settings.retention.roll + self._tick)
        elif contents.erasures:
            dues.append(-math.inf)
        return max(min(dues), self._not_before, self._now()) if dues else None

    async def serve(self) -> None:
        while True:
            await asyncio.sleep(min(_LOOK, self._tick))
            if self._first.leads and self._now() >= self._not_before:
                await self._look()

    async def _look(self) -> None:
        chores: list[Callable[[], Awaitable[None]]] = []
        if not self._retention_set:
            chores.append(self._set_retention)
        if (due := self.next_due) is not None and due <= self._now():
            chores += [self._purge, self._finish_erasures, self._settle_erasures]
        if (oldest := self._control.contents.oldest) and oldest < self._now() - self._routine:
            chores.append(self._trim)
        pause = self._tick
        for chore in chores:
            try:
                await chore()
            except SemelError as error:  # a missing ACL too: a deployment from before these chores has none for them
                self._trouble.report(error)
                pause = self._grace if isinstance(error, ConfigError) else pause
            self._not_before = self._now() + pause

    @property
    def _routine(self) -> float:
        """A trim comes so often that its purge is in time."""
        return max(self._settings.retention.control - self._grace - 2 * self._tick, self._grace)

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

    async def _settle_erasures(self) -> None:
        control = self._control
        if control.contents.erasures and not control.contents.settled:
            known = dict(control.contents.erasures)
            applied = known.keys() - await trimming.queued(self._log, self._settings, control)
            for name in {known[offset] or "" for offset in applied}:
                began = await oldest_repair(self._log, self._settings, name)
                async for offset, command in control.read_at(sorted(at for at in applied if known[at] == name)):
                    if began <= command.at:
                        applied.remove(offset)
            if applied:
                record = replace(self._blank("settled"), offsets={str(offset): offset for offset in sorted(applied)})
                await self._log.append({control.place: [(None, record.encode(), ())]})
                await control.catch_up()

    async def _finish_erasures(self) -> None:
        log, settings, control = self._log, self._settings, self._control
        if control.contents.settled is None:
            return
        position, settled = control.contents.settled
        if (waited := self._now() - settled.at - self._tick) < settings.retention.roll:
            return
        offsets = sorted(control.contents.erasures.keys() & settled.offsets.values())
        commands = [command async for _, command in control.read_at(offsets)]
        places, late = await self._roll({command.pipeline or "" for command in commands}, waited)
        if not late.isdisjoint(await erasable_topics(log, settings, [])):
            return  # a pipeline's own topics are not waited for, or their settings would hold up the others' erasures
        if refusal := await obstacle(log, settings):  # moving the letters and then not purging would double them
            raise ConfigError(f"An erasure cannot be finished. {refusal}")
        versions = {name: pipeline.key_version for name, pipeline in self._pipelines.items()}
        sieve = letters.Sieve(settings, _erasures(commands), versions)
        expired = self._now() - (settings.retention.dead_letters or math.inf)
        for place in (place for place in places if place.topic == settings.dead_letter_topic):
            await letters.rewrite(log, place, sieve, expired, lambda: self._first.leads)
        error = f"the settings of {', '.join(sorted(late))} keep it for longer" if late else None
        lines = [
            audit.record(self._now(), c.pipeline, self._run, "scrubbed", command=c.id, error=error) for c in commands
        ]
        await log.append({TopicPartition(settings.audit_topic, 0): [(None, line, ()) for line in lines]})
        await trimming.trim(log, settings, control, self._blank("trim"), [position, *offsets])

    async def _roll(self, names: set[str], waited: float) -> tuple[list[TopicPartition], set[str]]:
        """Close the segments that were open `waited` seconds ago. Gives their places, and the topics not yet due."""
        log, settings = self._log, self._settings
        pipelines = [pipeline for name, pipeline in self._pipelines.items() if name in names]
        topics = await erasable_topics(log, settings, pipelines)
        due = [topic for topic in topics if roll_time(await log.config(topic)) <= waited]
        places = [TopicPartition(topic, number) for topic in due for number in range(topics[topic].partitions)]
        if places:
            writer = await log.fence(f"{settings.name}-{self._first.layout.pipeline.name}-cleaner")
            await writer.touch(places)
        return places, topics.keys() - due

    async def _purge_notices(self) -> None:
        """Those that have been posted."""
        topic = self._settings.notice_topic
        if self._settings.notify:
            places = [TopicPartition(topic, number) for number in range(self._first.layout.topics[topic].partitions)]
            posted = await self._log.group_offsets(topic, places)
            await self._log.purge({place: each.offset for place, each in posted.items()})

    async def _trim(self) -> None:
        if (oldest := self._control.contents.oldest) and oldest < self._now() - self._routine:
            await trimming.check_upgraded(self._log, self._settings, self._pipelines)
            await trimming.trim(self._log, self._settings, self._control, self._blank("trim"))

    async def _purge(self) -> None:
        contents, place = self._control.contents, self._control.place
        if (
            contents.trim
            and self._purged < (before := contents.trimmed)
            and contents.trim.at + self._grace <= self._now()
        ):
            if (await self._log.offsets([place], EARLIEST))[place] < before:
                await trimming.check_upgraded(self._log, self._settings, self._pipelines)
                await self._log.purge({place: before})
            await self._purge_notices()
            self._purged = before

    def _blank(self, action: Literal["settled", "trim"]) -> Command:
        return Command(action, self._run, self._now())


def _erasures(commands: Sequence[Command]) -> Iterator[tuple[str, Erasure]]:
    for command in commands:
        with suppress(Invalid):  # the owners have said so
            yield command.pipeline or "", Erasure.of(command.result)
