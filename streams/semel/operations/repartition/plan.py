"""Work out the new ledger from the old one, on the temporary disk. It changes nothing in Kafka."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from semel.core import audit
from semel.core.errors import SemelError
from semel.core.settings import Settings
from semel.ledger.formats import ENTRY, Progress
from semel.log import EARLIEST, LATEST, NO_ID, Log, Outgoing, Topic, TopicPartition
from semel.operations.copies import OnProgress
from semel.operations.repartition import marks
from semel.operations.repartition.backlog import Backlog
from semel.operations.repartition.commands import Queue
from semel.operations.repartition.former import Former
from semel.operations.repartition.keys import Keys
from semel.operations.repartition.lanes import Lanes, dropped_entries
from semel.operations.repartition.partitioner import partitioner_of
from semel.operations.repartition.routed import Rerouter
from semel.operations.repartition.workspace import Workspace
from semel.pipeline.pipeline import Pipeline

_SECOND_COPY = "its topic had grown, and its key was in another partition"


@dataclass
class Summary:
    """What is carried over."""

    before: int
    after: int
    changes: bool = True  # or else the ledger was as asked for already
    resumed: bool = False  # from the copy that an earlier run left
    keys: int = 0  # that have finished
    states: int = 0  # of lanes: guards, `once_per` values and the like
    records: int = 0  # of the new `seen`, with the spare copies of keys
    open: dict[str, int] = field(default_factory=dict)  # by status
    dropped: int = 0  # the open events that were second copies, in a partition that did not know their keys
    routed: int = 0  # the records that wait in the lane topic
    commands: int = 0  # that are queued
    partitioner: str | None = None  # of a `partitioned` pipeline's producers, if it is known
    moved: int = 0  # its unread events that are stored, because their lanes have another partition now
    stopped_repairs: list[str] = field(default_factory=list)


class Plan:
    def __init__(
        self, log: Log, settings: Settings, pipeline: Pipeline, partitions: int, workspace: Workspace, former: Former
    ) -> None:
        self._log = log
        self._settings = settings
        self._pipeline = pipeline
        self._partitions = partitions
        self._sources: dict[str, Topic] = {}
        self._marks: dict[int, int] = {}
        self._unjudged: dict[str, int] = {}
        self._grown_at: dict[str, int] = {}
        self.workspace = workspace
        self.former = former
        self.keys = Keys(workspace, former, pipeline, partitions)
        self.summary = Summary(former.partitions, partitions)

    async def make(self, now: float, on_progress: OnProgress, *, resumed: bool, partitioner: str | None) -> None:
        log, settings, pipeline, partitions = self._log, self._settings, self._pipeline, self._partitions
        workspace, former, summary = self.workspace, self.former, self.summary
        summary.resumed, self._sources = resumed, await log.topics(pipeline.topics)
        for name in {*pipeline.topics} - self._sources.keys():
            raise SemelError(f'the topic "{name}" does not exist, so its positions cannot be shared out. Create it.')
        queue = await self.queue()
        summary.stopped_repairs = queue.unfinished_repairs()
        can_run = not former.partitioned or all(each.partitions == former.partitions for each in self._sources.values())
        if summary.stopped_repairs and can_run and not resumed:
            id = summary.stopped_repairs[0]
            raise SemelError(
                f"{id} has not ended, and its items are sorted for {former.partitions} partitions. Run the workers "
                f"as they were until it has, or end it sooner with `semel cancel {pipeline.name} {id}`."
            )

        marks.forget_remade(former, self._sources)
        self.keys.drop_stand_ins()
        if pipeline.partitioned:
            starts, before = await self._starts(), former.partitions or partitions
            needed = bool(pipeline.order_by) and before != partitions and await self._has_unfinished(starts)
            summary.partitioner = await partitioner_of(log, pipeline.topics[0], before, partitioner, needed=needed)
        lanes = Lanes(workspace, self.keys, pipeline, partitions, summary.partitioner, now)
        lanes.move(on_progress)
        if pipeline.partitioned:
            backlog = Backlog(workspace, former, self.keys, lanes, settings, pipeline, now)
            ends = await backlog.settle(log, starts, on_progress)
            self._grown_at = {str(place): end for place, end in ends.items() if end}
            summary.moved = backlog.moved
        rerouter = Rerouter(workspace, former, settings, pipeline, partitions)
        await rerouter.run(on_progress)
        marks.move_marks(workspace, partitions)
        self._marks, self._unjudged = lanes.marks, rerouter.unjudged

        on_progress("Counting the keys", 0, 1)
        summary.records = sum(1 for _ in self.keys.records())
        summary.keys, summary.states = self.keys.finished, self.keys.states
        summary.open, summary.dropped, summary.routed = dict(lanes.statuses), lanes.dropped, rerouter.count
        summary.commands = len({command.id for command in queue.readdressed(self.keys, partitions)})

    async def queue(self) -> Queue:
        return await Queue.read(self._log, self._settings, self._pipeline, self.workspace, self.former)

    def records(self) -> Iterator[tuple[TopicPartition, Outgoing]]:
        """All but each partition's birth, manifest and progress."""
        settings, name = self._settings, self._pipeline.name
        topics = {
            settings.seen_topic(name): self.keys.records(),
            settings.open_topic(name): self.workspace.open_records(),
            settings.lane_topic(name): self.workspace.lane_records(),
        }
        places = {topic: [TopicPartition(topic, n) for n in range(self._partitions)] for topic in topics}
        return chain.from_iterable(((places[topic][n], each) for n, each in some) for topic, some in topics.items())

    def audit_lines(self, now: float, run: str) -> Iterator[bytes]:
        audited, name = self._settings.audited, self._pipeline.name
        for entry in dropped_entries(self.workspace):
            lane = audited(entry.lane) if self._pipeline.order_by else ()
            yield audit.record(now, name, run, "duplicate", audited(entry.key), entry.source, lane, reason=_SECOND_COPY)

    def progress(self, number: int, lane_topic: Topic | None, control_end: int) -> Progress:
        partitioned, name = self._pipeline.partitioned, self._settings.lane_topic(self._pipeline.name)
        progress = marks.progress_of(
            self.former, self._sources, number, self._partitions, self._unjudged, partitioned=partitioned
        )
        progress.lanes, progress.partitioner = self._marks.get(number, 0), self.summary.partitioner
        progress.grown_at = self._grown_at
        progress.commands = progress.rebuilt = control_end
        if not self.former.progress:
            progress.born = control_end
        if lane_topic is not None:
            progress.topics[name], progress.positions[str(TopicPartition(name, number))] = lane_topic.id or NO_ID, 0
        return progress

    async def _has_unfinished(self, starts: dict[TopicPartition, int]) -> bool:
        ends = await self._log.offsets(starts, LATEST)
        return any(self.workspace.old(ENTRY)) or any(start < ends[place] for place, start in starts.items())

    async def _starts(self) -> dict[TopicPartition, int]:
        """Where each partition of a `partitioned` source will be read from, as its next owner will settle that."""
        log, starts = self._log, dict[TopicPartition, int]()
        for number in range(self._partitions):
            place, progress = TopicPartition(self._pipeline.topics[0], number), self.progress(number, None, 0)
            if (position := progress.positions.get(str(place))) is None:
                start = None if place.topic in progress.topics else self._pipeline.start
                position = (await log.offsets([place], EARLIEST if start is None else start))[place]
            elif outside := (await log.group_offsets(progress.group, [place]) if progress.group else {}).get(place):
                position = position if outside.ours else outside.offset
            starts[place] = position
        return starts
