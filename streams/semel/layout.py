"""The topics that an app needs: which they are, making them, and refusing ones that would lose state."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from semel.core.errors import ConfigError, within
from semel.core.manifest import repartition_advice, repartition_command, unfinished_repartition
from semel.core.settings import MIB, Settings
from semel.log import EARLIEST, LATEST, Log, Topic, TopicPartition
from semel.log.configs import LARGEST, LONGEST_LAG, TopicConfig
from semel.pipeline.pipeline import Pipeline

logger = logging.getLogger("semel")

DEFAULT_PARTITIONS = 8
REPLICAS = 3
_HOUR = 3_600_000
#: What an internal record may add to an event: headers, results and its place in the source.
_ROOM = 4 * MIB


@dataclass(frozen=True)
class Layout:
    """One pipeline's topics, as they are."""

    settings: Settings
    pipeline: Pipeline
    group: str  # the consumer group that mirrors its positions
    topics: dict[str, Topic]
    tombstones_last: float  # seconds
    largest_dead_letter: int

    @property
    def seen(self) -> str:
        return self.settings.seen_topic(self.pipeline.name)

    @property
    def open(self) -> str:
        return self.settings.open_topic(self.pipeline.name)

    @property
    def partitions(self) -> int:
        return self.topics[self.seen].partitions

    @property
    def sources(self) -> list[TopicPartition]:
        return [TopicPartition(name, n) for name in self.pipeline.topics for n in range(self.topics[name].partitions)]

    def transactional_id(self, number: int) -> str:
        return transactional_id(self.settings, self.pipeline, number)

    def source_places(self, number: int) -> list[TopicPartition]:
        """The owner of a ledger partition reads these, and keeps their positions in it."""
        counts = {name: self.topics[name].partitions for name in self.pipeline.topics}
        return [
            TopicPartition(name, n) for name, count in counts.items() for n in range(number, count, self.partitions)
        ]

    def lane_places(self, number: int) -> list[TopicPartition]:
        return (
            [] if self.pipeline.partitioned else [TopicPartition(self.settings.lane_topic(self.pipeline.name), number)]
        )

    def beside(self, topic: str, number: int) -> TopicPartition:
        """A ledger partition keeps to one partition of a shared topic, so its death hides no other's records."""
        return TopicPartition(topic, number % self.topics[topic].partitions)


def transactional_id(settings: Settings, pipeline: Pipeline, number: int) -> str:
    """Whoever writes a ledger partition fences the last writer by this, so all must agree on it."""
    return f"{settings.name}-{pipeline.name}-{number}"


def group_of(settings: Settings, pipeline: Pipeline, pipelines: Sequence[Pipeline], others: Collection[str]) -> str:
    """The app's group, unless something else in the app reads one of its topics. `others` are plain agents'."""
    shared = {topic for other in pipelines if other is not pipeline for topic in other.topics}.union(others)
    return settings.name if shared.isdisjoint(pipeline.topics) else f"{settings.name}-{pipeline.name}"


def ledger_topics(settings: Settings, pipeline: Pipeline) -> dict[str, TopicConfig]:
    """The topics that have one partition for each of the ledger's, with their settings."""
    size = _size(settings)
    changelog = size | {"cleanup.policy": "compact"}
    cleaning = {"delete.retention.ms": str(7 * 24 * _HOUR)} | compacting(settings)

    def segments(mebibytes: int) -> dict[str, str]:
        return {"segment.bytes": str(max(mebibytes * MIB, largest_record(settings)))}  # no record spans two

    # Only closed segments are cleaned. Confluent Cloud allows none under 50 MiB.
    small = segments(50) | {"segment.ms": str(_HOUR)}
    topics = {
        settings.seen_topic(pipeline.name): TopicConfig(changelog, cleaning | segments(128)),
        settings.open_topic(pipeline.name): TopicConfig(changelog, cleaning | small),
    }
    if not pipeline.partitioned:
        topics[settings.lane_topic(pipeline.name)] = TopicConfig(size | _FOREVER, segments(64) | rolling(settings))
    return topics


