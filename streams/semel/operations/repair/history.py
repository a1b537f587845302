"""The events that a pipeline has accepted, with their content, lane by lane and in the order in which they ran."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from heapq import merge
from itertools import compress, count, groupby, islice
from operator import attrgetter

import msgspec

from semel.core import keys
from semel.core.errors import Invalid
from semel.core.event import Source
from semel.core.settings import Settings
from semel.engine import Decoder, Delivery, accepted_first, came_before, in_source, item_of
from semel.ledger.placement import Placement
from semel.ledger.repairs import Item, LaneFilter
from semel.ledger.store import Change, Store
from semel.log import CHUNK, Log, TopicPartition, records_at
from semel.operations.content import fetch_schemas
from semel.operations.copies import OnProgress, pairs_under
from semel.operations.ledgers import places_of
from semel.operations.repair.trail import Story, Trail, tag
from semel.pipeline.pipeline import Pipeline

_AT_ONCE, _PAGE = 8192, 32
_EVENT, _TOUCHED = b"e", b"t"
#: Events complete in their lane's order. One that did not is placed by its steps, and a latecomer by its source.
_KINDS = _IN_ORDER, _UNFINISHED, _LATE = b"0", b"1", b"2"


class Accepted(msgspec.Struct, array_like=True, gc=False):
    """Its item's steps are those that it has run or would have. A chosen one with none is to be judged."""

    item: Item
    chosen: bool = False  # the repair is about it. The others can only follow
    passed: dict[str, int] = {}  # where in the audit
    unwanted: list[str] = []  # the steps whose `when` does not hold
    outside: list[str] = []  # of a chosen one, the steps that belong to another window
    once: dict[str, tuple[str, ...]] = {}  # its `once_per` values
    unusable: bool = False  # it cannot run again, so nothing before it may overwrite


_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Accepted).decode

#: Makes what is kept of an event, or None if it is erased. It may raise `Invalid`.
Describe = Callable[[Story, Delivery], Accepted | None]


