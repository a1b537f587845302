"""Take records that have been read through the decoder: to their lanes' partitions, or to the deduplicator."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import attrgetter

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

    def judge(self, place: TopicPartition, records: Sequence[Record]) -> int:
        """Records of a `partitioned` source, or of the lane topic. Returns their weight."""
        verdicts = self._verdicts(place, records)
        weight = 0
        # All or none, where one may have to wait. Otherwise each chunk is done with while it is in the cache.
        for verdict in list(verdicts) if self._decoder.may_wait else verdicts:
            weight += verdict()
            del verdict  # so that its chunk is freed before the next is parsed
        return weight

    def route(
        self, place: TopicPartition, records: Sequence[Record]
    ) -> tuple[dict[TopicPartition, list[Outgoing]], list[Refusal]]:
        """The lane records for a source's records, and what is refused on the way. It stages nothing."""
        layout = self._layout
        events, refusals = self._events(place, records)
        shares, more = self._decoder.route(self._origin.at(place), events, layout.partitions)
        topic = layout.settings.lane_topic(layout.pipeline.name)
        routed = {TopicPartition(topic, n): router.wrap(place, share) for n, share in enumerate(shares) if share}
        return routed, refusals + more

    def _verdicts(self, place: TopicPartition, records: Sequence[Record]) -> Verdicts:
        if place.topic in self._layout.pipeline.topics:
            events, refusals = self._events(place, records)
            yield partial(self.refuse, place, refusals)
            yield from self._admissions(place, events)
            return
        for source, run in router.unwrap(records):
            if source is None:
                yield partial(self.refuse, place, [Refusal(record, "invalid", _FOREIGN) for record in run])
                continue
            if barrier := self._progress.judged_earlier.get(str(source)):
                early = [Refusal(record, "too_old", _BEFORE_ITS_TIME) for record in run if record.offset < barrier]
                yield partial(self.refuse, source, early)
                run = [record for record in run if record.offset >= barrier]
            yield from self._admissions(source, run)

    def _events(self, place: TopicPartition, records: Sequence[Record]) -> tuple[Sequence[Record], list[Refusal]]:
        """The events in a source's records, and what is refused before it is looked at as one."""
        early = bisect_left(records, self._progress.barrier.get(str(place), 0), key=attrgetter("offset"))
        events, refusals = self._decoder.split(self._origin.at(place), records[early:])
        return events, [Refusal(record, "too_old", _BEFORE_ITS_TIME) for record in records[:early]] + refusals

    def _admissions(self, place: TopicPartition, records: Sequence[Record]) -> Verdicts:
        for start in range(0, len(records), CHUNK):
            yield self._admission(self._origin.at(place), records[start : start + CHUNK])

    def _admission(self, origin: Origin, records: Sequence[Record]) -> Callable[[], int]:
        batch, refusals = self._decoder.keyed(origin, records)
        batch, more = self._decoder.identify(batch)
        return partial(self._deduplicator.admit, records, batch, refusals + more)
