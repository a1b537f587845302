"""What the ledger stores, byte for byte. The first byte of a ledger key says what its value is.

The `seen` changelog is large and its values are tiny; the `open` changelog is small, so that commands can read
it whole. Changing anything here means a new `manifest.FORMAT` and a migration.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self, TypeVar, cast

import msgspec
import orjson

from semel.core.errors import ConfigError, Invalid
from semel.core.event import Source
from semel.core.json import dumps, loads
from semel.core.keys import digest
from semel.log import Record

T = TypeVar("T")

Status = Literal["received", "processing", "failed", "in_doubt", "held"]
#: The statuses in which an event waits for a person.
STUCK: frozenset[str] = frozenset({"failed", "in_doubt", "held"})

# In the `seen` changelog. Values start with a stamp: when the key was last sighted.
SEEN = b"s"  # + key digest: stamp + the fingerprint of `compare`, or OPEN + the ledger key of its entry
STATE = b"t"  # + lane digest + digest of what it is for: stamp + a step's JSON, or the id that took a `once_per`
# A command's receipt is STATE + the digest of its id: stamp + {}
# STATE + key digest + RESERVED: stamp + {}. The key is this partition's to run, and the others only hold it off
RESERVED = b"own"
BIRTH = b"b"  # written once, with the first manifest, so that a lost start of the changelog shows

# In the `open` changelog.
ENTRY = b"e"  # + lane digest + number in the lane: an Entry
ASIDE = b"a"  # + key digest: an Entry that is stuck and no longer holds up its lane
LANE = b"l"  # + lane digest: a LaneMark
TIMER = b"d"  # + the step and the time of a Parked + lane digest: the lane
REPAIR = b"r"  # + its id: a RepairState
JOURNAL = b"j"  # + 8 bytes for a repair + what it is for: see `engine.repair.journal`
REDRIVEN = b"g"  # + the digest of a source position: when its dead letter got through
MANIFEST = b"m"
PROGRESS = b"p"
STEP_NAMES = b"n"  # a StepHistory
OWNERS = b"u"  # an Owners
CONTROL = b"c"  # the id and the first offset of the control topic, as they were last seen
OUTAGES = b"w"  # the run that wrote it, and what the partition waits for
ERASURE = b"x"  # + the digest of a command's id: an Erasure

OWNER = b"o"  # in both: the run that took the partition over
#: One in `open` and one in `seen`: the last erasure whose tombstones lie before it.
SCRUB = b"y", b"z"
SCRUBBED = b"~y"  # in a local copy alone: the two that it has been compacted for

STAMP_SIZE = 4
#: The most bytes of a step's result, or of its state.
MAX_RESULT = 64 << 10
#: The stamp of a key that is still open. It is later than any real one, so it never expires.
OPEN = b"\xff\xff\xff\xff"
#: `LaneMark.waits` of a lane whose first event is stuck.
BLOCKED = "!"
#: The start of `LaneMark.waits` where the first event waits for a time.
UNTIL = "@"
#: `Parked.until` of events that wait for a later one of their lane to reach their step, and have no timer.
NEVER = 1 << 62

_NEWER = "the ledger was written by a later release, and this one would misread it. Upgrade semel."


def known(kind: Callable[..., T], /, *values: Any, **fields: Any) -> T:
    """A stored record, unless it has a field that this release does not know."""
    try:
        return kind(*values, **fields)
    except TypeError:
        raise ConfigError(_NEWER) from None


def stored_values(data: bytes, defaults: dict[str, Any]) -> Iterable[Any]:
    """A stored object's values in the order of `defaults`, unless it has a field that is not among them."""
    fields: dict[str, Any] = defaults | loads(data)
    if len(fields) > len(defaults):
        raise ConfigError(_NEWER)
    return fields.values()


def typed(read: Callable[[bytes], T], data: bytes, what: str) -> T:
    """What a typed decoder makes of a stored record, unless it has a shape that this release does not know."""
    try:
        return read(data)
    except msgspec.ValidationError:
        raise ConfigError(_NEWER) from None
    except msgspec.DecodeError:
        raise Invalid(f"{what} is not JSON.") from None


def stamp(second: int) -> bytes:
    """Stamps compare as bytes in the order of their times."""
    return min(second, 0xFFFFFFFE).to_bytes(STAMP_SIZE)


def past(kind: bytes) -> bytes:
    """Where the ledger keys that start with this byte end."""
    return bytes([kind[0] + 1])


def entry_key(lane_digest: bytes, number: int) -> bytes:
    return ENTRY + lane_digest + number.to_bytes(8)


def lane_prefix(key: bytes) -> bytes:
    """What the keys of one lane's entries share. An entry that was set aside is in a lane of its own."""
    return key if key.startswith(ASIDE) else key[:-8]


def timer_key(step: str, until: int, lane_digest: bytes = b"") -> bytes:
    return TIMER + bytes.fromhex(step) + until.to_bytes(8) + lane_digest


