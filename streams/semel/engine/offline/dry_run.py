"""Judge and schedule records as a pipeline's owners would, on a copy of its ledger that is thrown away.

Its clock is past the end of every wait, and no step is paused, so each event goes as far as it ever will.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from semel.core.repairs import Resume
from semel.core.waits import LONGEST_WAIT
from semel.engine.clock import Clock
from semel.engine.commit.committer import Committer
from semel.engine.control.lease import Lease
from semel.engine.control.topic import Control
from semel.engine.decode.decoder import Decoder
from semel.engine.execute.gate import Gate
from semel.engine.offline.dry_partition import DryPartition
from semel.engine.offline.findings import Calls, Cause, Findings
from semel.engine.offline.unknowns import Unknowns
from semel.engine.replica import Replica
from semel.engine.takeover.restore import Restorer
from semel.layout import Layout
from semel.ledger.store import Store
from semel.log import Log, Record, TopicPartition


class DryRun:
    """Call `restore` for each partition in turn, then deliver records, then `finish`, and in any case `aclose`."""

    def __init__(self, log: Log, layout: Layout, now: Callable[[], float]) -> None:
        unknowns, name = Unknowns(layout.pipeline), layout.pipeline.name
        self._log = log
        self._now = now
        self._layout = replace(layout, pipeline=unknowns.pipeline)
        self._clock = Clock(lambda: now() + 2 * LONGEST_WAIT)
        self._lease = Lease(lambda: asyncio.sleep(0, True), 0, self._clock)
        self._control = Control(log, layout.settings.control_topic, self._lease)
        self._gates = [Gate(name, stage, self._lease) for stage in unknowns.pipeline.stages]
        self._decoder = Decoder(unknowns.pipeline, layout.settings.max_event_size, layout.settings.name)
        self._lanes = layout.settings.lane_topic(name)
        self._partitions: list[DryPartition] = []
        self._findings = Findings(now(), unknowns, {gate.stage.name: Calls() for gate in self._gates})

    @property
    def positions(self) -> dict[str, int]:
        """By `"topic/partition"`, as the copy has them."""
        return {name: offset for each in self._partitions for name, offset in each.progress.positions.items()}

    @property
    def outcomes(self) -> Counter[str]:
        """So far."""
        return self._findings.outcomes

    async def restore(self, store: Store) -> None:
        log, layout, number = self._log, self._layout, len(self._partitions)
        if not number:
            await self._read_switches()
        restorer = Restorer(log, layout, number, store, self._now)
        await restorer.restore()
        replica = Replica(layout, number, restorer, Committer(log, None, layout, number), "", self._clock, 0)
        replica.pin_manifest(self._control.end)
        self._partitions.append(DryPartition(replica, self._decoder, self._gates, self._clock, self._findings))
        await self._partitions[-1].begin(self._control)

    async def read(self, place: TopicPartition, records: Sequence[Record], cause: Cause) -> None:
        """Records as a pipeline's reader gets them, from its source or its lane topic."""
        owner = self._partitions[place.partition % len(self._partitions)]
        if self._layout.pipeline.partitioned or place.topic == self._lanes:
            await owner.take(place, records, cause)
            return
        routed, refusals = owner.ingest.route(place, records)
        self._findings.outcomes.update(map(owner.ingest.verdict, refusals))
        for lanes, share in routed.items():
            await self._partitions[lanes.partition].take(lanes, [Record(0, 0, *each) for each in share], cause)

    async def deliver(self, place: TopicPartition, events: Sequence[Record], *, resume: Resume) -> None:
        """Events from a place in the source, as a repair hands them over: split already, and past the `barrier`."""
        count = len(self._partitions)
        shares = {place.partition % count: events}
        if not self._layout.pipeline.partitioned:
            routed, refusals = self._decoder.route(self._decoder.origin.at(place), events, count)
            self._findings.outcomes.update(refusal.outcome for refusal in refusals)
            shares = dict(enumerate(routed))
        for number, share in shares.items():
            if share:
                await self._partitions[number].take_again(place, share, resume=resume)

    async def finish(self) -> Findings:
        for partition in self._partitions:
            await partition.finish()
        return self._findings

    async def aclose(self) -> None:
        for partition in self._partitions:
            await partition.close()

    async def _read_switches(self) -> None:
        await self._control.catch_up()
        by_queries = ((each.pipeline, each.tag) for each in self._control.contents.readings.pauses.values())
        self._lease.switches_read(frozenset([*self._control.switches, *by_queries]), 0)
        for gate in self._gates:
            self._findings.calls[gate.stage.name].paused = gate.paused
        self._lease.switches_read(frozenset(), 0)
