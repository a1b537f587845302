"""Get erased content out of the brokers' files.

Kafka neither compacts nor deletes a partition's open segment, and closes that only at a write that comes `segment.ms`
after its first. So once every partition has applied an erasure, this notes in the control topic that it is `settled`,
waits for that long, and writes to each partition.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from semel.core import audit
from semel.core.commands import Command
from semel.core.errors import ConfigError, Invalid
from semel.core.settings import Settings
from semel.engine.control.topic import Control
from semel.engine.control.trimmer import Trimmer
from semel.engine.erase import letters
from semel.engine.erase.repairs import oldest_repair
from semel.engine.erase.rights import obstacle
from semel.engine.host import Host
from semel.layout import erasable_topics
from semel.ledger.erasures import Erasure
from semel.log import WRITTEN, TopicPartition
from semel.log.configs import roll_time
from semel.pipeline.pipeline import Pipeline


class Scrubber:
    """`leads` says whether the work still falls to this worker."""

    def __init__(
        self,
        host: Host,
        settings: Settings,
        control: Control,
        pipelines: Mapping[str, Pipeline],
        trimmer: Trimmer,
        leads: Callable[[], bool],
    ) -> None:
        self._log = host.log
        self._now = host.now
        self._run = host.run
        self._settings = settings
        self._control = control
        self._pipelines = pipelines
        self._trimmer = trimmer
        self._leads = leads
        #: By a `settled` record's time, where the dead letters ended at the first try. Or each would move them again.
        self._ends: dict[float, dict[TopicPartition, int]] = {}

    @property
    def next_due(self) -> float:
        """The time of day of its next step. With no erasure under way, that is infinite."""
        contents, retention = self._control.contents, self._settings.retention
        if contents.settled:
            return contents.settled[1].at + retention.roll + retention.tick
        return -math.inf if contents.erasures else math.inf

    async def step(self) -> None:
        """Erasures that come meanwhile wait for the next round."""
        if settled := self._control.contents.settled:
            await self._finish(*settled)
        if self._control.contents.erasures and not self._control.contents.settled:
            await self._settle()

    async def _settle(self) -> None:
        control, known = self._control, dict(self._control.contents.erasures)
        applied = known.keys() - await self._trimmer.queued()
        for name in {known[offset] or "" for offset in applied}:
            began = await oldest_repair(self._log, self._settings, name)
            async for offset, command in control.read_at(sorted(at for at in applied if known[at] == name)):
                if began <= command.at:
                    applied.remove(offset)
        if applied:
            record = Command("settled", self._run, self._now(), offsets={str(at): at for at in sorted(applied)})
            await self._log.append({control.place: [(None, record.encode(), ())]})
            await control.catch_up()

    async def _finish(self, position: int, settled: Command) -> None:
        log, settings, control = self._log, self._settings, self._control
        offsets = sorted(control.contents.erasures.keys() & settled.offsets.values())
        commands = [command async for _, command in control.read_at(offsets)]
        waited = self._now() - settled.at - settings.retention.tick
        places, late = await self._roll({command.pipeline or "" for command in commands}, waited)
        if not late.isdisjoint(await erasable_topics(log, settings, [])):
            return  # a pipeline's own topics are not waited for, or their settings would hold up the others' erasures
        if refusal := await obstacle(log, settings):  # moving the letters and then not purging would double them
            raise ConfigError(f"An erasure cannot be finished. {refusal}")
        versions = {name: pipeline.key_version for name, pipeline in self._pipelines.items()}
        sieve = letters.Sieve(settings, _erasures(commands), versions)
        expired = self._now() - (settings.retention.dead_letters or math.inf)
        if settled.at not in self._ends:
            shares = [place for place in places if place.topic == settings.dead_letter_topic]
            self._ends = {settled.at: await log.offsets(shares, WRITTEN)}
        for place, end in self._ends[settled.at].items():
            await letters.rewrite(log, place, end, sieve, expired, self._leads)
        error = f"the settings or ACLs of {', '.join(sorted(late))} keep it for longer" if late else None
        lines = [
            audit.record(self._now(), c.pipeline, self._run, "scrubbed", command=c.id, error=error) for c in commands
        ]
        await log.append({TopicPartition(settings.audit_topic, 0): [(None, line, ()) for line in lines]})
        await self._trimmer.trim([position, *offsets])

    async def _roll(self, names: Collection[str], waited: float) -> tuple[list[TopicPartition], set[str]]:
        """Close the segments that were open `waited` seconds ago. Gives their places, and the topics that are left."""
        log, settings, hidden = self._log, self._settings, set[str]()
        topics = await erasable_topics(log, settings, [each for name, each in self._pipelines.items() if name in names])
        for name in {*names} - self._pipelines.keys():  # it was removed, or only other workers have it
            for topic_of in settings.seen_topic, settings.open_topic, settings.lane_topic, settings.repair_topic:
                try:
                    topics |= await log.topics([topic_of(name)])
                except ConfigError:
                    hidden.add(topic_of(name))
        due = [topic for topic in topics if roll_time(await log.config(topic)) <= waited]
        places = [TopicPartition(topic, number) for topic in due for number in range(topics[topic].partitions)]
        if places:
            writer = await log.fence(f"{settings.name}-{min(self._pipelines)}-scrubber")
            await writer.touch(places)
        return places, hidden | (topics.keys() - due)


def _erasures(commands: Sequence[Command]) -> Iterator[tuple[str, Erasure]]:
    for command in commands:
        with suppress(Invalid):  # the owners have said so
            yield command.pipeline or "", Erasure.of(command.result)
