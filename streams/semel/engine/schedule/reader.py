"""Read a partition's sources and its lane topic, as fast as memory and commits allow."""

import asyncio
import logging
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from operator import attrgetter

from semel.core.settings import MIB
from semel.engine.decode import router, splitting
from semel.engine.decode.decoder import Decoder, Refusal
from semel.engine.outages import CannotRead, Wait
from semel.engine.schedule.deduplicator import Deduplicator, Screened
from semel.engine.schedule.scheduler import Scheduler
from semel.engine.scope import Scope
from semel.log import CHUNK, EARLIEST, LATEST, Cursor, Outgoing, OutOfRange, Record, TopicPartition

logger = logging.getLogger("semel")

#: Records, each lot with the position after it.
Pieces = Iterable[tuple[Sequence[Record], int]]
#: What is to be staged for some records. Working that out calls users' functions, and staging it does not.
Verdicts = Iterator[Callable[[], None]]

_BACKLOG = 10_000  # offsets
_BEFORE_ITS_TIME = "it is from before this pipeline's start, or was read under an earlier key_version"


class Reader:
    def __init__(self, scope: Scope, screen: Decoder, intake: Deduplicator, lanes: Scheduler) -> None:
        self._scope = scope
        self._screen = screen
        self._intake = intake
        self._lanes = lanes
        self._uncommitted = 0  # the weight of what was admitted since the last commit was sealed
        self._held = False
        self._reading: dict[TopicPartition, asyncio.Task[None]] = {}
        self._cursors: dict[TopicPartition, Cursor] = {}
        self._rewinds: Counter[TopicPartition] = Counter()
        self._rewound = asyncio.Event()
        self.places = scope.layout.source_places(scope.number) + scope.layout.lane_places(scope.number)
        #: Why a place is not being read.
        self.lost: dict[TopicPartition, str] = {}

    @property
    def behind(self) -> bool:
        return any(cursor.end - cursor.position > _BACKLOG for cursor in self._cursors.values())

    def hold(self) -> None:
        """Admit nothing until `sealed`, so that the jobs in memory get to finish before a commit."""
        self._held = True

    def sealed(self) -> None:
        self._held, self._uncommitted = False, 0
        self._lanes.left.set()

    def rewind(self, offsets: Mapping[str, int]) -> None:
        """Read from these offsets, by `"topic/partition"`."""
        positions = self._scope.ledger.progress.positions
        for place in self.places:
            if (offset := offsets.get(str(place))) is not None:
                positions[str(place)] = offset
                self._rewinds[place] += 1
                if place in self._reading:
                    self._reading[place].cancel()
        self._rewound.set()
        self._scope.outbox.wanted.set()

    async def run(self) -> None:
        try:
            seen: dict[TopicPartition, int] = {}
            while True:
                self._rewound.clear()
                for place in self.places:
                    if seen.get(place) != self._rewinds[place]:
                        seen[place] = self._rewinds[place]
                        self._reading[place] = self._scope.watch(self._read(place))
                await self._rewound.wait()
        finally:
            self.stop()

    def stop(self) -> None:
        for task in self._reading.values():
            task.cancel()

    async def _read(self, place: TopicPartition) -> None:
        outages, outage = self._scope.outbox.outages, Wait("read", *place)
        self.lost.pop(place, None)
        cursor, waited = self._cursor(place), False
        while True:
            try:
                pieces = await cursor.pieces()
            except OutOfRange:
                await self._out_of_range(place, cursor.position)
                return
            if waited or (self._scope.pipeline.split and place.topic in self._scope.pipeline.topics):
                records = [record for some, _ in pieces for record in some]
                await self._work_through(place, records, cursor.position, 1 if waited else len(records))
                outages.end(outage)
                waited = False
                continue
            try:
                await self._work(place, pieces)
            except CannotRead as error:
                await asyncio.sleep(outages.probed(outage, str(error), error.wait))
                cursor, waited = self._cursor(place), True

    def _cursor(self, place: TopicPartition) -> Cursor:
        scope = self._scope
        start, size = scope.ledger.progress.positions[str(place)], min(MIB, scope.budget // 2)
        self._cursors[place] = scope.log.cursor(place, start, size)
        return self._cursors[place]

    async def _work_through(self, place: TopicPartition, records: list[Record], end: int, most: int) -> None:
        """In lots that fit once they are split. After an outage they grow from one, so that all before it get on."""
        scope, outage = self._scope, Wait("read", *place)
        splits = scope.pipeline.split and place.topic in scope.pipeline.topics
        while True:
            count = min(most, splitting.fitting(records, scope.budget) if splits else most)
            try:
                await self._work(place, [(records[:count], records[count].offset if count < len(records) else end)])
            except CannotRead as error:
                await asyncio.sleep(scope.outbox.outages.probed(outage, str(error), error.wait))
                most = 1
                continue
            del records[:count]
            if not records:
                return
            scope.outbox.outages.eased(outage)
            most = min(2 * most, len(records))

    async def _work(self, place: TopicPartition, pieces: Pieces) -> None:
        """If it raises `CannotRead`, nothing past the staged position has been decided."""
        scope = self._scope
        if place.topic in scope.pipeline.topics and not scope.pipeline.partitioned:
            async with scope.turns:
                routing = self._routing(place, pieces)
                # A drain lets this end, or the next owner would route the batch again.
                sending = scope.start(self._route(place, *routing, self._rewinds[place]))
            await asyncio.shield(sending)
            if self._commit_is_due:
                await scope.outbox.committed()
            return
        await self._room()
        async with scope.turns:
            for records, position in pieces:
                self._take_in(place, records)
                self._advance(place, position)

    def _take_in(self, place: TopicPartition, records: Sequence[Record]) -> None:
        verdicts = self._verdicts(place, records)
        # All or none, where one may have to wait. Otherwise each chunk is done with while it is in the cache.
        for verdict in list(verdicts) if self._screen.may_wait else verdicts:
            verdict()
            del verdict  # so that its chunk is freed before the next is parsed

    def _verdicts(self, place: TopicPartition, records: Sequence[Record]) -> Verdicts:
        if place.topic in self._scope.pipeline.topics:
            events, refusals = self.events(place, records)
            yield partial(self._refuse, place, refusals)
            yield from self._admissions(place, events)
        else:
            for source, run in router.unwrap(records):
                yield from self._routed_verdicts(place, source, run)

    def events(self, place: TopicPartition, records: Sequence[Record]) -> tuple[Sequence[Record], list[Refusal]]:
        """The events in a source's records, and what is refused before it is looked at as one."""
        scope = self._scope
        early = bisect_left(records, scope.ledger.progress.barrier.get(str(place), 0), key=attrgetter("offset"))
        events, refusals = self._screen.split(scope.origin(place), records[early:])
        return events, [Refusal(record, "too_old", _BEFORE_ITS_TIME) for record in records[:early]] + refusals

    def routed(
        self, place: TopicPartition, records: Sequence[Record]
    ) -> tuple[dict[TopicPartition, list[Outgoing]], list[Refusal]]:
        """The lane records for a source's records, and what is refused on the way."""
        scope, layout = self._scope, self._scope.layout
        events, refusals = self.events(place, records)
        shares, more = self._screen.route(scope.origin(place), events, layout.partitions)
        routed = {layout.lane_places(n)[0]: router.wrap(place, share) for n, share in enumerate(shares) if share}
        return routed, refusals + more

    @property
    def _commit_is_due(self) -> bool:
        return self._uncommitted >= 4 * self._scope.budget

    async def _room(self) -> None:
        scope, lanes = self._scope, self._lanes
        while self._held or self._commit_is_due or lanes.weight >= scope.budget:
            if self._commit_is_due:
                scope.outbox.pressing.set()
            elif not self._held:
                scope.outbox.wanted.set()  # a commit drops from memory what only waits
            lanes.left.clear()
            await lanes.left.wait()

    def _admit_routed(self, lanes: TopicPartition, source: TopicPartition | None, records: list[Record]) -> None:
        for verdict in self._routed_verdicts(lanes, source, records):
            verdict()

    def _routed_verdicts(self, lanes: TopicPartition, source: TopicPartition | None, records: list[Record]) -> Verdicts:
        if source is None:
            reason = "it was written to the lane topic by something other than semel"
            yield partial(self._refuse, lanes, [Refusal(record, "invalid", reason) for record in records])
            return
        if barrier := self._scope.ledger.progress.judged_earlier.get(str(source)):
            early = [Refusal(record, "too_old", _BEFORE_ITS_TIME) for record in records if record.offset < barrier]
            yield partial(self._refuse, source, early)
            records = [record for record in records if record.offset >= barrier]
        yield from self._admissions(source, records)

    def _admissions(self, place: TopicPartition, records: Sequence[Record]) -> Verdicts:
        for start in range(0, len(records), CHUNK):
            yield partial(self._admit, place, self._intake.screen(place, records[start : start + CHUNK]))

    def _admit(self, place: TopicPartition, screened: Screened) -> None:
        self._uncommitted += self._intake.admit(place, screened)

    def _routing(
        self, place: TopicPartition, pieces: Pieces
    ) -> tuple[dict[TopicPartition, list[Outgoing]], list[Refusal], int]:
        routed: defaultdict[TopicPartition, list[Outgoing]] = defaultdict(list)
        refusals: list[Refusal] = []
        for records, position in pieces:  # noqa: B007
            shares, refused = self.routed(place, records)
            refusals += refused
            for lanes, share in shares.items():
                routed[lanes] += share
        return routed, refusals, position

    async def _route(
        self,
        place: TopicPartition,
        routed: dict[TopicPartition, list[Outgoing]],
        refusals: list[Refusal],
        position: int,
        rewinds: int,
    ) -> None:
        scope = self._scope
        if routed:
            await scope.log.append(routed)
        if rewinds == self._rewinds[place]:
            # Refusals are audited here, with the position, so that each is audited once.
            self._refuse(place, refusals)
            self._advance(place, position)

    def _refuse(self, place: TopicPartition, refusals: list[Refusal]) -> None:
        self._uncommitted += self._intake.refuse(self._scope.origin(place), refusals)

    def _advance(self, place: TopicPartition, position: int) -> None:
        progress, name = self._scope.ledger.progress, str(place)
        progress.positions[name] = position
        progress.furthest[name] = max(position, progress.furthest.get(name, 0))
        self._scope.outbox.wanted.set()

    async def _out_of_range(self, place: TopicPartition, position: int) -> None:
        scope, name = self._scope, self._scope.pipeline.name
        [first] = (await scope.log.offsets([place], EARLIEST)).values()
        [end] = (await scope.log.offsets([place], LATEST)).values()
        is_source = place.topic in scope.pipeline.topics
        if is_source and position < first <= scope.ledger.progress.furthest.get(str(place), 0):
            logger.warning("Retention has overtaken the replay of %s, which goes on from offset %d.", place, first)
            self.rewind({str(place): first})
            return
        fix = f"To go on, and take again what the source still has: `semel replay {name} --from earliest`"
        if position < 0:
            loss = "it was deleted and made anew, and whatever was waiting in it is lost"
        elif position >= first:
            loss = f"it was read up to offset {position}, but now ends at {end}"
        else:
            loss = f"offsets {position} to {first - 1} were deleted before they were read"
            fix = f"To go on without them: `semel replay {name} --from latest`" if is_source else fix
        self.lost[place] = f'Pipeline "{name}" has stopped reading {place}: {loss}. {fix}.'
        logger.error("%s", self.lost[place])