def state_key(lane: tuple[str, ...], *name: str) -> bytes:
    return STATE + digest(lane) + digest(name)


class Claim(NamedTuple):
    """A call may have been made under this claim, and none starts after its deadline."""

    token: str
    deadline: float


class Rerun(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """What marks an entry that runs steps again for an event. These names are the stored ones."""

    repair: str  # its id
    steps: tuple[str, ...]  # by their first names
    allow_repeat: bool = False
    awaits: bool = False  # it gains the steps that its event, which is ahead in the lane, passes
    results: str | None = None  # of the event's own run, as JSON, where they are known
    blocks: bool = False  # it may overwrite, so it is never set aside: run late, it would undo the events behind it


@dataclass(slots=True)
class Entry:
    """An unfinished event: its bytes, and how far it has come."""

    id: bytes
    key: tuple[str, ...]
    lane: tuple[str, ...]
    source: Source
    record: Record
    fingerprint: bytes
    sighted: int  # the latest timestamp among its copies, in milliseconds
    received: float
    key_version: int = 1
    status: Status = "received"
    since: float = 0
    revision: str = ""
    step: str | None = None  # the step that `attempts` and `error` are about
    attempts: int = 0
    error: str | None = None
    not_before: float = 0
    verifications: int = 0  # how often `verify` may still be asked
    done: dict[str, Any] = field(default_factory=dict)
    claims: dict[str, Claim] = field(default_factory=dict)
    released: str | None = None  # the step that a person has told to go ahead
    rerun: Rerun | None = None

    @property
    def stuck(self) -> bool:
        return self.status in STUCK and not self.verifications

    @property
    def is_placeholder(self) -> bool:
        """Whether it only keeps a place for a rerun, and has nothing to call so far."""
        return self.rerun is not None and not self.rerun.steps

    def rename(self, names: Mapping[str, str]) -> Self:
        """Give the steps that `names` has their other names."""
        if names:
            self.done = {names.get(step, step): result for step, result in self.done.items()}
            self.claims = {names.get(step, step): claim for step, claim in self.claims.items()}
            self.step = self.step and names.get(self.step, self.step)
            self.released = self.released and names.get(self.released, self.released)
        return self

    def encode(self, stored_names: Mapping[str, str] | None = None) -> bytes:
        """One line of JSON, then the event's own bytes. A tombstone has the line alone, with no end."""
        if stored_names:
            return copy(self).rename(stored_names).encode()
        record = self.record
        line = _EntryLine(
            self.id.hex(),
            self.key,
            self.lane,
            self.source,
            (record.timestamp, record.key, record.headers),
            self.fingerprint.hex(),
            self.sighted,
            self.received,
            self.key_version,
            self.status,
            self.since,
            self.revision,
            self.step,
            self.attempts,
            self.error,
            self.not_before,
            self.verifications,
            msgspec.Raw(_json(self.done)) if self.done else _EMPTY,
            self.claims,
            self.released or msgspec.UNSET,
            self.rerun or msgspec.UNSET,
        )
        return _write(line) if record.value is None else b"\n".join((_write(line), record.value))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        line, end, value = data.partition(b"\n")
        stored = typed(_read_line, line, "an entry of the ledger")
        source, done = stored.source, bytes(stored.done)
        timestamp, key, headers = stored.record
        return cls(
            bytes.fromhex(stored.id),
            stored.key,
            stored.lane,
            source,
            Record(source.offset, timestamp, key, value if end else None, headers),
            bytes.fromhex(stored.fingerprint),
            stored.sighted,
            stored.received,
            stored.key_version,
            stored.status,
            stored.since,
            stored.revision,
            stored.step,
            stored.attempts,
            stored.error,
            stored.not_before,
            stored.verifications,
            {} if done == b"{}" else loads(done),
            stored.claims,
            stored.released or None,
            stored.rerun or None,
        )


_EMPTY = msgspec.Raw(b"{}")


class _EntryLine(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """An entry's line of JSON: these names are the stored ones. Numbers are `Any`, to come back as they were."""

    id: str
    key: tuple[str, ...]
    lane: tuple[str, ...]
    source: Source
    record: tuple[Any, bytes | None, Sequence[tuple[str, bytes | None]]]  # bytes are base64
    fingerprint: str
    sighted: Any
    received: Any
    key_version: Any = 1
    status: Status = "received"
    since: Any = 0
    revision: str = ""
    step: str | None = None
    attempts: Any = 0
    error: str | None = None
    not_before: Any = 0
    verifications: Any = 0
    done: msgspec.Raw = _EMPTY  # left to `loads`, which keeps every digit of a result
    claims: dict[str, Claim] = msgspec.field(default_factory=dict)
    released: str | msgspec.UnsetType = msgspec.UNSET  # left out, so that earlier releases read other entries
    rerun: Rerun | msgspec.UnsetType = msgspec.UNSET


_read_line = msgspec.json.Decoder(_EntryLine).decode
_write = msgspec.json.Encoder(enc_hook=lambda subclassed: loads(_json(subclassed))).encode


class Parked(NamedTuple):
    """A lane's entries from the end of the one before up to `end`, which wait at a step with `delay` or `debounce`."""

    end: int
    step: str  # 4 bytes in hex, for the step's wait and the names up to its own
    until: int  # when the first of them is due, in milliseconds


class LaneMark(NamedTuple):
    """Where a lane's entries are: numbers `first` up to `end`, with gaps where some have left."""

    lane: tuple[str, ...]
    first: int
    end: int
    waits: str | None  # what its first unparked event waits for: BLOCKED, a paused step's name, or UNTIL and a time
    aside: str | None  # the id, in hex, of a stuck event that no later one has overtaken
    parked: tuple[Parked, ...] = ()  # left out if there are none

    def encode(self) -> bytes:
        return _write(self if self.parked else self[:-1])

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cast(Self, typed(_read_mark, data, "a lane's mark in the ledger"))


_read_mark = msgspec.json.Decoder(LaneMark).decode


@dataclass
class Progress:
    """A partition's positions and marks. Offsets are by `"topic/partition"`."""

    group: str = ""  # the consumer group that mirrors the positions
    topics: dict[str, str] = field(default_factory=dict)  # topic ids, which show a topic made anew
    positions: dict[str, int] = field(default_factory=dict)  # the next offset to read
    furthest: dict[str, int] = field(default_factory=dict)  # the highest position there has been
    barrier: dict[str, int] = field(default_factory=dict)  # before the start, or this key_version; never run
    judged: dict[str, int] = field(default_factory=dict)  # past the last source record that came to this ledger
    items: dict[str, int] = field(default_factory=dict)  # with `split`, the last item of that record that came
    judged_earlier: dict[str, int] = field(default_factory=dict)  # `judged`, when key_version was last raised
    born: int = 0  # the end of the control topic when this ledger began
    commands: int = 0  # the next offset to read in the control topic
    purges: dict[str, float] = field(default_factory=dict)  # by a `resume`'s offset, when its backlog had been read
    lanes: int = 0  # how many LaneMarks there are
    oldest: int = 0  # no stamp is earlier, but for the state of a lane that was open
    horizon: int = 0  # the latest stamp that has expired
    adopting: list[str] = field(default_factory=list)  # the adoptions that have not finished, by their options
    # These are stored only once the ledger has been repartitioned.
    repartitions: int = 0  # Lane records carry this count, so a router from before is not heeded
    rebuilt: int = 0  # the end of the control topic then. Earlier commands name the former partitions
    unjudged: dict[str, int] = field(default_factory=dict)  # from here on `judged` may have gaps, until keys expire
    partitioner: str | None = None  # with `partitioned`, the one by which its lanes were placed
    grown_at: dict[str, int] = field(default_factory=dict)  # and the ends of its source then

    def came_before(self, place: str, offset: int, item: int = 0) -> bool:
        """Whether a record, or that item of it, lies behind `judged`."""
        last = self.judged.get(place, 0) - 1
        return item <= self.items.get(place, 0) if offset == last else offset < last

    def forget(self, topic: str) -> None:
        """A topic was deleted and made anew, so its old offsets mean nothing."""
        marks = self.furthest, self.barrier, self.judged, self.items, self.judged_earlier, self.unjudged
        for offsets in self.positions, self.grown_at, *marks:
            for name in [name for name in offsets if name.startswith(f"{topic}/")]:
                del offsets[name]

    def encode(self) -> bytes:
        stored = self._stored()
        if not self.repartitions:  # so that a release from before them can read it
            for name in "repartitions", "rebuilt", "unjudged", "partitioner", "grown_at":
                del stored[name]
        return dumps(stored)

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls(*stored_values(data, cls()._stored()))

    def _stored(self) -> dict[str, Any]:
        """In the order of the attributes, which `decode` relies on."""
        return {
            "group": self.group,
            "topics": self.topics,
            "positions": self.positions,
            "furthest": self.furthest,
            "barrier": self.barrier,
            "judged": self.judged,
            "items": self.items,
            "judged_earlier": self.judged_earlier,
            "born": self.born,
            "commands": self.commands,
            "purges": self.purges,
            "lanes": self.lanes,
            "oldest": self.oldest,
            "horizon": self.horizon,
            "adopting": self.adopting,
            "repartitions": self.repartitions,
            "rebuilt": self.rebuilt,
            "unjudged": self.unjudged,
            "partitioner": self.partitioner,
            "grown_at": self.grown_at,
        }


def _json(value: Any) -> bytes:
    """All that is stored has been checked already, so `dumps` is needed only for a result's long integers."""
    try:
        return orjson.dumps(value)
    except TypeError:
        return dumps(value)
