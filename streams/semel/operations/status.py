"""How each pipeline stands: its lag, its owners, its pauses, its outages and what it has open."""

import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from semel.core.commands import Command
from semel.core.settings import Settings
from semel.ledger.formats import Entry
from semel.ledger.outages import Outage, read_outages
from semel.log import EARLIEST, LATEST, Log
from semel.operations.ledgers import places_of, snapshots
from semel.operations.pauses import pauses
from semel.pipeline.pipeline import Pipeline

_Kind = tuple[str, str | None, str | None]  # status, step and error


@dataclass(frozen=True)
class Group:
    """The open events that have one status, step and error."""

    status: str
    step: str | None
    error: str | None
    count: int
    oldest: float  # when the first of them got its status


@dataclass(frozen=True)
class Owner:
    """The run that last took some partitions over."""

    run: str
    partitions: list[int]
    since: float


@dataclass(frozen=True)
class PipelineStatus:
    pipeline: str
    pauses: list[Command]
    #: Offsets that are yet to be read. None until a worker has settled where the pipeline starts.
    source_lag: int | None = None
    lane_lag: int | None = None
    group: str | None = None  # the consumer group that mirrors its positions
    owners: list[Owner] = field(default_factory=list)
    open: list[Group] = field(default_factory=list)  # the largest first
    outages: list[Outage] = field(default_factory=list)  # the oldest first


async def status(log: Log, settings: Settings, pipelines: Iterable[Pipeline]) -> list[PipelineStatus]:
    paused = await pauses(log, settings)
    return [
        await _status(log, settings, pipeline, [each for each in paused if each.pipeline in (None, pipeline.name)])
        for pipeline in pipelines
    ]


async def _status(log: Log, settings: Settings, pipeline: Pipeline, pauses: list[Command]) -> PipelineStatus:
    counts: Counter[_Kind] = Counter()
    oldest: dict[_Kind, float] = {}
    positions: dict[str, int] = {}
    owners: dict[str, Owner] = {}
    outages: list[Outage] = []
    group = None
    async for snapshot in snapshots(log, settings, pipeline, _summary):
        for kind, since in snapshot.entries.values():
            counts[kind] += 1
            oldest[kind] = min(since, oldest.get(kind, since))
        positions |= snapshot.progress.positions
        group = snapshot.progress.group or group
        if snapshot.run and snapshot.taken_at is not None:
            owner = owners.setdefault(snapshot.run, Owner(snapshot.run, [], snapshot.taken_at))
            owner.partitions.append(snapshot.number)
        if snapshot.outages:
            run, found = read_outages(snapshot.outages)
            outages += found if run == snapshot.run else ()  # an owner of an earlier release leaves it there
    if not positions:
        return PipelineStatus(pipeline.name, pauses)
    return PipelineStatus(
        pipeline.name,
        pauses,
        source_lag=await lag(log, pipeline.topics, positions),
        lane_lag=await lag(log, [] if pipeline.partitioned else [settings.lane_topic(pipeline.name)], positions),
        group=group,
        owners=list(owners.values()),
        open=[Group(*kind, count, oldest[kind]) for kind, count in counts.most_common()],
        outages=_earliest(outages),
    )


def _earliest(outages: list[Outage]) -> list[Outage]:
    """One for each thing that waits, from the partition that met it first."""
    first: dict[str, Outage] = {}
    for outage in sorted(outages, key=lambda each: each.since):
        first.setdefault(outage.subject, outage)
    return list(first.values())


def _summary(entry: Entry) -> tuple[_Kind, float] | None:
    if entry.is_placeholder:
        return None
    # Interned, because thousands of events tend to fail with one long text.
    step, error = (text and sys.intern(text) for text in (entry.step, entry.error))
    return (sys.intern(entry.status), step, error), entry.since


async def lag(log: Log, topics: list[str], positions: dict[str, int]) -> int:
    """How many of these topics' offsets lie past the positions."""
    places = [place for topic in topics for place in await places_of(log, topic)]
    starts, ends = await log.offsets(places, EARLIEST), await log.offsets(places, LATEST)
    return sum(max(0, ends[place] - max(starts[place], positions.get(str(place), 0))) for place in places)