class History:
    """It is on a temporary disk. A lane is touched once it has a chosen event."""

    def __init__(
        self, settings: Settings, pipeline: Pipeline, placement: Placement, store: Store, *, follows: bool = False
    ) -> None:
        self._settings = settings
        self._pipeline = pipeline
        self.placement = placement
        self._store = store
        self._decoder = Decoder(pipeline.without_when(), settings.max_event_size, settings.name)
        self._serial = count()
        #: Of the accepted events that were asked for, how many the source no longer has, by partition.
        self.gone: Counter[TopicPartition] = Counter()
        #: And how many the app no longer reads as it did, with the cause for the first.
        self.unreadable = 0
        self.cause = ""
        #: The highest offset among either, by partition. Their lanes may not be known.
        self.last_unknown: dict[TopicPartition, int] = {}
        #: Whether to leave out the events whose lanes may have moved to an unknown partition, and how many those are.
        self._follows, self.unplaced = follows, 0
        self._late_places: dict[tuple[str, int], int] = {}

    async def gather(
        self,
        log: Log,
        trail: Trail,
        wanted: Callable[[Story], bool],
        describe: Describe,
        on_progress: OnProgress,
        *,
        touched_only: bool = False,
    ) -> None:
        """Fetch the accepted events that are `wanted` from the source."""
        for done, place in enumerate(places := trail.places):
            stories = (story for story in trail.stories(place) if story.accepted and wanted(story))
            by_offset = (list(some) for _, some in groupby(stories, attrgetter("offset")))
            exists = place in await places_of(log, place.topic)
            while chunk := {some[0].offset: some for some in islice(by_offset, _AT_ONCE)}:
                on_progress("Reading later events" if touched_only else "Reading the source", done, len(places))
                if exists:
                    async for found in self._fetch(log, place, chunk):
                        self._keep(self._in_touched(found) if touched_only else found, describe, trail)
                self.gone[place] += sum(map(len, chunk.values()))
                if chunk:
                    self._note_unknown(place, max(chunk))

    def add_late(self, item: Item) -> None:
        """A delivery to be judged, which belongs before the events that came after it."""
        self._store.write(self._changes(Accepted(item, chosen=True), _LATE, self._late_place(item)))

    def touches(self, lanes: Iterable[tuple[Source, bytes | None, tuple[str, ...]]]) -> list[bool]:
        """Each lane comes after the source and the Kafka key of one of its events."""
        marks = self._store.get_many([_TOUCHED + self._home(*each) for each in lanes])
        return [mark is not None for mark in marks]

    def is_unplaced(self, item: Item) -> bool:
        """Whether its lane may have later events in a partition that cannot be told."""
        return bool(self._pipeline.order_by) and self.placement.is_unsure(item.source, item.kafka_key)

    def touched(self, partition: int) -> LaneFilter:
        prefix = _TOUCHED + partition.to_bytes(2)
        lanes = LaneFilter.for_count(sum(1 for _ in pairs_under(self._store, prefix)))
        for key, _ in pairs_under(self._store, prefix):
            lanes.add(key[3:])
        return lanes

    def lanes(self, partition: int) -> Iterator[Callable[[], Iterator[Accepted]]]:
        """For each touched lane, what gives its events."""
        stored = pairs_under(self._store, _EVENT + partition.to_bytes(2), 2 * _PAGE)
        for prefix, some in groupby(stored, lambda pair: pair[0][:19]):  # most lanes are too short for a scan each
            if self._store.get_many([_TOUCHED + prefix[1:]]) == [None]:
                continue
            if len(pairs := list(islice(some, _PAGE))) < _PAGE:
                events = [[_unpack(value) for key, value in pairs if key[19:20] == kind] for kind in _KINDS]
                late = [list(place) for _, place in groupby(events[2], lambda each: each.item.source[:2])]
                yield list(_merged(iter(events[0]), iter(events[1]), *map(iter, late))).__iter__
            else:
                yield partial(self._long_lane, prefix)

    def _long_lane(self, prefix: bytes) -> Iterator[Accepted]:
        late = [_LATE + number.to_bytes(8) for number in self._late_places.values()]
        pages = (pairs_under(self._store, prefix + kind, _PAGE) for kind in (_IN_ORDER, _UNFINISHED, *late))
        return _merged(*((_unpack(value) for _, value in pairs) for pairs in pages))

    async def _fetch(
        self, log: Log, place: TopicPartition, chunk: dict[int, list[Story]]
    ) -> AsyncIterator[list[tuple[Story, Delivery]]]:
        """It takes from `chunk` what the source has."""
        origin = self._decoder.origin.at(place)
        async for fetched in records_at(log, place, list(chunk)):
            await fetch_schemas(self._pipeline.source_format, fetched)
            for start in range(0, len(fetched), CHUNK):
                records = fetched[start : start + CHUNK]
                batch, refusals = self._decoder.events(records, origin)
                stories = {(each.offset, each.key): each for record in records for each in chunk.pop(record.offset)}
                found = [
                    (story, event)
                    for event in accepted_first(self._pipeline, batch)
                    if (story := stories.pop((event.record.offset, tag(self._settings.audited(event.key))), None))
                ]
                known = () if self._pipeline.split else {story.offset for story, _ in found}  # as under a former key
                for offset in (offset for offset, _ in stories if offset not in known):
                    why = (each.reason for each in refusals if each.record.offset == offset)
                    self._note_unreadable(place, offset, next(why, "its key is not the one that it was accepted with"))
                yield found

    def _in_touched(self, found: list[tuple[Story, Delivery]]) -> list[tuple[Story, Delivery]]:
        return list(compress(found, self.touches((event.source, event.record.key, event.lane) for _, event in found)))

    def _keep(self, found: list[tuple[Story, Delivery]], describe: Describe, trail: Trail) -> None:
        changes: list[Change] = []
        for story, event in found:
            try:
                accepted = describe(story, event)
            except Invalid as error:
                self._note_unreadable(event.origin.place, story.offset, str(error))
                accepted = None
            if accepted and accepted.chosen and self._follows and self.is_unplaced(accepted.item):
                accepted, self.unplaced = None, self.unplaced + 1
            if accepted is None:
                nothing = Item.naming(event.source, item_of(event.record), timestamp=event.record.timestamp)
                nothing.lane, nothing.kafka_key = event.lane, event.record.key
                accepted = Accepted(nothing, unusable=True)
            accepted.passed = story.passed
            lane = keys.digest(event.lane)
            home = self.placement.home(event.source, event.record.key, lane)
            if story.late or not trail.ran_in(story, lane, home):  # it ran in another lane, before a change
                changes += self._changes(accepted, _LATE, self._late_place(accepted.item))
            elif story.completed is None or story.set_aside:
                changes += self._changes(accepted, _UNFINISHED, min(story.passed.values()))
            else:
                changes += self._changes(accepted, _IN_ORDER, story.completed)
        self._store.write(changes)

    def _changes(self, accepted: Accepted, kind: bytes, order: int) -> list[Change]:
        item = accepted.item
        home = self._home(item.source, item.kafka_key, item.lane)
        place = b"".join(number.to_bytes(8) for number in (max(0, order), *in_source(item), next(self._serial)))
        return [(_EVENT + home + kind + place, _pack(accepted)), *([(_TOUCHED + home, b"")] * accepted.chosen)]

    def _late_place(self, item: Item) -> int:
        return self._late_places.setdefault(item.source[:2], len(self._late_places))

    def _home(self, source: Source, kafka_key: bytes | None, lane: tuple[str, ...]) -> bytes:
        digest = keys.digest(lane)
        return self.placement.home(source, kafka_key, digest).to_bytes(2) + digest

    def _note_unknown(self, place: TopicPartition, offset: int) -> None:
        self.last_unknown[place] = max(offset, self.last_unknown.get(place, 0))

    def _note_unreadable(self, place: TopicPartition, offset: int, why: str) -> None:
        self.unreadable += 1
        self._note_unknown(place, offset)
        self.cause = self.cause or f"{place}@{offset}: {why}"