def repair_topics(settings: Settings, pipeline: Pipeline) -> dict[str, TopicConfig]:
    """The first repair makes it, with a partition for each of the ledger's."""
    return {settings.repair_topic(pipeline.name): TopicConfig(_size(settings) | _FOREVER, rolling(settings))}


def copy_topics(settings: Settings, pipeline: Pipeline) -> dict[str, TopicConfig]:
    """It exists while a repartition is under way, and holds the ledger as it was."""
    return {settings.copy_topic(pipeline.name): TopicConfig(_size(settings) | _FOREVER)}


def shared_topics(settings: Settings) -> dict[str, TopicConfig]:
    """No guarantee hangs on their settings, which are for their operator to choose."""
    size = _size(settings)
    lasting, chosen = size | _FOREVER | rolling(settings), chosen_retention(settings)
    topics = {settings.audit_topic: size, settings.dead_letter_topic: lasting}
    topics |= {settings.notice_topic: lasting} if settings.notify else {}
    return {topic: TopicConfig(wished=wished | chosen.get(topic, {})) for topic, wished in topics.items()}


def control_topics(settings: Settings) -> dict[str, TopicConfig]:
    return {settings.control_topic: TopicConfig(_FOREVER, rolling(settings))}


def chosen_retention(settings: Settings) -> dict[str, dict[str, str]]:
    """The settings that the option `retention` asks for by name, by topic."""
    retention, chosen = settings.retention, {}
    for topic, limit in (settings.audit_topic, retention.audit), (settings.dead_letter_topic, retention.dead_letters):
        if limit is not None:
            chosen[topic] = (
                {"retention.ms": "-1"} if limit == math.inf else {"retention.ms": _ms(limit)} | rolling(settings)
            )
    return chosen


async def erasable_topics(log: Log, settings: Settings, pipelines: Sequence[Pipeline]) -> dict[str, Topic]:
    """Those that an erasure takes content out of: the app's own, and those of these pipelines."""
    own = [topic for topic in (*shared_topics(settings), *control_topics(settings)) if topic != settings.audit_topic]
    found = await log.topics([*(topic for each in pipelines for topic in ledger_topics(settings, each)), *own])
    for pipeline in pipelines:
        with suppress(ConfigError):  # a user who may not see the topic has had no repair
            found |= await log.topics(repair_topics(settings, pipeline))
    return found


def compacting(settings: Settings) -> dict[str, str]:
    """Otherwise Kafka leaves old values in a changelog until half of it is new."""
    return {LONGEST_LAG: _ms(settings.retention.roll)}


def rolling(settings: Settings) -> dict[str, str]:
    """Kafka deletes whole segments, and never an open one that a purge has passed."""
    return {"segment.ms": _ms(settings.retention.roll)}


def durability(replicas: int) -> dict[str, str]:
    """A write that only one of three replicas has would be lost with that broker."""
    return {"min.insync.replicas": "2"} if replicas >= REPLICAS else {}


_FOREVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}


def _ms(seconds: float) -> str:
    return str(max(1, round(seconds * 1000)))


def _size(settings: Settings) -> dict[str, str]:
    return {LARGEST: str(largest_record(settings))}


def largest_record(settings: Settings) -> int:
    return settings.max_event_size + _ROOM


async def prepare(
    log: Log, settings: Settings, pipelines: Sequence[Pipeline], other_topics: Collection[str] = ()
) -> dict[str, Layout]:
    """Make the topics that are missing, check the ones that exist, and return each pipeline's layout."""
    maker = _Maker(log, settings)
    for pipeline in pipelines:
        with within(f'pipeline "{pipeline.name}"'):
            if refusal := await repartition_under_way(log, settings, pipeline):
                raise ConfigError(refusal)
            await maker.pipeline(pipeline)
            if pipeline.partitioned:
                group = group_of(settings, pipeline, pipelines, other_topics)
                await _check_drained(log, settings.lane_topic(pipeline.name), group)
    most = max((maker.found[settings.seen_topic(p.name)].partitions for p in pipelines), default=1)
    await maker.internal(shared_topics(settings), most)
    await maker.internal(control_topics(settings), 1)
    return {
        pipeline.name: Layout(
            settings,
            pipeline,
            group_of(settings, pipeline, pipelines, other_topics),
            maker.found,
            min(
                maker.number(topic, "delete.retention.ms") / 1000
                for topic in (settings.seen_topic(pipeline.name), settings.open_topic(pipeline.name))
            ),
            maker.number(settings.dead_letter_topic, LARGEST),
        )
        for pipeline in pipelines
    }


