"""A pipeline on the engine in memory, with a receiver, and a repartition that can be killed at any write."""

import asyncio
from collections import Counter, defaultdict
from dataclasses import replace

import semel
from semel.core.json import dumps
from semel.log import TopicPartition, partition_for
from semel.operations.repartition.procedure import Repartition
from semel.operations.status import status
from semel.testing import Simulation
from semel_processors import OnlyHigher
from tests.engine.rig import restart


def shop(partitions=3, *, wait=None, **options):
    made = semel.App("shop", broker="127.0.0.1:1", partitions=partitions)
    usual = {"topic": "orders", "key": "id", "order_by": "lane", "remember": "1d", "start": "earliest"}
    orders = made.pipeline("orders", **usual | options)
    if orders.order_by:
        orders.step("newer", OnlyHigher(value="version"), when="version")
    orders.idempotent("save")(print)
    orders.keyed("charge", window="7d")(print)
    orders.idempotent("remind", when="remind", **wait or {"delay": "1h"})(print)
    orders.unsafe_to_repeat("email", tags=["outreach"], **{"once_per": "invoice"} if orders.order_by else {})(print)
    return made


def order(id, lane=None, **more):
    return {"id": id, "lane": lane or id, "invoice": id, **more}


class Killed(BaseException):
    pass


class Admin:
    def __init__(self, log, is_live=lambda: False):
        self._log, self._is_live = log, is_live

    async def is_live(self, group):
        return self._is_live()

    async def replicas(self, topic):
        return 1

    async def check_may_remake(self, topic):
        pass

    async def delete(self, topic, id):
        if (found := (await self._log.topics([topic])).get(topic)) and found.id == id:
            self._log.delete(topic)


class Watched:
    """Awaits `before(name)` ahead of each call that changes Kafka."""

    def __init__(self, inner, before):
        self._inner, self._before = inner, before

    def __getattr__(self, name):
        found = getattr(self._inner, name)
        if name not in ("create", "alter", "append", "fence", "purge", "commit", "touch", "delete"):
            return found

        async def call(*args):
            await self._before(name)
            result = await found(*args)
            return Watched(result, self._before) if name == "fence" else result

        return call


def repartition_of(sim, partitions, pipeline="orders", before=None, **options):
    world = sim._world
    log, admin = world.log, Admin(world.log, lambda: world.machine is not None)
    if before:
        log, admin = Watched(log, before), Watched(admin, before)
    return Repartition(log, admin, sim._settings, sim._pipelines[pipeline], partitions, now=world.loop.now, **options)


def set_partitions(sim, partitions):
    sim._settings = sim._world.settings = replace(sim._settings, partitions=partitions)


def killing(point):
    """Before the write with this number, which is also after the one before it."""
    count = iter(range(10**6))

    async def before(_):
        if next(count) == point:
            raise Killed

    return before


class Yard(Simulation):
    """`trouble` has what a step raises, by step and id. `effects` counts what has reached the receiver."""

    def __init__(self, app=None, partitioner=partition_for, **options):
        super().__init__(app or shop(**options))
        self.log, self.wait, self.partitioner = self._world.log, self._world.wait, partitioner
        self.trouble, self.effects, self.lanes = {}, defaultdict(Counter), defaultdict(list)
        self.idempotency_keys, self.saved = defaultdict(set), []
        for step in "save", "charge", "remind", "email":
            self.replace(step, self._receiver(step))
        self.run()

    def _receiver(self, step):
        async def call(event):
            id = event.value["id"]
            if step == "charge":
                self.idempotency_keys[id].add(event.idempotency_key)
            if error := self.trouble.get((step, id)):
                raise error
            self.effects[step][id] += 1
            if step == "save":
                self.saved.append(id)
            if step == "email":
                self.lanes[event.value["lane"]].append(id)
            await asyncio.sleep(0)

        return call

    @property
    def emailed(self):
        return dict(self.effects["email"])

    def publish(self, *events, at=None, partition=None):
        """As a producer that has the lane as the Kafka key."""
        count = len(self.log.records("orders"))
        for event in events:
            key = event["lane"].encode()
            place = TopicPartition("orders", self.partitioner(key, count) if partition is None else partition)
            self.log.write({place: [(key, dumps(event), ())]}, at=at)

    def repartition(self, partitions, **options):
        self.stop()
        summary = self.wait(repartition_of(self, partitions, **options).run())
        set_partitions(self, partitions)
        return summary

    def route_only(self, *events, at=None):
        """Leave them as a router has that committed, while the lane partitions' owners have read nothing."""
        self.stop()
        cursor, lanes = self.log.cursor, self._settings.lane_topic("orders")

        class Stalled:
            position = end = 0

            async def pieces(self):
                await asyncio.Future()

        self.log.cursor = lambda place, *args: Stalled() if place.topic == lanes else cursor(place, *args)
        self.publish(*events, at=at)
        self.wait(restart(self).run_for(3))
        self.stop()
        del self.log.cursor

    def holdups(self):
        [found] = self.wait(status(self.log, self._settings, self._pipelines.values(), now=self._world.loop.now))
        return found.holdups

    def kafka(self):
        """All that Kafka holds."""
        log = self.log
        return dict(log._topics), dict(log._groups), {place: each.end for place, each in log._partitions.items()}


def once(ids):
    return dict.fromkeys(ids, 1)
