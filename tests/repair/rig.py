"""A shop whose receivers keep what they are sent: a row for each lane, and every email."""

import asyncio
import json
from contextlib import contextmanager

import semel
from semel.log import TopicPartition
from semel.testing import Simulation
from tests.engine.rig import app_of, step
from tests.engine.rig import order as order


class Shop(Simulation):
    """`save` overwrites a lane's row with the event's id and the present `build`. `email` must not repeat."""

    def __init__(self, *steps, **options):
        self.rows, self.saves, self.emails = {}, [], []
        self.build, self.broken, self.seconds = "buggy", set(), 0
        self.options = {"partitions": 2} | options
        super().__init__(self.app(*steps))
        self.log = self._world.log

    def app(self, *steps):
        """Each step is what `step` returns, or the name of one of the shop's own, or that with its options."""
        own = {"save": (self.save, "idempotent"), "email": (self.email, "unsafe")}
        named = [(each, {}) if isinstance(each, str) else each for each in steps or own]
        return app_of(
            *(step(each[0], *own[each[0]], **each[1]) if len(each) == 2 else each for each in named), **self.options
        )

    async def save(self, event):
        await self.call("save", event)
        self.saves.append(event.value["id"])
        self.rows[event.value["lane"]] = event.value["id"], self.build

    async def email(self, event):
        await self.call("email", event)
        self.emails.append(event.value["id"])

    async def call(self, step, event):

        await asyncio.sleep(self.seconds)
        if (step, event.value["id"]) in self.broken:
            raise semel.Reject("it is broken")

    def live(self, *events, **options):
        """Run them, and return a time after that."""
        self.send(*events, **options)
        self.run()
        self.advance("1s")
        now = self.now
        self.advance("1s")
        return now

    def fix(self):
        self.build, self.saves, self.emails = "fixed", [], []

    def purge(self, topic, count=None):
        """Delete each partition's first records, or all."""
        ends = self._world.wait(self.log.offsets(self.log.records(topic), -1))
        self._world.wait(self.log.purge({place: min(end, count or end) for place, end in ends.items()}))

    def lose_audit(self, field, value):
        """The records that have this, as Kafka can lose them from a commit that stands."""
        for records in self.log.records("shop-audit").values():
            records[:] = [record for record in records if json.loads(record.value).get(field) != value]

    def left_in_open(self):
        """The kinds of key that `open` holds for events, lanes and journals."""
        latest = {
            (place, record.key): record.value
            for place, records in self.log.records("shop-orders-open-changelog").items()
            for record in records
        }
        return {key[:1] for (_, key), value in latest.items() if value is not None and key[:1] in b"ealjd"}


@contextmanager
def delayed_rerun(shop, *steps):
    """It is planned before the block, and its command arrives after it."""
    shop.rerun(*steps)
    place = TopicPartition("shop-control", 0)
    control = shop.log._partition(place)
    commands = control.records[-shop.options["partitions"] :]
    del control.records[-len(commands) :]
    control.end -= len(commands)
    yield
    shop.log.write({place: [(None, each.value, []) for each in commands]})
    shop.run()


def series(lane, count, start=0):
    return [order(f"{lane}{number}", lane) for number in range(start, start + count)]


def ids(events):
    return [event["id"] for event in events]
