"""Pick a few things out of a pipeline's `open` by their bytes, which is far quicker than decoding a backlog."""

import re
from collections.abc import Collection
from operator import attrgetter

import orjson

from semel.core.settings import Settings
from semel.ledger.erasures import Erased
from semel.ledger.formats import ASIDE, ENTRY, ERASURE, Entry
from semel.log import EARLIEST, LATEST, Log
from semel.operations.finding.spellings import spellings
from semel.operations.ledgers import add_queued_erasures, caught_up, read_latest, snapshots
from semel.operations.selection import Key, written
from semel.pipeline.pipeline import Pipeline


async def entries_of(log: Log, settings: Settings, pipeline: Pipeline, keys: Collection[Key]) -> list[Entry]:
    """From every partition, because a key does not tell its lane."""
    names = re.compile(b"|".join(re.escape(b'"key":' + orjson.dumps(key)) for key in keys)).search
    found: list[Entry] = []
    for place in await caught_up(log, settings.open_topic(pipeline.name)):
        latest: dict[bytes, bytes] = {}
        async for records in read_latest(log, place):
            for key, value in map(attrgetter("key", "value"), records):
                if key and value and key.startswith((ENTRY, ASIDE)) and names(value):
                    latest[key] = value
                elif key in latest:
                    del latest[key]
        found += map(Entry.decode, latest.values())
    return [each.rename(pipeline.present_names) for each in found if each.key in keys and not each.is_placeholder]


async def lane_meant(log: Log, settings: Settings, pipeline: Pipeline, lane: Key | None) -> Key | None:
    """A lane with open events that `lane` is another spelling or the hash of, unless `lane` has some itself."""
    if lane is None:
        return None
    names = spellings(lane[0] if len(lane) == 1 else written(lane), pipeline.order_by or pipeline.key)

    def named(entry: Entry) -> Key | None:
        return entry.lane if entry.lane in names or settings.audited(entry.lane) in names else None

    found = {name async for each in snapshots(log, settings, pipeline, named) for name in each.entries.values()}
    return None if lane in found else min(found, default=None)


async def erased_in(log: Log, settings: Settings, pipeline: Pipeline) -> Erased:
    """Any one partition has all the erasures that are not still queued, so the shortest is read."""
    erased = Erased(pipeline.key_version)
    await add_queued_erasures(log, settings.control_topic, pipeline.name, erased)
    if places := await caught_up(log, settings.open_topic(pipeline.name)):
        starts, ends = await log.offsets(places, EARLIEST), await log.offsets(places, LATEST)
        async for records in read_latest(
            log, min(places, key=lambda each: (not ends[each], ends[each] - starts[each]))
        ):
            erased.load((r.key, r.value) for r in records if r.key and r.value and r.key.startswith(ERASURE))
    return erased
