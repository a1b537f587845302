"""Take records that have been read through the decoder: to their lanes' partitions, or to the deduplicator."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter

from semel.core.event import Source
from semel.core.repairs import Resume
from semel.engine.decode import router
from semel.engine.decode.decoder import Decoder, Refusal
from semel.engine.event import Origin
from semel.engine.schedule.deduplicator import Deduplicator
from semel.layout import Layout
from semel.ledger.formats import Progress
from semel.log import CHUNK, Outgoing, Record, TopicPartition

#: What is to be staged for some records, which gives their weight. Working that out calls users' functions.
Verdicts = Iterator[Callable[[], int]]

_BEFORE_ITS_TIME = "it is from before this pipeline's start, or was read under an earlier key_version"
_FOREIGN = "it was written to the lane topic by something other than semel"
_STRAY = "a worker from before a repartition routed it, and so has its present owner"


class Ingest:
    """Where a method raises `CannotRead`, it has staged nothing."""

    def __init__(
        self, layout: Layout, origin: Origin, progress: Progress, decoder: Decoder, deduplicator: Deduplicator
    ) -> None:
        self._layout = layout
        self._origin = origin
        self._progress = progress
        self._decoder = decoder
        self._deduplicator = deduplicator
        self.refuse = deduplicator.refuse
        self.verdict = deduplicator.verdict

    def judge(self, place: TopicPartition, records: Sequence[Record]) -> int:
        """Records of a `partitioned` source, or of the lane topic. Returns their weight."""
        verdicts = self._verdicts(place, records)
        weight = 0
        # All or none, where one may have to wait. Otherwise each chunk is done with while it is in the cache.
        for verdict in list(verdicts) if self._decoder.may_wait else verdicts:
            weight += verdict()
            del verdict  # so that its chunk is freed before the next is parsed
        return weight

    def judge_again(self, events: Sequence[tuple[Source, Record]], *, resume: Resume) -> tuple[int, int]:
        """A repair's deliveries, which are split and routed already. Returns their weight, and how many were new."""
        origins, records, early = list[Origin](), list[Record](), list[Refusal]()
        for source, record in events:
            origin = self._origin.at(TopicPartition(*source[:2]))
            if record.offset < self._progress.judged_earlier.get(str(origin.place), 0):
                early.append(Refusal(origin, record, "too_old", _BEFORE_ITS_TIME))
            else:
                origins.append(origin)
                records.append(record)
        batch, refusals = self._decoder.keyed(origins, records)
        batch, more = self._decoder.identify(batch)
        before = self._deduplicator.admitted
        weight = self._deduplicator.admit(batch, early + refusals + more, resume=resume)
        return weight, self._deduplicator.admitted - before

    def route(
        self, place: TopicPartition, records: Sequence[Record]
    ) -> tuple[dict[TopicPartition, list[Outgoing]], list[Refusal]]:
        """The lane records for a source's records, and what is refused on the way. It stages nothing."""
        layout = self._layout
        events, refusals = self._events(place, records)
        shares, more = self._decoder.route(self._origin.at(place), events, layout.partitions, self._deduplicator.erased)
        topic = layout.settings.lane_topic(layout.pipeline.name)
        wrap = partial(router.wrap, place, repartitions=self._progress.repartitions)
        routed = {TopicPartition(topic, n): wrap(share) for n, share in enumerate(shares) if share}
        return routed, refusals + more

    def _verdicts(self, place: TopicPartition, records: Sequence[Record]) -> Verdicts:
        if place.topic in self._layout.pipeline.topics:
            events, refusals = self._events(place, records)
            origins = [self._origin.at(place)] * len(events)
        else:
            origins, events, refusals = self._unwrapped(place, records)
        yield partial(self.refuse, refusals)
        for start in range(0, len(events), CHUNK):
            yield self._admission(origins[start : start + CHUNK], events[start : start + CHUNK])

    def _events(self, place: TopicPartition, records: Sequence[Record]) -> tuple[Sequence[Record], list[Refusal]]:
        """The events in a source's records, and what is refused before it is looked at as one."""
        origin = self._origin.at(place)
        early = bisect_left(records, self._progress.barrier.get(str(place), 0), key=attrgetter("offset"))
        events, refusals = self._decoder.split(origin, records[early:])
        return events, [Refusal(origin, record, "too_old", _BEFORE_ITS_TIME) for record in records[:early]] + refusals

    def _unwrapped(
        self, place: TopicPartition, records: Sequence[Record]
    ) -> tuple[list[Origin], Sequence[Record], list[Refusal]]:
        """The source records in lane records. They stay one batch, however many partitions they come from."""
        origins, events, refusals = list[Origin](), list[Record](), list[Refusal]()
        if (repartitions := self._progress.repartitions) and (strays := router.strays(records, repartitions)):
            for source, run in router.unwrap(strays):
                refusals += [Refusal(self._origin.at(source or place), each, "duplicate", _STRAY) for each in run]
            offsets = {each.offset for each in strays}
            records = [each for each in records if each.offset not in offsets]
        for source, run in router.unwrap(records):
            origin = self._origin.at(source or place)
            if source is None:
                refusals += [Refusal(origin, record, "invalid", _FOREIGN) for record in run]
                continue
            if self._progress.judged_earlier and (barrier := self._progress.judged_earlier.get(str(source))):
                refusals += [
                    Refusal(origin, each, "too_old", _BEFORE_ITS_TIME) for each in run if each.offset < barrier
                ]
                run = [record for record in run if record.offset >= barrier]
            origins += [origin] * len(run)
            events += run
        return origins, events, refusals

    def _admission(self, origins: Sequence[Origin], records: Sequence[Record]) -> Callable[[], int]:
        batch, refusals = self._decoder.keyed(origins, records)
        batch, more = self._decoder.identify(batch)

        def admit() -> int:
            weight = self._deduplicator.admit(batch, refusals + more)
            self._deduplicator.note_progress(origins, records)
            return weight

        return admit
