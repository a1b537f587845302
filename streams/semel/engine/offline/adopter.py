"""Own a ledger partition in a worker's place, to record events as completed without running them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

from semel.core.errors import Invalid
from semel.engine.clock import Clock
from semel.engine.commit.committer import Committer
from semel.engine.decode.batch import Batch
from semel.engine.event import Name
from semel.engine.outages import raise_if_outage
from semel.engine.replica import Replica
from semel.engine.schedule import once
from semel.engine.takeover.positions import settle_positions
from semel.engine.takeover.restore import Restorer
from semel.layout import Layout
from semel.ledger.ledger import key_ids
from semel.ledger.store import Store
from semel.log import LATEST, NO_ID, Log, TopicPartition


class Adopter:
    """It fences as a worker does, so a worker that starts meanwhile takes over, and the next `commit` fails."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._layout = replica.layout
        self._ledger = replica.ledger
        self.note = replica.transaction.note
        #: The adoptions that have not finished, by their options.
        self.unfinished = replica.ledger.progress.adopting

    @classmethod
    async def take_over(
        cls, log: Log, layout: Layout, number: int, store: Store, run: str, now: Callable[[], float]
    ) -> Self:
        committer = Committer(log, await log.fence(layout.transactional_id(number)), layout, number)
        restorer = Restorer(log, layout, number, store, now)
        await restorer.restore(await committer.announce(run, now()))
        replica = Replica(layout, number, restorer, committer, run, Clock(now), 0)
        [end] = (await log.offsets([TopicPartition(layout.settings.control_topic, 0)], LATEST)).values()
        replica.pin_manifest(end)
        progress = replica.ledger.progress
        if any(topic.replaces(progress.topics.get(name)) for name, topic in layout.topics.items()):
            await settle_positions(log, layout, number, progress)  # it drops the offsets of a topic that was made anew
        return cls(replica)

    def begin_at(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Go on from these offsets, and never run a record below them."""
        layout, progress = self._layout, self._ledger.progress
        adopted = {place.topic for place in offsets}
        for place in layout.source_places(self._replica.number):
            if place.topic in adopted:  # so a partition that has no offset is read from its first record
                progress.topics[place.topic] = layout.topics[place.topic].id or NO_ID
            if (offset := offsets.get(place)) is not None:
                name = str(place)
                progress.positions[name] = offset
                progress.barrier[name] = max(offset, progress.barrier.get(name, 0))
                progress.furthest[name] = max(offset, progress.furthest.get(name, 0))

    def complete(self, batch: Batch) -> int:
        """Returns how many of their keys were new."""
        ledger, new = self._ledger, dict[bytes, int]()
        for index, seen in enumerate(ledger.get_many(list(batch.ids))):
            if seen is None:
                new.setdefault(batch.ids[index], index)
        batch = batch.only(list(new.values()))
        stages = [stage for stage in self._layout.pipeline.stages if stage.once_per]
        for index, (id, event) in enumerate(zip(batch.ids, batch, strict=True)):
            ledger.remember([id], batch.fingerprints[index : index + 1], event.record.timestamp)
            for stage in stages:
                try:
                    if stage.when is None or stage.when.holds(event):
                        once.take(ledger, once.value_key(stage, event), id)
                except Invalid as error:
                    raise_if_outage(error)
        self._replica.transaction.note_batch("adopted", batch)
        return len(new)

    def remember(self, keys: Sequence[Name]) -> list[Name]:
        """Returns those that were new."""
        ids = dict(zip(key_ids(keys, self._layout.pipeline.key_version), keys, strict=True))
        new = [id for id, seen in zip(ids, self._ledger.get_many(list(ids)), strict=True) if seen is None]
        self._ledger.remember(new)
        return [ids[id] for id in new]

    async def commit(self) -> None:
        # No offsets are mirrored: the app's group may be the one that a second attempt has to adopt from.
        await self._replica.commit({})
        if self._ledger.unwritable is not None:
            raise self._ledger.unwritable
