"""Write again what still matters in the control topic, and later delete all before that."""

import math
from collections.abc import Collection, Sequence

from semel.core.commands import Command
from semel.core.errors import ConfigError
from semel.core.settings import Settings
from semel.engine.control.topic import Control
from semel.engine.host import Host
from semel.ledger.formats import OWNER, PROGRESS, Progress
from semel.ledger.owners import predates_erasing
from semel.log import EARLIEST, TopicPartition
from semel.log.compacted import last_values
from semel.log.control import kept

_AT_ONCE = 32


class Trimmer:
    """Its times are times of day, and infinite where nothing is due."""

    def __init__(self, host: Host, settings: Settings, control: Control, pipelines: Sequence[str]) -> None:
        self._host = host
        self._log = host.log
        self._settings = settings
        self._control = control
        self._pipelines = pipelines
        self._purged = 0

    @property
    def trim_due(self) -> float:
        """So soon that its purge is in time."""
        retention = self._settings.retention
        interval = max(retention.control - retention.grace - 2 * retention.tick, retention.grace)
        return (self._control.contents.oldest or math.inf) + interval

    @property
    def purge_due(self) -> float:
        contents = self._control.contents
        unpurged = contents.trim if self._purged < contents.trimmed else None
        return unpurged.at + self._settings.retention.grace if unpurged else math.inf

    async def queued(self) -> set[int]:
        """The offsets of the commands that some partition has yet to apply, whether or not this app still has it."""
        control, contents, found = self._control, self._control.contents, set[int]()
        for pipeline in {address[0] for address, offsets in contents.offsets.items() if address and offsets}:
            try:
                positions = await self._positions(pipeline) if isinstance(pipeline, str) else {}
            except ConfigError:  # this worker may not read that ledger
                addresses = [address for address in contents.offsets if address[:1] == (pipeline,)]
                found.update(contents.between(addresses, 0, control.end))
                continue
            for number, position in positions.items():
                found.update(contents.between([(pipeline,), (pipeline, number)], position, control.end))
        return found

    async def trim_if_upgraded(self) -> None:
        await self._check_upgraded()
        await self.trim()

    async def trim(self, done: Collection[int] = ()) -> None:
        """`done` are the offsets of the erasures that have run their course, and of their `settled` record."""
        log, control = self._log, self._control
        await control.catch_up()
        contents, before = control.contents, control.end
        record = Command("trim", self._host.run, self._host.now(), offsets={"before": before})
        # Not in a transaction: if this worker died in one, every later pause would be hidden until that timed out.
        pauses = contents.board.switches.values()
        outgoing = [kept(record, offset, each, in_force=each in pauses) for offset, each in contents.board.lasting]
        under_way = {*contents.erasures, *(contents.settled or ())[:1]}.difference(done)
        offsets = sorted(offset for offset in under_way | await self.queued() if offset < before)
        async for offset, command in control.read_at(offsets):
            outgoing.append(kept(record, offset, command))
            if len(outgoing) >= _AT_ONCE:
                await log.append({control.place: outgoing})
                outgoing = []
        await log.append({control.place: [*outgoing, (None, record.encode(), ())]})
        await control.catch_up()

    async def purge(self) -> None:
        """What the last trim has dealt with, and the notices that have been posted."""
        log, place, before = self._log, self._control.place, self._control.contents.trimmed
        if (await log.offsets([place], EARLIEST))[place] < before:
            await self._check_upgraded()
            await log.purge({place: before})
        for name, topic in (await log.topics([self._settings.notice_topic]) if self._settings.notify else {}).items():
            posted = await log.group_offsets(name, [TopicPartition(name, n) for n in range(topic.partitions)])
            await log.purge({place: each.offset for place, each in posted.items()})
        self._purged = before

    async def _check_upgraded(self) -> None:
        for pipeline in self._pipelines:
            owners = await last_values(self._log, self._settings.open_topic(pipeline), OWNER)
            if any(map(predates_erasing, owners.values())):
                raise ConfigError(f'The control topic is not trimmed while an earlier release runs "{pipeline}".')

    async def _positions(self, pipeline: str) -> dict[int, int]:
        """Each partition's next command. One that has never run is left out, as it will heed no earlier one."""
        found = await last_values(self._log, self._settings.open_topic(pipeline), PROGRESS)
        return {number: Progress.decode(data).commands for number, data in found.items() if data}
