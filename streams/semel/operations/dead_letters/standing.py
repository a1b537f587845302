"""What a pipeline's ledger says of its dead letters: which still wait, and which are erased."""

import asyncio
from collections.abc import Iterator

from semel.core import keys
from semel.core.json import loads
from semel.core.manifest import Manifest
from semel.core.settings import Settings
from semel.engine import Decoder, item_of
from semel.ledger.erasures import Erased
from semel.ledger.formats import ASIDE, ENTRY, ERASURE, MANIFEST, REDRIVEN, REPAIR, Entry
from semel.ledger.repairs import Item, RepairState, redriven_key
from semel.ledger.store import Change, Store
from semel.log import Log, Record, TopicPartition
from semel.operations.content import fetch_schemas
from semel.operations.copies import OnProgress, pairs_under
from semel.operations.dead_letters.letter import Letter, Position
from semel.operations.ledgers import add_queued_erasures, places_of, read_all
from semel.operations.selection import Key
from semel.pipeline.pipeline import Pipeline

_STUCK = b"s"  # + a position. The other keys are the ledger's
_AT_ONCE, _FEW = 1000, 16


class Standing:
    """A ledger may have as many open events and marks as there are letters, so they are kept on disk."""

    def __init__(self, settings: Settings, pipeline: Pipeline, store: Store) -> None:
        self._topic = settings.open_topic(pipeline.name)
        self._control = settings.control_topic
        self._hashed = settings.hash_keys is not None
        self._pipeline = pipeline
        self._decoder = Decoder(pipeline.without_when(), settings.max_event_size, settings.name)
        self._store = store
        self._prefix = b"p" + pipeline.name.encode() + b"\0"
        self._erased = Erased(1)
        #: How many of its items a repair has taken up, by its id and the partition.
        self.taken: dict[tuple[str, int], int] = {}

    async def read(self, log: Log, on_progress: OnProgress) -> None:
        key_version, erasures = 1, dict[bytes, bytes]()
        for place in (places := await places_of(log, self._topic)):
            on_progress("Reading the ledger", place.partition, len(places))
            async for records in read_all(log, place):
                changes: list[Change] = []
                for key, value in {record.key: record.value for record in records if record.key}.items():
                    if key.startswith((ENTRY, ASIDE)):
                        changes.append(
                            (self._prefix + key + place.partition.to_bytes(4), value and _told(Entry.decode(value)))
                        )
                    elif key.startswith(REDRIVEN):
                        changes.append((self._prefix + key, value))
                    elif key.startswith(ERASURE) and value:
                        erasures[key] = value
                    elif key.startswith(REPAIR) and value:
                        self.taken[key[1:].decode(), place.partition] = RepairState.decode(value).taken
                    elif key == MANIFEST and value:
                        key_version = Manifest.decode(value).key_version
                self._store.write(changes)
        await self._index_stuck()
        self._erased = Erased(key_version, erasures.items())
        await add_queued_erasures(log, self._control, self._pipeline.name, self._erased)

    def waits(self, letter: Letter, sent: int | None) -> bool:
        position = letter.position
        if letter.outcome == "failed":
            return self._stuck(position) is not None
        if self._mark(position, sent):
            return False
        # A record that could not be split may have been since. It waits until every item has got through.
        count = self._mark(position._replace(item=0), sent).get("of", 0) if position.item is None else 0
        return not count or not all(self._mark(position._replace(item=item), sent) for item in range(1, count))

    def is_set_aside(self, position: Position) -> bool:
        return self._stuck(position) == ASIDE

    def open_in(self, lane: Key) -> Iterator[Item]:
        """A lane's open events in their order, with no content, but for those that are set aside."""
        entries = pairs_under(self._store, self._prefix + ENTRY + keys.digest(lane), _FEW)
        return (Item.decode(told[1:]) for _, told in entries)

    async def erases(self, position: Position, record: Record, audited_key: Key = ()) -> bool:
        """Today's app may find a key or a lane that could not be read when the letter was written."""
        erased, decoder = self._erased, self._decoder
        if not erased:
            return False
        if erased.covers(() if self._hashed else audited_key, (), record):
            return True
        origin = decoder.origin.at(TopicPartition(*position[:2]))
        if position.item is None:
            await fetch_schemas(self._pipeline.source_format, [record])
            events, refusals = decoder.events([record], origin)
        else:
            await fetch_schemas(self._pipeline.format, [record])
            events, refusals = decoder.keyed([origin], [record])
        return any(erased.covers(each.key, each.lane, each.record) for each in events) or any(
            erased.covers(each.key, each.lane, each.record) for each in refusals
        )

    async def _index_stuck(self) -> None:
        for kind in (ENTRY, ASIDE):
            for count, (_, told) in enumerate(pairs_under(self._store, self._prefix + kind)):
                if told[0]:
                    item = Item.decode(told[1:])
                    self._store.write([(self._prefix + _STUCK + redriven_key(item.source, item_of(item.record)), kind)])
                if count % _AT_ONCE == 0:
                    await asyncio.sleep(0)

    def _stuck(self, position: Position) -> bytes | None:
        return self._get(_STUCK + redriven_key(position.source, position.item))

    def _mark(self, position: Position, sent: int | None) -> dict[str, int]:
        """Empty if there is none, or it is of the record that a deleted topic had at this position."""
        mark: dict[str, int] = loads(data) if (data := self._get(redriven_key(position.source, position.item))) else {}
        return mark if not sent or mark.get("sent", sent) == sent else {}

    def _get(self, key: bytes) -> bytes | None:
        return self._store.get_many([self._prefix + key])[0]


def _told(entry: Entry) -> bytes:
    """Whether it is a letter's event and stuck, and its position. A rerun has the position of its event."""
    item = Item.naming(entry.source, item_of(entry.record), timestamp=entry.record.timestamp)
    return bytes([entry.stuck and not entry.rerun]) + item.encode()
