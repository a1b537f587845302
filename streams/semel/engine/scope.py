"""What the parts of one tenure share. A tenure is one worker's unbroken ownership of one partition."""

import asyncio
import itertools
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from semel.core.event import Owner
from semel.engine.clock import Clock
from semel.engine.commit.transaction import Transaction
from semel.engine.execute.publisher import Outlets
from semel.engine.schedule.job import Origin
from semel.layout import Layout
from semel.ledger import expiry
from semel.ledger.formats import stamp
from semel.ledger.ledger import Ledger
from semel.log import Log, TopicPartition
from semel.waiting import Turns


@dataclass
class Scope:
    layout: Layout
    number: int
    owner: Owner
    log: Log
    ledger: Ledger
    outbox: Transaction
    clock: Clock
    budget: int  # how much weight of jobs it may hold in memory
    turns: Turns = field(default_factory=Turns)
    #: Calls and sends that are under way. A tenure does not end before they do.
    busy: set[asyncio.Task[None]] = field(default_factory=set)
    #: Gets the error that ends the tenure.
    failure: asyncio.Future[BaseException] = field(default_factory=asyncio.Future)
    draining: bool = False
    ended: bool = False

    def __post_init__(self) -> None:
        self.pipeline, self.now = self.layout.pipeline, self.clock.now
        self.present_names, self.stored_names = self.pipeline.present_names, self.pipeline.stored_names
        self.outlets = Outlets(self.log)
        self._step = expiry.step(self.pipeline.remember)
        self._revisions = itertools.count(1)

    def origin(self, place: TopicPartition) -> Origin:
        return Origin(place.topic, place.partition, self.layout.settings.name, self.pipeline, self.owner)

    def revision(self) -> str:
        """A value that this ledger has never had."""
        return f"{self.owner.epoch}.{next(self._revisions)}"

    def stamp(self, timestamp: int = 0) -> tuple[bytes, int]:
        """The stamp for a sighting now, and the latest record timestamp that it covers.

        A stamp is never earlier than its record, so a forgotten record is always behind the horizon.
        """
        second = expiry.sighting(max(self.clock.latest(), timestamp / 1000), self._step)
        return stamp(second), second * 1000

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run something that a drain waits for."""
        task = self.watch(work)
        self.busy.add(task)
        task.add_done_callback(self.busy.discard)
        return task

    def watch(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run something whose error ends the tenure."""
        task = asyncio.create_task(work)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()) and not self.failure.done():
            self.failure.set_result(error)
