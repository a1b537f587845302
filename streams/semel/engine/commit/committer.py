"""Commit a transaction to a ledger, and see that it shows.

Kafka 4.3 and 4.4 can acknowledge a commit and never write its markers, if a partition has no leader at that moment
(KAFKA-20734). Its records then share the fate of the writer's next transaction, which may be aborted. A call made
under such a claim would be made again.
"""

import asyncio
import math
from collections.abc import Iterable, Mapping
from itertools import repeat

from semel.core.json import dumps
from semel.engine.scope import Scope
from semel.layout import Layout
from semel.ledger.formats import OWNER
from semel.log import LATEST, Log, LogError, Outgoing, TopicPartition, Writer

_PATIENCE = 10.0


async def announce(
    log: Log, writer: Writer, layout: Layout, number: int, run: str, now: float
) -> dict[TopicPartition, int]:
    """Commit a new owner's record to both changelogs. It restores through the ends that this returns."""
    record = [(OWNER, dumps({"run": run, "at": now}), ())]
    return await commit(
        log,
        writer,
        layout,
        {TopicPartition(layout.seen, number): record, TopicPartition(layout.open, number): record},
        {},
    )


def sealed_changes(scope: Scope) -> dict[TopicPartition, Iterable[Outgoing]]:
    """Seal the ledger, and give its changes as changelog records."""
    changelogs = zip((scope.layout.seen, scope.layout.open), scope.ledger.seal(), strict=True)
    return {
        TopicPartition(topic, scope.number): zip(each, each.values(), repeat([])) for topic, each in changelogs if each
    }


async def commit(
    log: Log,
    writer: Writer,
    layout: Layout,
    records: Mapping[TopicPartition, Iterable[Outgoing]],
    offsets: Mapping[TopicPartition, int],
) -> dict[TopicPartition, int]:
    """Returns the ends of what got records, once the changelogs show them. Nobody else can hold those back."""
    ends = await writer.commit(records, layout.group, offsets)
    own = changelog_ends(layout, ends)
    time = asyncio.get_running_loop().time
    limit, pause = time() + _PATIENCE, 0.001
    while not await _show(log, own):
        if time() > limit:
            raise LogError("Kafka acknowledged a transaction and does not show it")
        await asyncio.sleep(pause := min(2 * pause, 0.25))
    return ends


def changelog_ends(layout: Layout, ends: Mapping[TopicPartition, int]) -> dict[TopicPartition, int]:
    return {place: end for place, end in ends.items() if place.topic in (layout.seen, layout.open)}


class Written:
    """How far commits have written. Each partition gets its marker in its own time."""

    def __init__(self) -> None:
        self._time = asyncio.get_running_loop().time
        self._ends: dict[TopicPartition, int] = {}
        self._due = -math.inf

    def add(self, ends: Mapping[TopicPartition, int]) -> None:
        self._ends |= {place: max(end, self._ends.get(place, 0)) for place, end in ends.items()}
        self._due = self._time() + _PATIENCE

    async def shows(self, log: Log) -> bool:
        """Whether readers see it all, or it is no use waiting: another's open transaction may hide it for long."""
        return self._time() > self._due or await _show(log, dict(self._ends))


async def _show(log: Log, ends: Mapping[TopicPartition, int]) -> bool:
    return not ends or all(end >= ends[place] for place, end in (await log.offsets(ends, LATEST)).items())
