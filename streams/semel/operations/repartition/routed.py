"""Route the records that wait in the lane topic again, for the new number of partitions."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from semel.core.settings import Settings
from semel.engine import Decoder, item_of, unwrap, wrap
from semel.ledger.formats import Progress
from semel.log import Record, TopicPartition
from semel.operations.content import fetch_schemas
from semel.operations.copies import OnProgress
from semel.operations.repartition.former import Former
from semel.operations.repartition.sending import in_batches
from semel.operations.repartition.workspace import Workspace
from semel.pipeline.pipeline import Pipeline


class Rerouter:
    def __init__(
        self, workspace: Workspace, former: Former, settings: Settings, pipeline: Pipeline, partitions: int
    ) -> None:
        self._workspace = workspace
        self._former = former
        self._pipeline = pipeline
        self._partitions = partitions
        self._decoder = Decoder(pipeline.without_when(), settings.max_event_size, settings.name)
        self.count = 0
        #: By source partition, the first of these records that had never been judged.
        self.unjudged: dict[str, int] = {}

    async def run(self, on_progress: OnProgress) -> None:
        total = sum(1 for _ in self._workspace.routed())
        for number, records in self._batches():
            for source, events in unwrap(records):
                if source is None:  # its reader will say that no router wrote it
                    for record in events:
                        self._workspace.route(number % self._partitions, *record[2:])
                else:
                    await self._route(number, source, events)
            self.count += len(records)
            on_progress("Routing", self.count, total)

    def _batches(self) -> Iterator[tuple[int, list[Record]]]:
        for number, some in groupby(self._workspace.routed(), itemgetter(0)):
            for records in in_batches((record for _, record in some), lambda each: len(each.value or b"")):
                yield number, records

    async def _route(self, number: int, source: TopicPartition, events: list[Record]) -> None:
        progress, name = self._former.progress.get(number) or Progress(), str(source)
        events = [each for each in events if each.offset >= progress.judged_earlier.get(name, 0)]
        for event in events:
            if not progress.came_before(name, event.offset, (item_of(event) or 0) if self._pipeline.split else 0):
                self.unjudged[name] = min(event.offset, self.unjudged.get(name, event.offset))
        await fetch_schemas(self._pipeline.format, events)
        shares, refusals = self._decoder.route(self._decoder.origin.at(source), events, self._partitions)
        shares[number % self._partitions] += [each.record for each in refusals]  # to be refused and audited there
        for home, share in enumerate(shares):
            for record in wrap(source, share, self._former.repartitions + 1) if share else ():
                self._workspace.route(home, *record)
