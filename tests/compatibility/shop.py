"""The app that wrote the fixtures, on an in-memory log that can be saved and loaded."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import semel
from semel.ledger.rocks import RocksStore
from semel.log import GroupOffset, Record, Topic, TopicPartition
from semel.pipeline.source import Feed
from semel.sources import Cron, Rss
from semel.sources.items import items_of
from semel.sources.origin import Origin
from semel.testing import Simulation
from semel.testing.log import _Partition
from semel_processors import OnlyHigher, Similar
from tests.support.feeds import rss

FIXTURES = Path(__file__).parent / "fixtures"
FEED = "http://127.0.0.1:1/feed.xml"
EPOCH = 1_767_225_630  # 2026-01-01T00:00:30Z


def app():
    made = semel.App("shop", broker="127.0.0.1:1")
    usual = {"remember": "30d", "start": "earliest"}
    orders = made.pipeline("orders", topic="orders", key="id", order_by="lane", compare="total", **usual)
    orders.step("newer", OnlyHigher(value="version"), when="version")
    orders.step("novel", Similar(text="title", within="14d"), when="title")
    orders.idempotent("save")(print)
    orders.keyed("charge", window="7d")(print)
    orders.unsafe_to_repeat("email", once_per="invoice")(print)
    orders.idempotent("fax", when="fax", tags=["fax"])(print)
    notes = made.pipeline(
        "notes", topic="notes", key=["lane", "id"], order_by="lane", partitioned=True, on_failure="continue", **usual
    )
    notes.idempotent("file")(print)
    carts = made.pipeline("carts", topic="carts", key="id", order_by="lane", **usual)
    carts.idempotent("nudge", debounce="1h", debounce_max="2h")(print)
    made.pipeline("stock", topic="stock", key="id", order_by="lane", **usual).idempotent("count")(print)
    made.pipeline("ticks", source=Cron("* * * * *"), key="at", **usual).idempotent("tick")(print)
    news = made.pipeline("news", source=Rss(FEED), key="id", remember="30d", start="latest")
    news.idempotent("post")(print)
    return made


def order(id, lane=None, **more):
    return {"id": id, "lane": lane or id, "invoice": id, "total": 10, **more}


class Shop(Simulation):
    """Its local copies are on RocksDB, in `disk`. `trouble` has what to await first, by step and id."""

    def __init__(self, disk, *, now=EPOCH, trouble=None):
        self._start, self._disk, self._stores = now, disk, []
        super().__init__(app())
        self.log, self.wait, self.settings = self._world.log, self._world.wait, self._settings
        self._world._store = self._open
        steps = ("save", "charge", "email", "fax", "file", "nudge", "count", "tick", "post")
        self.calls = {step: self.replace(step, _receiver(step, trouble or {})) for step in steps}

    def _new_world(self, version):
        self._epoch = self._start
        return super()._new_world(version)

    def _open(self, pipeline, number):
        self._stores.append(RocksStore(self._disk / pipeline / str(number)))
        return self._stores[-1]

    def close(self):
        super().close()
        for store in self._stores:
            store.close()

    def serve(self, name, seconds, items=()):
        """A source's work, which a simulation leaves out. `items` are what the feed holds."""
        pipeline = self._pipelines[name]
        feed = Feed(self.settings, pipeline, self.log, self._world.loop.now, lambda: True)
        fetched = items_of(rss(*items), "application/rss+xml", FEED)
        with patch.object(Origin, "fetch", return_value=fetched), suppress(TimeoutError):
            self.wait(asyncio.wait_for(pipeline.source.serve(feed), seconds))

    def save(self, path):
        """One line for each partition, offset and record. Bytes are written as Latin-1, so that JSON stays readable."""
        log, lines = self.log, []
        for place, partition in log._partitions.items():
            id, config = log._topics[place.topic].id, log._configs[place.topic]
            lines.append(["topic", str(place), id, config, partition.start, partition.end])
            lines += [["record", str(place), *record] for record in partition.records]
        lines += [["offset", str(place), group, *offset] for (group, place), offset in log._groups.items()]
        path.write_text("".join(json.dumps(line, default=lambda data: data.decode("latin-1")) + "\n" for line in lines))

    def load(self, path):
        log = self.log
        for kind, name, *fields in map(json.loads, path.read_text().splitlines()):
            topic, _, number = name.partition("/")  # the earliest fixtures have one partition, and name none
            place = TopicPartition(topic, int(number or 0))
            if kind == "topic":
                log._topics[topic], log._configs[topic] = Topic(fields[0], place.partition + 1), fields[1]
                log._partitions[place] = _Partition([], *fields[2:])
            elif kind == "record":
                offset, timestamp, key, value, headers = fields
                headers = [(name, _bytes(text)) for name, text in headers]
                log._partitions[place].records.append(Record(offset, timestamp, _bytes(key), _bytes(value), headers))
            else:
                log._groups[fields[0], place] = GroupOffset(*fields[1:])


def _receiver(step, trouble):
    async def call(event):
        if (step, event.key[-1]) in trouble:
            await trouble[step, event.key[-1]]()
        return {step: event.key[-1]}

    return call


def _bytes(text):
    return None if text is None else text.encode("latin-1")