def _merged(
    in_order: Iterator[Accepted], unfinished: Iterator[Accepted], *late: Iterator[Accepted]
) -> Iterator[Accepted]:
    """`late` has those of each source partition, whose timestamps need not rise."""
    return _insert(
        merge(*late, key=attrgetter("item.timestamp")),
        _insert(_untangled(unfinished), in_order, _passed_before),
        _came_before,
    )


def _untangled(unfinished: Iterator[Accepted]) -> Iterator[Accepted]:
    """They are sorted by their first steps, which puts one too late if `when` spared it that of its neighbours."""
    held: list[Accepted] = []
    for event in unfinished:
        later = (n for n, other in enumerate(held) if _always_before(event, other))
        held.insert(next(later, len(held)), event)
        if len(held) > _PAGE:
            yield held.pop(0)
    yield from held


def _always_before(one: Accepted, other: Accepted) -> bool:
    common = one.passed.keys() & other.passed.keys()
    return bool(common) and all(one.passed[step] < other.passed[step] for step in common)


def _insert(
    others: Iterator[Accepted], events: Iterator[Accepted], precedes: Callable[[Accepted, Accepted], bool]
) -> Iterator[Accepted]:
    other = next(others, None)
    for event in events:
        while other is not None and precedes(other, event):
            yield other
            other = next(others, None)
        yield event
    if other is not None:
        yield other
        yield from others


def _passed_before(one: Accepted, other: Accepted) -> bool:
    if common := one.passed.keys() & other.passed.keys():
        return any(one.passed[step] < other.passed[step] for step in common)
    return _came_before(one, other)


def _came_before(one: Accepted, other: Accepted) -> bool:
    return came_before(one.item, other.item)
