"""What a partition's owner asks of its ledger, and stages in it."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress, repeat
from typing import NamedTuple

from semel.core import keys
from semel.core.json import dumps, loads
from semel.ledger import expiry
from semel.ledger.changes import Changelogs
from semel.ledger.erasures import Erased
from semel.ledger.formats import (
    ASIDE,
    BIRTH,
    ENTRY,
    ERASURE,
    LANE,
    NEVER,
    OPEN,
    SCRUB,
    SEEN,
    STAMP_SIZE,
    STATE,
    Entry,
    LaneMark,
    Parked,
    entry_key,
    past,
    stamp,
    timer_key,
)
from semel.ledger.store import Store

Name = tuple[str, ...]
Timer = tuple[int, bytes]  # its time, and its lane's digest

#: An entry may be as large as an event, so few are read at a time.
_ENTRIES_AT_ONCE = 16
_MARKS_AT_ONCE = 512


class Stored(NamedTuple):
    entry: Entry
    key: bytes

    @property
    def aside(self) -> bool:
        return self.key.startswith(ASIDE)


def key_ids(names: Sequence[Name], key_version: int) -> list[bytes]:
    """What a ledger knows these keys by."""
    return keys.digests(names if key_version == 1 else [keys.versioned(name, key_version) for name in names], SEEN)


def receipt_key(command: str, *part: str) -> bytes:
    return STATE + keys.digest(("", command, *part))


class Ledger(Changelogs):
    """`latest` is the clock for stamps. `stored_names` and `present_names` are those of renamed steps."""

    def __init__(
        self,
        store: Store,
        remember: float | None,
        latest: Callable[[], float],
        stored_names: Mapping[str, str],
        present_names: Mapping[str, str],
        epoch: int = 0,
    ) -> None:
        super().__init__(store)
        self._step = expiry.step(remember)
        self._latest = latest
        self._stored_names = stored_names
        self._present_names = present_names
        self.erased = Erased(1)
        owner = f"{self.progress.repartitions}/{epoch}" if self.progress.repartitions else epoch  # epochs begin again
        self._revisions = map(f"{owner}.".__add__, map(str, itertools.count(1)))

    def put(self, key: bytes, value: bytes | None) -> None:
        """Stage one of the records of which a partition has just one, such as `MANIFEST`."""
        (self.seen if key == BIRTH else self.open)[key] = value

    def revision(self) -> str:
        """A value that this ledger has never had."""
        return next(self._revisions)

    def load_erasures(self, erased: Erased) -> None:
        """Add its own to `erased`, which a worker's partitions share, and go by that from now on."""
        self.erased, start = erased, ERASURE
        while pairs := self.store.scan(start, past(ERASURE), _MARKS_AT_ONCE):
            erased.load(pairs)
            start = pairs[-1][0] + b"\0"

    def scrub_for(self, erasure: bytes) -> None:
        """Have every local copy drop from its files what is deleted so far."""
        self.open[SCRUB[0]] = self.seen[SCRUB[1]] = erasure

    # Keys

    def covered(self) -> int:
        """The latest record timestamp for which a sighting now needs no later stamp."""
        return self._second(0) * 1000

    def sight(self, ids: Sequence[bytes], times: Sequence[int]) -> list[bytes | None]:
        """For each key: None if it is unknown, `OPEN`, or else its fingerprint. Finished keys get a new stamp."""
        found, second = self.get_many(list(ids)), self._second(0)
        usual, covered, staged = stamp(second), second * 1000, self.seen
        for index, seen in compress(enumerate(found), found):
            assert seen is not None
            if seen >= OPEN:
                found[index] = OPEN
                continue
            fingerprint = found[index] = seen[STAMP_SIZE:]
            wanted = usual if times[index] <= covered else stamp(self._second(times[index]))
            if seen < wanted:  # an earlier copy among these may have raised it further
                staged[ids[index]] = max(wanted + fingerprint, staged.get(ids[index]) or b"")
        return found

    def remember(self, ids: Sequence[bytes], fingerprints: Sequence[bytes] = (), sighted: int = 0) -> None:
        """These keys are finished. `sighted` is the latest timestamp among their records."""
        made = stamp(self._second(sighted))
        self.seen.update(zip(ids, map(made.__add__, fingerprints) if fingerprints else repeat(made), strict=False))

    def forget(self, id: bytes) -> None:
        self.seen[id] = None

    def drop_rerun(self, id: bytes) -> None:
        """The id of a rerun is no key, and is not remembered. Most were never stored, and need no tombstone."""
        self.seen.pop(id, None)
        if self.get(id) is not None:
            self.seen[id] = None

    # Entries

    def find(self, id: bytes) -> Stored | None:
        """None also in a copy whose two changelogs were read at different moments, where the entry has gone."""
        seen = self.get(id)
        if seen is None or not seen.startswith(OPEN) or (data := self.get(seen[STAMP_SIZE:])) is None:
            return None
        entry = self._decode(data)
        return Stored(entry, seen[STAMP_SIZE:]) if entry.id == id else None

    def store_entry(self, entry: Entry, lane: bytes, number: int, *, new: bool) -> None:
        """Under its number in the lane that has this digest."""
        key = entry_key(lane, number)
        self.update(entry, key)
        if new:
            self.seen[entry.id] = OPEN + key

    def set_aside(self, entry: Entry) -> None:
        key = ASIDE + entry.id[1:]
        self.update(entry, key)
        self.seen[entry.id] = OPEN + key

    def update(self, entry: Entry, key: bytes) -> None:
        data = self.open[key] = entry.encode(self._stored_names)
        self.staged += len(data)

    def remove_entry(self, lane: bytes, number: int) -> None:
        self.open[entry_key(lane, number)] = None

    def remove(self, stored: Stored) -> None:
        self.open[stored.key] = None

    def entries(self, lane: bytes, first: int, end: int) -> Iterator[tuple[int, Entry | None]]:
        """A lane's entries with their numbers. Where one has left, there is None."""
        for start in range(first, end, _ENTRIES_AT_ONCE):
            numbers = range(start, min(start + _ENTRIES_AT_ONCE, end))
            for number, data in zip(numbers, self.get_many([entry_key(lane, n) for n in numbers]), strict=True):
                yield number, self._decode(data) if data else None

    def committed_entries(self) -> Iterator[list[Entry]]:
        """All of them, a few at a time, under the steps' stored names."""
        for kind in (ASIDE, ENTRY):
            for values in self.scan(kind, _ENTRIES_AT_ONCE):
                yield list(map(Entry.decode, values))

    # Lanes

    def marks(self, names: Sequence[Name]) -> list[LaneMark]:
        """Of those of these lanes that have one."""
        return [LaneMark.decode(data) for data in self.get_many(keys.digests(names, LANE)) if data]

    def committed_marks(self) -> Iterator[list[LaneMark]]:
        return (list(map(LaneMark.decode, values)) for values in self.scan(LANE, _MARKS_AT_ONCE))

    def marked_lanes(self) -> set[Name]:
        """Every lane that has a mark, and perhaps some that have just lost theirs."""
        marks = itertools.chain(*self.committed_marks(), map(LaneMark.decode, self.pending(LANE)))
        return {mark.lane for mark in marks}

    def store_mark(self, lane: bytes, mark: LaneMark | None, *, had_one: bool) -> None:
        self.open[LANE + lane] = mark and mark.encode()
        self.progress.lanes += (mark is not None) - had_one

    # Timers

    def store_timers(self, lane: bytes, name: Name, before: Sequence[Parked], after: Sequence[Parked]) -> None:
        """Keep a lane's timers in step with its mark."""
        old, new = (
            {timer_key(step, until, lane) for _, step, until in each if 0 < until < NEVER} for each in (before, after)
        )
        self.open.update(dict.fromkeys(old - new))
        for key in new - old:
            self.open[key] = memoryview(dumps(name)).tobytes()  # the encoder's own buffer is far larger

    def timers(self, step: str, start: Timer, through: int, most: int) -> tuple[list[Name], Timer]:
        """The lanes of a step's committed timers from `start` through a time, and the timer that follows them."""
        stop = timer_key(step, through + 1)
        pairs = self.store.scan(timer_key(step, *start), stop, most + 1)
        following = pairs[most:] or self.store.scan(stop, timer_key(step, NEVER), 1)
        timer = (int.from_bytes(following[0][0][-24:-16]), following[0][0][-16:]) if following else (NEVER, b"")
        return [tuple(loads(name)) for _, name in pairs[:most]], timer

    # What expires as a key does: a step's state, a `once_per` value, a refusal or a receipt

    def read_state(self, key: bytes) -> bytes | None:
        data = self.get(key)
        return data and data[STAMP_SIZE:]

    def write_state(self, key: bytes, data: bytes | None) -> None:
        self.seen[key] = None if data is None else stamp(self._second(0)) + data

    def _second(self, timestamp: int) -> int:
        """A stamp is never earlier than its record, so a forgotten record is always behind the horizon."""
        return expiry.sighting(max(self._latest(), timestamp / 1000), self._step)

    def _decode(self, data: bytes) -> Entry:
        return Entry.decode(data).rename(self._present_names)