async def repartition_under_way(log: Log, settings: Settings, pipeline: Pipeline) -> str | None:
    """What to say of it, if the ledger's copy exists.

    The ledger itself stops a user who may not see that topic, though later and at some moments less clearly.
    """
    with suppress(ConfigError):
        for topic in (await log.topics(copy_topics(settings, pipeline))).values():
            return unfinished_repartition(repartition_command(pipeline.name, topic.partitions))
    return None


async def _check_drained(log: Log, lane_topic: str, group: str) -> None:
    """A pipeline that used to route would abandon what is still in its lane topic."""
    found = await log.topics([lane_topic])
    places = [TopicPartition(name, number) for name, topic in found.items() for number in range(topic.partitions)]
    read = await log.offsets(places, EARLIEST) | {
        p: o for p, (o, _) in (await log.group_offsets(group, places)).items()
    }
    if waiting := sum(max(0, end - read[place]) for place, end in (await log.offsets(places, LATEST)).items()):
        raise ConfigError(
            f'{waiting} events still wait in the topic "{lane_topic}". Run it as it was, without `partitioned`, '
            "with `run --until-idle`, and then change it."
        )


class _Maker:
    def __init__(self, log: Log, settings: Settings) -> None:
        self._log = log
        self._settings = settings
        self._configs: dict[str, dict[str, str]] = {}
        self.found: dict[str, Topic] = {}

    def number(self, topic: str, setting: str) -> int:
        return int(self._configs[topic][setting])

    async def pipeline(self, pipeline: Pipeline) -> None:
        asked = self._settings.partitions
        published = [topic for stage in pipeline.stages for topic in stage.step.topics]
        await self._ensure({topic: {} for topic in pipeline.topics + published}, asked or DEFAULT_PARTITIONS)
        for name in published:
            await self._log.config(name)  # a refusal that came during a step would be blamed on its event
        source = max(pipeline.topics, key=lambda topic: self.found[topic].partitions)
        wanted = ledger_topics(self._settings, pipeline)
        existing = await self._log.topics(wanted)
        if pipeline.partitioned or not (asked or existing):
            count, because = self.found[source].partitions, f'the topic "{source}" has'
        elif asked:
            count, because = asked, "the app's `partitions` is"
        else:
            first = next(iter(existing))
            count, because = existing[first].partitions, f'the topic "{first}" has'
        for name, topic in existing.items():
            if topic.partitions != count:
                fix = repartition_advice(pipeline.name, count)
                if asked and not pipeline.partitioned:
                    fix = f"To keep {topic.partitions}, set `partitions` to that or remove it. To have {count}: {fix}"
                raise ConfigError(
                    f'the topic "{name}" has {topic.partitions} partitions but {because} {count}, so keys would '
                    f"be looked up in the wrong place. {fix}"
                )
        await self.internal(wanted, count)

    async def internal(self, wanted: Mapping[str, TopicConfig], partitions: int) -> None:
        await self._ensure(wanted, partitions)
        for name, config in wanted.items():
            self._configs[name] = await self._log.config(name)
            config.check(name, self._configs[name])

    async def _ensure(self, wanted: Mapping[str, Mapping[str, str]], partitions: int) -> None:
        found = await self._log.topics(wanted)
        for name, config in wanted.items():
            if name in found:
                continue
            if not self._settings.create_topics:
                raise ConfigError(f'the topic "{name}" does not exist, and create_topics is false. Create it.')
            await self._log.create(name, partitions, self._settings.replicas, config)
            logger.info('Created the topic "%s".', name)
        self.found |= found if len(found) == len(wanted) else await self._log.topics(wanted)
