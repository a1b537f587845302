"""Read the ledger that is to be moved, and refuse one that is not whole or is not this pipeline's."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass, replace
from typing import Self

from semel.core.errors import ConfigError, SemelError
from semel.core.json import loads
from semel.core.manifest import Manifest, check_change
from semel.core.settings import Settings
from semel.engine import strays
from semel.ledger.formats import BIRTH, MANIFEST, PROGRESS, Progress
from semel.log import EARLIEST, LATEST, Log, Record, TopicPartition, read_until
from semel.operations.copies import OnProgress
from semel.operations.ledgers import offsets_of, places_of
from semel.operations.repartition.workspace import Workspace
from semel.pipeline.pipeline import Pipeline


@dataclass(frozen=True)
class Former:
    """By partition. One that no worker has run has no progress, and no manifest but for a repartition's mark."""

    manifests: dict[int, Manifest]
    progress: dict[int, Progress]

    @classmethod
    def of(cls, workspace: Workspace, pipeline: Pipeline) -> Self:
        manifests = {number: Manifest.decode(data) for number, data in workspace.values(MANIFEST).items()}
        for stored in manifests.values():
            wanted = pipeline.manifest(stored.partitions)
            if not pipeline.partitioned:  # routing keeps every key, unlike a change the other way
                stored = replace(stored, partitioned_by=None)
            check_change(pipeline.name, replace(stored, unfinished=None), wanted)
            if stored != wanted:
                raise ConfigError(
                    f"its ledger is at key_version {stored.key_version}. Repartition it with the definition that it "
                    "has, and change that afterwards."
                )
        return cls(manifests, {number: Progress.decode(data) for number, data in workspace.values(PROGRESS).items()})

    @property
    def partitions(self) -> int:
        """Its topics have more if someone has added partitions to them by hand."""
        return min((each.partitions for each in self.manifests.values()), default=0)

    @property
    def repartitions(self) -> int:
        return max((each.repartitions for each in self.manifests.values()), default=0)

    @property
    def partitioned(self) -> bool:
        return any(each.partitioned_by for each in self.manifests.values())

    def reader_of(self, place: TopicPartition) -> Progress:
        """The partition that keeps the position in a source partition."""
        return self.progress.get(place.partition % (self.partitions or 1)) or Progress()


async def read_ledger(
    log: Log, settings: Settings, pipeline: Pipeline, workspace: Workspace, on_progress: OnProgress
) -> Former:
    """Both changelogs, and what waits in the lane topic."""
    spans = await offsets_of(log, [settings.seen_topic(pipeline.name), settings.open_topic(pipeline.name)])
    async for place, records in read_spans(log, spans, "Reading the ledger", on_progress):
        workspace.add_changes(place.partition, records)
    former = Former.of(workspace, pipeline)
    _check_whole(former, workspace.values(BIRTH), {place.partition for place, span in spans.items() if span.start})
    if not former.partitioned:
        spans = await _unread_lanes(log, settings.lane_topic(pipeline.name), former)
        async for place, records in read_spans(log, spans, "Reading the lane topic", on_progress):
            stray = {each.offset for each in strays(records, former.repartitions)} if former.repartitions else ()
            workspace.add_routed(place.partition, (each for each in records if each.offset not in stray))
    return former


async def read_spans(
    log: Log, spans: dict[TopicPartition, range], doing: str, on_progress: OnProgress
) -> AsyncIterator[tuple[TopicPartition, list[Record]]]:
    done, total = 0, sum(map(len, spans.values()))
    for place, span in spans.items():
        cursor = log.cursor(place, span.start)
        async for records in read_until(cursor, span.stop):
            yield place, [record for record in records if record.offset < span.stop]
            on_progress(doing, done + min(cursor.position, span.stop) - span.start, total)
        done += len(span)


def _check_whole(former: Former, births: dict[int, bytes], cut: Collection[int]) -> None:
    for number in {*births, *former.manifests, *former.progress, *cut}:
        manifest, birth = former.manifests.get(number), births.get(number)
        if manifest and birth and number in former.progress:
            whole = loads(birth).get("repartitions", 0) == manifest.repartitions
        else:
            whole = not (birth or number in former.progress or number in cut or (manifest and manifest.repartitions))
        if not whole:
            raise SemelError(
                f"partition {number} of its ledger is not whole, and there is no copy of it: a topic was deleted, or "
                "has lost its start. Moving the rest would make events that have run look new."
            )


async def _unread_lanes(log: Log, topic: str, former: Former) -> dict[TopicPartition, range]:
    found, places = (await log.topics([topic])).get(topic), await places_of(log, topic)
    firsts, ends = await log.offsets(places, EARLIEST), await log.offsets(places, LATEST)
    spans = {place: range(firsts[place], ends[place]) for place in places}
    for number, progress in former.progress.items():
        place = TopicPartition(topic, number)
        if (position := progress.positions.get(str(place))) is None:
            continue
        remade = found is None or found.replaces(progress.topics.get(topic))
        if remade or place not in spans or not firsts[place] <= position <= ends[place]:
            raise SemelError(
                f"{place} has lost records that may not have been read. Start a worker with the former number of "
                "partitions, and do as `semel status` says."
            )
        spans[place] = range(position, ends[place])
    return spans
