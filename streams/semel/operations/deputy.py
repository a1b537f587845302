"""Own a ledger partition in a worker's place, to record events as completed without running them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Self

from semel.core.errors import Invalid
from semel.engine.commit.committer import announce, commit, sealed_changes
from semel.engine.outages import raise_if_outage
from semel.engine.schedule import once
from semel.engine.schedule.job import Job
from semel.engine.scope import Scope
from semel.engine.takeover.positions import pin_manifest, settle_positions
from semel.layout import Layout
from semel.ledger.formats import SEEN
from semel.ledger.ledger import Checkpoint
from semel.ledger.store import Store
from semel.log import LATEST, NO_ID, Log, TopicPartition, Writer
from semel.operations.copies import restored
from semel.operations.selection import Key


class Adopter:
    """It fences as a worker does, so a worker that starts meanwhile takes over, and the next `commit` fails."""

    def __init__(self, scope: Scope, checkpoint: Checkpoint, writer: Writer) -> None:
        self.scope = scope
        self._checkpoint = checkpoint
        self._writer = writer

    @classmethod
    async def take_over(
        cls, log: Log, layout: Layout, number: int, store: Store, run: str, now: Callable[[], float]
    ) -> Self:
        writer = await log.fence(layout.transactional_id(number))
        ends = await announce(log, writer, layout, number, run, now())
        scope, checkpoint = await restored(log, layout, number, store, run, now, ends)
        progress = scope.ledger.progress
        if pin_manifest(scope):
            [end] = (await log.offsets([TopicPartition(layout.settings.control_topic, 0)], LATEST)).values()
            progress.born = progress.commands = end
        if any(topic.replaces(progress.topics.get(name)) for name, topic in layout.topics.items()):
            await settle_positions(scope)  # it drops the offsets of a topic that was made anew
        return cls(scope, checkpoint, writer)

    def begin_at(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Go on from these offsets, and never run a record below them."""
        layout, progress = self.scope.layout, self.scope.ledger.progress
        adopted = {place.topic for place in offsets}
        for place in layout.source_places(self.scope.number):
            if place.topic in adopted:  # so a partition that has no offset is read from its first record
                progress.topics[place.topic] = layout.topics[place.topic].id or NO_ID
            if (offset := offsets.get(place)) is not None:
                name = str(place)
                progress.positions[name] = offset
                progress.barrier[name] = max(offset, progress.barrier.get(name, 0))
                progress.furthest[name] = max(offset, progress.furthest.get(name, 0))

    def complete(self, jobs: Sequence[Job]) -> int:
        """Returns how many of their keys were new."""
        scope, new = self.scope, dict[bytes, Job]()
        for job, seen in zip(jobs, scope.ledger.get_many([job.id for job in jobs]), strict=True):
            if seen is None:
                new.setdefault(job.id, job)
        stages = [stage for stage in scope.pipeline.stages if stage.once_per]
        for job in new.values():
            scope.ledger.seen[job.id] = scope.stamp(job.record.timestamp)[0] + job.fingerprint
            for stage in stages:
                try:
                    if stage.when is None or stage.when.holds(job):
                        once.take(scope, once.mark(stage, job), job)
                except Invalid as error:
                    raise_if_outage(error)
        scope.outbox.note_all("adopted", list(new.values()))
        return len(new)

    def remember(self, keys: Sequence[Key]) -> list[Key]:
        """Returns those that were new."""
        ledger, (stamp, _) = self.scope.ledger, self.scope.stamp()
        ids = {SEEN + self.scope.pipeline.digest(key): key for key in keys}
        new = [id for id, seen in zip(ids, ledger.get_many(list(ids)), strict=True) if seen is None]
        ledger.seen.update(dict.fromkeys(new, stamp))
        return [ids[id] for id in new]

    async def commit(self) -> None:
        scope, layout = self.scope, self.scope.layout
        records, _ = scope.outbox.seal()
        records |= sealed_changes(scope)
        if records:
            # No offsets are mirrored: the app's group may be the one that a second attempt has to adopt from.
            await commit(scope.log, self._writer, layout, records, {})
        scope.ledger.committed(self._checkpoint)
        if scope.ledger.unwritable is not None:
            raise scope.ledger.unwritable
