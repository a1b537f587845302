"""The one routine that turns what is staged into a Kafka transaction, and sees that it shows.

Kafka 4.3 and 4.4 can acknowledge a commit and never write its markers, if a partition has no leader at that moment
(KAFKA-20734). Its records then share the fate of the writer's next transaction, which may be aborted. A call made
under such a claim would be made again. So a commit counts once the changelogs' last stable offsets have passed it.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import NamedTuple

from semel.engine.commit.transaction import Transaction
from semel.layout import Layout
from semel.ledger.changes import Changelogs, Checkpoint
from semel.ledger.formats import OWNER
from semel.ledger.owners import owner_record
from semel.log import Log, LogError, Outgoing, TopicPartition, Writer
from semel.log.stability import unstable_after

PATIENCE = 10.0

Offsets = Mapping[TopicPartition, int]


class Commit(NamedTuple):
    ends: dict[TopicPartition, int]  # the offset after its last record, wherever it wrote
    outcomes: Counter[str]  # of its audit records


class Committer:
    """For one ledger partition. With no `writer` it is a dry run, which writes to the local copy alone."""

    def __init__(self, log: Log, writer: Writer | None, layout: Layout, number: int) -> None:
        self._log = log
        self._writer = writer
        self._group = layout.group
        self.changelogs = TopicPartition(layout.seen, number), TopicPartition(layout.open, number)

    async def announce(self, run: str, now: float) -> dict[TopicPartition, int]:
        """Commit a new owner's record to both changelogs. It restores through the ends that this returns."""
        return await self._send(dict.fromkeys(self.changelogs, ((OWNER, owner_record(run, now), ()),)), {})

    async def commit(
        self, ledger: Changelogs, transaction: Transaction, checkpoint: Checkpoint, offsets: Offsets
    ) -> Commit:
        """All that is staged, with these offsets for the consumer group. It is sealed before anything is awaited."""
        began, (records, confirm) = transaction.now(), transaction.seal()
        for place, changes in zip(self.changelogs, ledger.seal(), strict=True):
            if changes:
                records[place] = zip(changes, changes.values(), repeat([]))
        ends: dict[TopicPartition, int] = {}
        if records or offsets:
            ends = await self._send(records, offsets)
            checkpoint.current_at = began
            checkpoint.offsets |= {place.topic: ends[place] for place in self.changelogs if place in ends}
            ledger.committed(checkpoint)
        return Commit(ends, confirm())

    async def _send(
        self, records: Mapping[TopicPartition, Iterable[Outgoing]], offsets: Offsets
    ) -> dict[TopicPartition, int]:
        ends = await self._writer.commit(records, self._group, offsets) if self._writer else {}
        own = {place: ends[place] for place in self.changelogs if place in ends}  # nobody else can hold these back
        if await unstable_after(PATIENCE, self._log, own):
            raise LogError("Kafka acknowledged a transaction and does not show it")
        return ends
