"""The engine as a Faust service. It starts before the others and stops after them."""

import asyncio
import gc
import logging
import time
import uuid
from collections.abc import Awaitable, Iterator
from contextlib import AsyncExitStack
from typing import Any

from mode import Service

from semel import tracing
from semel.core.errors import SemelError
from semel.core.settings import MIB
from semel.engine import Host, Worker
from semel.kafka.connection import connect
from semel.kafka.log import KafkaLog
from semel.ledger.directories import own_directory
from semel.ledger.rocks import RocksStore
from semel.ledger.store import Store
from semel.ledger.unused import remove_unused
from semel.log import LogError
from semel.notify.notifier import Notifier
from semel.pipeline.resources import Resources
from semel.pipeline.source import Feed

logger = logging.getLogger("semel")


class Engine(Service):
    worker: Worker | None = None
    notifier: Notifier | None = None
    kafka: KafkaLog

    def __init__(self, app: Any) -> None:
        super().__init__()
        self._app = app
        self._exits = AsyncExitStack()
        self._membership: tuple[int, str] | None = None
        #: Set once there is a worker.
        self.ready = asyncio.Event()
        self.leaving = False

    async def on_start(self) -> None:
        app, settings = self._app, self._app.settings
        self._exits.push_async_callback(tracing.flush)
        self.kafka = await self._exits.enter_async_context(connect(settings))
        directory = self._exits.enter_context(own_directory(settings.data_dir, settings.name))
        host = Host(self.kafka, lambda name, n: RocksStore(directory / name / str(n)), time.time, uuid.uuid4().hex[:12])
        resources = Resources(app.resources.values())
        self._exits.enter_context(resources.running())
        worker = Worker(host, settings, list(app.pipelines.values()), self._is_member, resources, app.pause_when)
        self._exits.push_async_callback(worker.stop)
        await worker.start(app.plain_topics)
        tracing.start(settings.name)  # no sooner, since a resource may set up a provider of its own
        if settings.notify and worker.runners:
            self.notifier = Notifier(host, settings.notify, list(worker.runners.values()))
            self.add_future(self.guard(self.notifier.serve()))
        for name, pipeline in app.pipelines.items():
            if pipeline.expect_every is not None and not settings.notify:
                logger.warning('Pipeline "%s" has expect_every, but nobody would be told. Set `notify`.', name)
        self.worker = worker
        self.ready.set()
        self.add_future(self.guard(worker.serve()))
        self.add_future(self._remove_unused_copies(worker))
        # Events are freed by reference counts. Collecting at the usual pace would take a third of the time.
        gc.freeze()
        gc.set_threshold(100_000, 20, 100)
        # Once glibc has freed a block this large, it keeps smaller ones, and a fetch's buffer costs no page faults.
        bytes(16 * MIB)

    async def on_shutdown(self) -> None:
        try:
            await self._exits.aclose()
        except SemelError as error:  # a resource failed to close, and Faust would not say so
            if self._app.crash_reason is None:
                self._app.crash_reason = error
            else:
                logger.error("%s", error)

    async def guard(self, work: Awaitable[None]) -> None:
        """Faust would restart an agent that raises. What gets this far needs a person, so the worker stops."""
        try:
            await work
        except Exception as error:
            await self._app.crash(error)
            await asyncio.Future()

    async def serve(self, name: str) -> None:
        """A pipeline's agent."""
        assert self.worker is not None
        source = self._app.pipelines[name].source
        await asyncio.gather(self.worker.runners[name].serve(), *([source.serve(self.feed(name))] if source else []))

    def feed(self, name: str) -> Feed:
        assert self.worker is not None
        runner = self.worker.runners[name]
        return Feed(self._app.settings, runner.layout.pipeline, self.kafka, time.time, lambda: runner.leads)

    async def assign(self) -> None:
        app = self._app
        if self.worker is None or self.leaving:
            return
        # Noted now: once the consumer has joined again, its membership says nothing about this assignment.
        self._membership = app.consumer.membership
        owned, standing_by = (
            {name: sorted(n for topic, n in tps if topic == app.settings.seen_topic(name)) for name in app.pipelines}
            for tps in (app.assignor.assigned_actives(), app.assignor.assigned_standbys())
        )
        for name, numbers in owned.items():
            logger.info('Pipeline "%s" runs partitions %s on this worker.', name, numbers)
        await self.worker.assign(owned, standing_by)

    async def drain(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        if self.worker is not None:
            await self.worker.drain(timeout)
        if self.notifier is not None:
            await self.notifier.settle(deadline - time.monotonic())

    async def leave(self, timeout: float) -> None:
        """Drain for good. A rebalance that ends meanwhile starts nothing."""
        self.leaving = True
        await self.drain(timeout)

    async def kafka_answers(self) -> bool:
        if self.worker is None or self.should_stop:
            return False
        try:
            async with asyncio.timeout(3):
                await self.kafka.topics([])
        except (LogError, TimeoutError):
            return False
        return True

    def stores(self, pipeline: str) -> Iterator[Store]:
        for partition in self.worker.runners[pipeline].partitions.values() if self.worker else ():
            if partition.task is not None:
                yield partition.task.ledger.store

    async def _remove_unused_copies(self, worker: Worker) -> None:
        settings = self._app.settings
        interval = settings.retention.unused / 4
        while True:
            await asyncio.sleep(min(interval, 300))  # by then it has opened those that it needs
            if worker.assigned:
                await remove_unused(self.kafka, settings, time.time())
                await asyncio.sleep(interval)

    async def _is_member(self) -> bool:
        return self._membership is not None and await self.kafka.is_member(self._app.conf.id, *self._membership)
