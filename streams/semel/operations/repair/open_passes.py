"""The steps that open events have passed, by the ledger, which knows of more than the audit does.

A step whose `when` did not hold has no audit record, and Kafka can lose the records of a commit that has stood.
"""

from itertools import compress, groupby
from typing import NamedTuple, Self

from semel.core.event import Source
from semel.core.settings import Settings
from semel.ledger.formats import ENTRY, Entry, lane_prefix
from semel.log import LATEST, Log
from semel.operations.ledgers import places_of, snapshots
from semel.operations.repair.history import History
from semel.operations.repair.trail import Trail, tag
from semel.pipeline.pipeline import Pipeline


class _Open(NamedTuple):
    source: Source
    key: bytes  # see `tag`
    steps: tuple[str, ...]  # by their first names
    lane: tuple[str, ...]
    kafka_key: bytes | None


class OpenPasses(NamedTuple):
    """Read it just before the trail, so that any pass which it does not know is later in the audit than `ends`."""

    lanes: list[tuple[int, list[_Open]]]  # each with its partition of the audit
    ends: list[int]

    @classmethod
    async def read(cls, log: Log, settings: Settings, pipeline: Pipeline, trail: Trail) -> Self:
        def keep(entry: Entry) -> _Open | None:
            steps = tuple(stage.first_name for stage in trail.stages if stage.name in entry.done)
            if entry.rerun or not steps:
                return None
            return _Open(entry.source, tag(settings.audited(entry.key)), steps, entry.lane, entry.record.key)

        ends, lanes = await log.offsets(await places_of(log, settings.audit_topic), LATEST), []
        async for snapshot in snapshots(log, settings, pipeline, keep):
            in_lanes = sorted(key for key in snapshot.entries if key.startswith(ENTRY))
            for _, keys in groupby(in_lanes, lane_prefix):
                lanes.append((snapshot.number % len(ends), [snapshot.entries[key] for key in keys]))
        return cls(lanes, [end for _, end in sorted(ends.items())])

    def tell(self, trail: Trail) -> None:
        """A pass that it lacks goes just before the next one of that step in the lane."""
        for partition, events in self.lanes:
            nexts, added, end = dict[str, int](), 0, trail.timeline.place(partition, self.ends[partition])
            for event in reversed(events):
                story = trail.story(event.source, event.key)
                for step in () if story.set_aside else event.steps:
                    if step in story.passed:
                        nexts[step] = story.passed[step]
                    elif step not in story.skipped and story.completed is None:
                        at = nexts.get(step, end) - (added := added + 1)
                        trail.add_pass(event.source, event.key, step, max(at, added), partition)

    def make_recent(self, trail: Trail, history: History) -> None:
        """However long ago these passed a step, an event ahead of them in their lane may be in the window."""
        touched = history.touches((first.source, first.kafka_key, first.lane) for _, (first, *_) in self.lanes)
        for _, events in compress(self.lanes, touched):
            for event in events:
                trail.add_open(event.source, event.key)
