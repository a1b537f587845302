"""For each lane that a repair has yet to finish, the events that have overwritten a target since it was planned."""

from collections.abc import Iterator

from semel.core.json import dumps, loads
from semel.engine.commit.dead_letters import item_of
from semel.ledger.ledger import Ledger
from semel.ledger.repairs import Item, LaneFilter, journal_prefix

#: A lane has two lists: what ran before the owner began to watch, and what it has seen itself.
EARLIER, WATCHED = 0, 1
_FILTER, _LANE, _OWN = b"f", b"l", b"o"
_CLOSED = b"null"
_AT_ONCE = 256
_ITEM_KEY_SIZE = len(journal_prefix("") + _LANE) + 16 + 1 + 8


def blank_if_erased(ledger: Ledger, key: bytes) -> None:
    """For any key of any journal. An item keeps its place, because the others are found by their numbers."""
    if len(key) == _ITEM_KEY_SIZE and (data := ledger.get(key)):
        item = Item.decode(data)
        if ledger.erased.covers(item.key, item.lane, item.record):
            ledger.put(key, Item(item.source, 0, None, None, ()).encode())


class Journal:
    def __init__(self, ledger: Ledger, repair_id: str) -> None:
        self._ledger = ledger
        self._prefix = journal_prefix(repair_id)
        stored = ledger.get(self._prefix + _FILTER)
        #: Until it is known, and once the journal is cleared, no lane is watched.
        self.lanes = LaneFilter(stored) if stored else None

    def watch(self, lanes: bytes) -> None:
        self.lanes = LaneFilter(lanes)
        self._ledger.put(self._prefix + _FILTER, lanes)

    def add(self, lane: bytes, part: int, item: Item) -> None:
        if (bounds := self._bounds(lane)) is not None and not self._ledger.erased.covers(
            item.key, item.lane, item.record
        ):
            self._ledger.put(self._item_key(lane, part, bounds[part][1]), data := item.encode())
            self._ledger.staged += len(data)
            bounds[part][1] += 1
            self._ledger.put(self._prefix + _LANE + lane, dumps(bounds))

    def count(self, lane: bytes) -> int:
        return sum(end - first for first, end in self._bounds(lane) or ())

    def take(self, lane: bytes, most: int) -> list[tuple[bytes, Item]]:
        """Remove a lane's first items. Each comes with bytes that no other item of the repair has."""
        bounds, keys = self._bounds(lane) or [], list[bytes]()
        for part, (first, end) in enumerate(bounds):
            bounds[part][0] = min(end, first + most - len(keys))
            keys += [self._item_key(lane, part, number) for number in range(first, bounds[part][0])]
        items = [Item.decode(data or b"") for data in self._ledger.get_many(keys)] if keys else []
        for key in keys:
            self._ledger.put(key, None)
        if keys:
            self._ledger.put(self._prefix + _LANE + lane, dumps(bounds))
        return list(zip(keys, items, strict=True))

    def close(self, lane: bytes) -> None:
        """Add no more to a lane. Most have no live events, so only those that have had some are marked."""
        if self._ledger.get(key := self._prefix + _LANE + lane) is not None:
            self._ledger.put(key, _CLOSED)

    def own(self, id: bytes) -> None:
        """This event is the repair's own, though it runs as a live one."""
        self._ledger.put(self._prefix + _OWN + id, b"{}")

    def is_own(self, id: bytes) -> bool:
        return self._ledger.get(self._prefix + _OWN + id) is not None

    def set_floor(self, lane: bytes, item: Item) -> None:
        """This is the latest event that has been redriven in a lane. Those that came before it do not follow it."""
        floor = Item.naming(item.source, item_of(item.record), timestamp=item.timestamp)
        self._ledger.put(self._prefix + _OWN + _LANE + lane, floor.encode())

    def floor(self, lane: bytes) -> Item | None:
        data = self._ledger.get(self._prefix + _OWN + _LANE + lane)
        return Item.decode(data) if data else None

    def clear(self) -> Iterator[None]:
        """Remove all that is committed but the filter, a little at a time."""
        start, stop = self._prefix + _LANE, self._prefix + b"\xff"
        while pairs := self._ledger.store.scan(start, stop, _AT_ONCE):
            for key, _ in pairs:
                self._ledger.put(key, None)
            self._ledger.staged += sum(len(key) for key, _ in pairs)
            start = pairs[-1][0] + b"\0"
            yield

    def unwatch(self) -> None:
        if self.lanes is not None:
            self.lanes = None
            self._ledger.put(self._prefix + _FILTER, None)

    def _bounds(self, lane: bytes) -> list[list[int]] | None:
        bounds: list[list[int]] | None = loads(self._ledger.get(self._prefix + _LANE + lane) or b"[[0,0],[0,0]]")
        return bounds

    def _item_key(self, lane: bytes, part: int, number: int) -> bytes:
        return self._prefix + _LANE + lane + bytes([part]) + number.to_bytes(8)
