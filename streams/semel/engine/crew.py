"""What one pipeline's partitions share on a worker."""

import asyncio
from collections import Counter

from semel.engine.clock import Clock
from semel.engine.commit.committer import Written
from semel.engine.control.lease import Lease
from semel.engine.control.topic import Control
from semel.engine.decode.decoder import Decoder
from semel.engine.execute.gate import Gate
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.stage import Stage


class Crew:
    def __init__(self, pipeline: Pipeline, max_event_size: int, permit: Lease, control: Control, clock: Clock) -> None:
        self._pipeline = pipeline
        self._tick = asyncio.Event()
        self._judged_until = 0.0
        self.clock = clock
        self.permit = permit
        self.control = control
        self.screen = Decoder(pipeline, max_event_size)
        self.gates = [Gate(pipeline.name, stage, permit) for stage in pipeline.stages]
        #: The committed audit records, by outcome.
        self.outcomes: Counter[str] = Counter()
        #: How many partitions have something to commit, and wait for more.
        self.gathering = 0
        self.written = Written()
        #: Partitions sweep one at a time, so that expiry takes a small share of the worker.
        self.sweeping = asyncio.Lock()

    def paused(self, stage: Stage) -> bool:
        return self.permit.paused(self._pipeline.name, stage)

    def judged(self, instant: float) -> None:
        """Every source record up to this instant of the loop's time has reached its ledger."""
        self._judged_until = instant
        self._tick.set()
        self._tick = asyncio.Event()

    async def next_judged(self) -> float:
        await self._tick.wait()
        return self._judged_until
