"""What earlier redrives have yet to take up. Planning around that as if it were not there would reorder its lanes."""

from collections.abc import Callable

from semel.core import keys
from semel.core.settings import Settings
from semel.engine import item_of
from semel.ledger.repairs import Item, redriven_key
from semel.ledger.store import Change, Store
from semel.log import Log
from semel.operations.dead_letters.letter import Position
from semel.operations.dead_letters.standing import Standing
from semel.operations.ledgers import places_of, read_all
from semel.operations.repair.progress import RepairWatch
from semel.operations.selection import Key
from semel.pipeline.pipeline import Pipeline

_POSITION, _LANE = b"Qp", b"Ql"


class Pending:
    """Its methods give the id of the redrive, if there is one."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def read(
        self, log: Log, settings: Settings, pipeline: Pipeline, standing: Standing, now: Callable[[], float]
    ) -> None:
        places = await places_of(log, settings.repair_topic(pipeline.name))
        repairs = await RepairWatch(settings, pipeline).read(log, now()) if places else []
        ids = {each.id.encode() for each in repairs if each.kind == "redrive" and each.ended is None}
        for place in places if ids else ():
            async for records in read_all(log, place):
                changes: list[Change] = []
                for id, item in ((each.key, Item.decode(each.value or b"")) for each in records if each.key in ids):
                    if id and item.number > standing.taken.get((id.decode(), place.partition), 0):
                        changes += [(_LANE + keys.digest(item.lane), id)] if item.lane else []
                        changes += (
                            [] if item.steps else [(_POSITION + redriven_key(item.source, item_of(item.record)), id)]
                        )
                self._store.write(changes)

    def of_letter(self, position: Position) -> str | None:
        return self._get(_POSITION + redriven_key(position.source, position.item))

    def of_lane(self, lane: Key) -> str | None:
        return self._get(_LANE + keys.digest(lane))

    def _get(self, key: bytes) -> str | None:
        [id] = self._store.get_many([key])
        return id.decode() if id else None
