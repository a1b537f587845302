"""An app's surroundings, in memory: its Kafka, its disk, its clock, and the worker that is running, if any."""

import asyncio
import contextvars
from collections import defaultdict
from collections.abc import Collection, Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from semel.core.errors import SemelError
from semel.core.json import dumps
from semel.core.settings import Settings
from semel.layout import largest_record
from semel.ledger.formats import ASIDE, ENTRY, Entry
from semel.log import Outgoing, TopicPartition, partition_for
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.resources import Resource, Resources
from semel.testing import views
from semel.testing.log import MemoryLog
from semel.testing.loop import VirtualLoop
from semel.testing.machine import Machine
from semel.testing.points import Point, StepName
from semel.testing.store import MemoryStore

T = TypeVar("T")

#: How long a run waits for a step that is unavailable.
PATIENCE = 120.0


class World:
    def __init__(
        self, settings: Settings, pipelines: Mapping[str, Pipeline], topics: Collection[str], epoch: float
    ) -> None:
        self.settings = settings
        self.pipelines = pipelines
        self.resources: list[Resource[Any]] = []
        self.overrides: dict[str, Any] = {}
        self.loop = VirtualLoop(epoch)
        self.log = MemoryLog(self.loop.now)
        self.machine: Machine | None = None
        #: What the calls that crashed workers made had returned, by step and key.
        self.returned: dict[tuple[StepName, tuple[str, ...]], Any] = {}
        self._disk: defaultdict[tuple[str, int], MemoryStore] = defaultdict(MemoryStore)
        self._has_run = False
        sources = [topic for pipeline in pipelines.values() for topic in pipeline.topics]
        #: The topics that steps may publish to.
        self.outlets = {*topics, *(t for p in pipelines.values() for stage in p.stages for t in stage.step.topics)}
        roomy = {"max.message.bytes": str(largest_record(settings))}  # so that a test can send too large an event
        for topic in [*sources, *self.outlets]:
            config = {} if topic in self.outlets else roomy
            self.wait(self.log.create(topic, settings.partitions or 1, None, config))

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Run the loop until `work` is done. Between such calls, time stands still."""
        if self.loop.is_closed():
            work.close()
            raise SemelError("the simulation is closed. Move this into its `with` block.")
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            with ThreadPoolExecutor(1) as thread:  # a thread runs one loop at a time, and the test's has this one
                return thread.submit(contextvars.copy_context().run, self.loop.run_until_complete, work).result()
        return self.loop.run_until_complete(work)

    async def prepare(self) -> None:
        """Have the first run behind it, which is what `start = "latest"` counts from."""
        if not self._has_run:
            await self.run()

    async def send(self, topic: str, value: Any, key: str | None, headers: Mapping[str, str], times: int) -> None:
        await self.prepare()
        raw_key = None if key is None else key.encode()
        data = value if value is None or isinstance(value, bytes) else dumps(value)
        record: Outgoing = raw_key, data, [(name, text.encode()) for name, text in headers.items()]
        partition = 0 if raw_key is None else partition_for(raw_key, self.settings.partitions or 1)
        self.log.write({TopicPartition(topic, partition): [record] * times})

    async def run(self, patience: float = PATIENCE, trap: Point | None = None, first: float = 0) -> Machine:
        """Start a worker if none runs. Let it run for `first` seconds, and then until it is idle or crashes."""
        try:
            running = self.machine
            machine = running or Machine(
                self.loop,
                self.log,
                self._store,
                self.settings,
                self.pipelines.values(),
                Resources(self.resources, self.overrides),
            )
            self.machine = machine
            machine.arm(trap)
            if running is None:
                await machine.start()
                self._has_run = True
            else:
                async with self.log.intake:  # as at a start: decisions first, or they would race the events
                    await machine.heed()
            if first:
                await machine.run_for(first)
            await machine.settle(patience)
            machine.freeze()
        except Exception:
            await self.kill()
            raise
        return machine

    async def kill(self, *, keep_disk: bool = True) -> None:
        machine, self.machine = self.machine, None
        if machine is not None:
            await machine.kill()
            self.returned |= machine.returned
        if not keep_disk:
            self._disk.clear()

    async def stop(self) -> None:
        machine, self.machine = self.machine, None
        if machine is not None:
            await machine.stop()

    def close(self) -> None:
        if not self.loop.is_closed():
            try:
                self.wait(self._end())
            finally:
                self.loop.close()

    def entries(self, pipeline: str) -> list[Entry]:
        stored = views.table(self.log, self.settings.open_topic(pipeline))
        names = self.pipelines[pipeline].present_names
        entries = [Entry.decode(value).rename(names) for key, value in stored.items() if key.startswith((ENTRY, ASIDE))]
        return sorted(entries, key=lambda entry: entry.source)

    def open_events(self) -> list[views.OpenEvent]:
        return [views.OpenEvent.of(name, entry) for name in self.pipelines for entry in self.entries(name)]

    def _store(self, pipeline: str, number: int) -> MemoryStore:
        return self._disk[pipeline, number]

    async def _end(self) -> None:
        await self.kill()
        if others := asyncio.all_tasks() - {asyncio.current_task()}:  # what the steps left running
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=1)
        await self.loop.shutdown_asyncgens()
