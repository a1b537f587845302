"""What is stored of a repair, byte for byte: its items, and its state and journal in the `open` changelog."""

from collections.abc import Collection, Sequence
from typing import Self

import msgspec

from semel.core import keys
from semel.core.commands import Command
from semel.core.event import ITEM, Source
from semel.core.repairs import Repair
from semel.ledger.formats import JOURNAL, REDRIVEN, REPAIR, typed
from semel.log import Record

#: A lane's items come this many in a row, and so many are let into it at a time.
RUN = 4
#: A repair is listed for this long after its end.
STATES_LAST = 7 * 86400.0
_BITS_A_LANE, _MOST_BITS = 32, 1 << 22


class Item(msgspec.Struct, array_like=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """An event in the repairs topic or in a journal. One with no `steps` is judged, as a delivery is."""

    source: Source
    timestamp: int
    kafka_key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes | None]]
    key: tuple[str, ...] = ()
    lane: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()
    first: bool = True  # of its lane, in this repair
    last: bool = True
    number: int = 0  # from 1 in its partition, which tells a record that was written twice
    results: str | None = None  # as JSON, where they are known
    settles: str | None = None  # it is not judged: its dead letter leaves the list, with this outcome
    siblings: int = 0  # how many items its record has, if the dead letter is that whole record

    @classmethod
    def of(
        cls,
        source: Source,
        record: Record,
        key: tuple[str, ...] = (),
        lane: tuple[str, ...] = (),
        steps: Collection[str] = (),
    ) -> Self:
        return cls(source, record.timestamp, record.key, record.value, record.headers, key, lane, tuple(steps))

    @classmethod
    def naming(cls, source: Source, item: int | None, settles: str | None = None, *, timestamp: int = 0) -> Self:
        """One that has a position and no content."""
        headers = [] if item is None else [(ITEM, b"%d" % item)]
        return cls(source, timestamp, None, None, headers, first=False, last=False, settles=settles)

    @property
    def record(self) -> Record:
        return Record(self.source.offset, self.timestamp, self.kafka_key, self.value, self.headers)

    def encode(self) -> bytes:
        return _pack(self)

    @staticmethod
    def decode(data: bytes) -> "Item":
        return typed(_unpack, data, "an item of a repair")


_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Item).decode


class RepairState(msgspec.Struct, forbid_unknown_fields=True):
    """How far one partition has come with a repair. These names are the stored ones."""

    id: str
    repair: Repair
    by: str
    reason: str | None
    at: float
    position: int  # of the next item
    reach: int  # no item from here on has been called, not even by an owner that died before its commit
    audited: int | None  # how far the journal has been filled from the audit, until that is done
    begun: bool = False
    through: bool = False  # nothing more is let in
    taken: int = 0  # of its items
    number: int = 0  # of the last of those
    open: int = 0  # of its entries
    awaiting: int = 0  # of those, the ones that wait to see what a live event does
    outcomes: dict[str, int] = {}
    unfinished: list[tuple[str, ...]] = []  # lanes that have more items to come
    behind: list[tuple[str, ...]] = []  # lanes that have had all, and have yet to catch up with their live events
    troubled: list[str] = []  # the ids of entries that have met an error
    cancelled_by: str | None = None
    waits: str | None = None
    error: str | None = None  # why it stopped short
    ended: float | None = None

    @classmethod
    def of(cls, command: Command) -> Self:
        repair = command.repair
        assert repair is not None
        audited = repair.audited if repair.follow and repair.events else None
        return cls(command.id, repair, command.by, command.reason, command.at, repair.start, 0, audited)

    @property
    def key(self) -> bytes:
        return REPAIR + self.id.encode()

    def encode(self) -> bytes:
        return msgspec.json.encode(self)

    @staticmethod
    def decode(data: bytes) -> "RepairState":
        return typed(msgspec.json.Decoder(RepairState).decode, data, "the state of a repair")


class LaneFilter:
    """The lanes that a repair touches and a few others, in a bounded size. It is the repair's first record."""

    def __init__(self, bits: bytes) -> None:
        self.bits = bytearray(bits)

    @classmethod
    def for_count(cls, lanes: int) -> Self:
        return cls(bytes(min(_BITS_A_LANE * max(lanes, 1), _MOST_BITS) // 8))

    def add(self, digest: bytes) -> None:
        self.bits[int.from_bytes(digest[:4]) % len(self.bits)] |= 1 << (digest[4] & 7)

    def __contains__(self, digest: bytes) -> bool:
        return bool(self.bits[int.from_bytes(digest[:4]) % len(self.bits)] & 1 << (digest[4] & 7))


def filter_key(repair_id: str) -> bytes:
    """The Kafka key of a `LaneFilter`. An item's is the id alone."""
    return f"{repair_id}/lanes".encode()


def journal_prefix(repair_id: str) -> bytes:
    return JOURNAL + keys.digest((repair_id,))[:8]


def redriven_key(source: Source, item: int | None) -> bytes:
    """The mark of a dead letter that has left the list. `item` is its number, if it is an item from `split`."""
    return REDRIVEN + keys.digest((source.topic, *map(str, (source.partition, source.offset, item))))
