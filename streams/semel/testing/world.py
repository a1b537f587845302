"""An app's surroundings, in memory: its Kafka, its disk, its clock, and the worker that is running, if any."""

import asyncio
import contextvars
from collections import defaultdict
from collections.abc import Collection, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from semel.core.errors import SemelError
from semel.layout import largest_record, prepare
from semel.ledger.formats import ASIDE, ENTRY, Entry
from semel.log import LATEST, Outgoing, TopicPartition, partition_for
from semel.operations.check import topics_to_make
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.resources import Resources
from semel.testing import views
from semel.testing.bridge import LoopBridge
from semel.testing.log import MemoryLog
from semel.testing.loop import VirtualLoop
from semel.testing.machine import Machine
from semel.testing.points import Point
from semel.testing.schemas import Schemas
from semel.testing.store import MemoryStore
from semel.testing.version import Version
from semel.testing.witness import Witness

T = TypeVar("T")

#: How long a run waits for a step that is unavailable.
PATIENCE = 120.0


class World:
    def __init__(
        self,
        version: Version,
        topics: Collection[str],
        epoch: float,
        overrides: Mapping[str, Any],
        shown: set[object],
        schemas: Schemas,
        polls: bool,
    ) -> None:
        self.loop = VirtualLoop(epoch)
        self.log = MemoryLog(self.loop.now)
        self.machine: Machine | None = None
        #: Whether a version was deployed and its worker has yet to start.
        self.deploying = False
        self.witness = Witness(shown)
        #: To the loop of the async test that it belongs to.
        self.bridge: LoopBridge | None = None
        #: The topics that steps may publish to.
        self.outlets = {*topics}
        self.settings, self.pipelines, self._resources, _, self._pause_when = version
        #: Those of the latest worker.
        self.resources = Resources()
        self._overrides = overrides
        self._schemas = schemas
        self._polls = polls
        self._disk: defaultdict[tuple[str, int], MemoryStore] = defaultdict(MemoryStore)
        self._has_run = False
        self.wait(self._make_topics(version))

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Run the loop until `work` is done. Between such calls, time stands still."""
        if self.loop.is_closed():
            work.close()
            raise SemelError("the simulation is closed. Move this into its `with` block.")
        if not _in_a_loop():
            return self.bridge.run(self.loop, work) if self.bridge else self.loop.run_until_complete(work)
        if self.bridge is not None:
            work.close()
            raise SemelError("this call would block the test's loop. Write `async with ... as sim`, and await it.")
        with ThreadPoolExecutor(1) as thread:  # a thread runs one loop at a time, and the test's has this one
            return thread.submit(contextvars.copy_context().run, self.loop.run_until_complete, work).result()

    async def prepare(self) -> None:
        """Have the first run behind it, which is what `start = "latest"` counts from."""
        if not self._has_run:
            await self.run()

    async def send(self, topic: str, records: Sequence[Outgoing], times: int = 1, at: float | None = None) -> None:
        for record in records:
            await self.prepare()
            partition = 0 if record[0] is None else partition_for(record[0], len(self.log.records(topic)))
            self.log.write({TopicPartition(topic, partition): [record] * times}, at=at)

    async def run(
        self, patience: float = PATIENCE, trap: Point | None = None, first: float = 0, waits: float = 0
    ) -> Machine:
        """Start a worker if none runs. Let it run for `first` seconds, and then until it is idle or crashes.

        It goes on through the delays that end before `waits`, a time of the loop.
        """
        try:
            running = self.machine
            machine = running or self._new_machine()
            self.machine, self.deploying = machine, False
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
            await machine.pass_waits(waits, patience)
            machine.freeze()
        except Exception:
            await self.kill()
            raise
        return machine

    async def kill(self, *, keep_disk: bool = True) -> None:
        machine, self.machine = self.machine, None
        if machine is not None:
            await machine.kill()
        if not keep_disk:
            self._disk.clear()

    async def stop(self) -> None:
        machine, self.machine = self.machine, None
        if machine is not None:
            await machine.stop()

    async def deploy(self, version: Version) -> None:
        """Have the next worker run this version, or raise why it would refuse to."""
        await self.stop()
        self.deploying = True  # after a refusal, the present version starts again
        settings, pipelines = version.settings, list(version.pipelines.values())
        await self._make_topics(version)
        await prepare(self.log, settings, pipelines)
        await topics_to_make(self.log, settings, pipelines)
        if any(each.start == LATEST and each.name not in self.pipelines for each in pipelines):
            self._has_run = False
        self.settings, self.pipelines, self._resources, _, self._pause_when = version

    def close(self) -> None:
        if not self.loop.is_closed():
            try:
                self.wait(self._end())
            finally:
                self.loop.close()

    def readable(self, pipeline: str) -> Pipeline:
        """A pipeline for a command, which has the test's registry."""
        return self._schemas.for_test(self.pipelines[pipeline])

    def entries(self, pipeline: str) -> list[Entry]:
        stored = views.table(self.log, self.settings.open_topic(pipeline))
        names = self.pipelines[pipeline].present_names
        entries = [Entry.decode(value).rename(names) for key, value in stored.items() if key.startswith((ENTRY, ASIDE))]
        return sorted(
            (each for each in entries if not each.is_placeholder), key=lambda each: (each.source, not each.stuck)
        )

    def open_events(self) -> list[views.OpenEvent]:
        found = []
        for name, pipeline in self.pipelines.items():
            names = pipeline.present_names
            raised = {(names.get(s, s), key): text for ((s, p), key), text in self.witness.raised.items() if p == name}
            for entry in self.entries(name):
                traceback = raised.get((entry.step or "", entry.key)) if entry.error else None
                found.append(views.OpenEvent.of(name, entry, traceback))
        return found

    async def _make_topics(self, version: Version) -> None:
        settings, pipelines = version.settings, version.pipelines.values()
        self.outlets |= {topic for pipeline in pipelines for stage in pipeline.stages for topic in stage.step.topics}
        roomy = {"max.message.bytes": str(largest_record(settings))}  # so that a test can send too large an event
        for topic in [*(topic for pipeline in pipelines for topic in pipeline.topics), *self.outlets]:
            await self.log.create(topic, settings.partitions or 1, None, {} if topic in self.outlets else roomy)

    def _new_machine(self) -> Machine:
        resources = self.resources = Resources(self._resources, self._overrides)
        pipelines = [self._schemas.for_worker(each) for each in self.pipelines.values()]
        app = self.settings, pipelines, resources, self._pause_when if self._polls else ()
        return Machine(self.loop, self.log, self._store, *app, self.witness, self.bridge)

    def _store(self, pipeline: str, number: int) -> MemoryStore:
        return self._disk[pipeline, number]

    async def _end(self) -> None:
        await self.kill()
        if others := asyncio.all_tasks() - {asyncio.current_task()}:  # what the steps left running
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=1)
        await self.loop.shutdown_asyncgens()


def _in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
