"""Give an app's topics the settings that an erasure needs, and work out by when the content is gone."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from semel.core.errors import ConfigError
from semel.core.repairs import ITEMS_LAST
from semel.core.settings import Settings
from semel.layout import compacting, erasable_topics, rolling
from semel.log import Log
from semel.log.configs import alter_command, roll_time
from semel.pipeline.pipeline import Pipeline

#: For a broker's own rounds, which by default come every 5 minutes, and for a worker's.
_ROUNDS = 1800.0
_NO_LIMIT = 2**62


@dataclass
class Deadline:
    """Times are in seconds, and None is no limit."""

    within: float | None
    audit: float | None  # how long the audit keeps a record
    changes: dict[str, dict[str, str]] = field(default_factory=dict)  # by topic; made, unless it was a dry run
    refused: dict[str, str] = field(default_factory=dict)  # by topic: why, and what to run


async def secure(log: Log, settings: Settings, pipeline: Pipeline, *, dry_run: bool) -> Deadline:
    deadline, delay = Deadline(None, _lifetime(await log.config(settings.audit_topic))), 0.0
    topics = await erasable_topics(log, settings, [pipeline])
    for topic in topics:
        config = await log.config(topic)
        compacted = topic in (settings.seen_topic(pipeline.name), settings.open_topic(pipeline.name))
        change = compacting(settings) if compacted else rolling(settings)
        delay = max(delay, int(config.get("file.delete.delay.ms", 0)) / 1000)
        if all(int(config.get(name, _NO_LIMIT)) <= int(value) for name, value in change.items()):
            continue
        try:
            if not dry_run:
                await log.alter(topic, change)
            deadline.changes[topic] = change
        except ConfigError as refusal:
            deadline.refused[topic] = f"{refusal} Or run: {alter_command(settings.broker, topic, change)}"
    if not deadline.refused:
        roll = settings.retention.roll
        # An owner purges the repairs topic once an hour.
        last = max(roll, ITEMS_LAST + 3600) if settings.repair_topic(pipeline.name) in topics else roll
        deadline.within = max(settings.retention.erased, 2 * roll + last + delay + _ROUNDS)
    return deadline


def _lifetime(config: Mapping[str, str]) -> float | None:
    """A segment is deleted when its last record has expired."""
    kept = int(config.get("retention.ms", -1))
    return kept / 1000 + roll_time(config) if 0 <= kept < _NO_LIMIT and "delete" in config["cleanup.policy"] else None
