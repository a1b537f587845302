"""A source on an in-memory log."""

import asyncio
import json
import time
from contextlib import asynccontextmanager, suppress

from semel.core.settings import Settings
from semel.log import LATEST, LogError
from semel.pipeline.pipeline import Pipeline
from semel.pipeline.source import Feed
from semel.testing.log import MemoryLog


class FlakyLog(MemoryLog):
    away = False

    async def append(self, records):
        if self.away:
            raise LogError("Kafka is away")
        return await super().append(records)


class Rig:
    def __init__(self, source, *, now=time.time, max_event_size=1 << 20, **options):
        self.settings = Settings("app", partitions=1, max_event_size=max_event_size)
        self.pipeline = Pipeline("p", topic="app-p", source=source, **{"key": "id", "remember": "30d"} | options)
        self.now = now
        self.log = FlakyLog(now)
        self.leads = True

    def feed(self, skew=0):
        return Feed(self.settings, self.pipeline, self.log, lambda: self.now() + skew, lambda: self.leads)

    async def begin_reading(self):
        """What a worker's first commit does."""
        await self.log.create("app-p", 1, None, {})
        self.log.set_offsets("app", await self.log.offsets(list(self.log.records("app-p")), LATEST), ours=True)

    @asynccontextmanager
    async def serving(self, skew=0):
        await self.begin_reading()
        task = asyncio.create_task(self.pipeline.source.serve(self.feed(skew)))
        try:
            yield
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def expire(self, topic="app-p"):
        await self.log.purge(await self.log.offsets(list(self.log.records(topic)), LATEST))

    @property
    def records(self):
        return [record for records in self.log.records("app-p").values() for record in records]

    @property
    def values(self):
        return [json.loads(record.value) for record in self.records]

    def all(self, field):
        return [value[field] for value in self.values]


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
