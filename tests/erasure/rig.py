"""A shop in memory, and a search of all that it stores."""

import re

import semel
from semel.steps import Function
from semel.testing import Simulation

ANN = "ann@example.com"


def shop(*steps, options=None, **pipeline):
    """Each of `steps` is what `tests.engine.rig.step` returns."""
    app = semel.App("shop", broker="127.0.0.1:1", **{"partitions": 2} | (options or {}))
    usual = {"topic": "orders", "key": "id", "order_by": "lane", "remember": "2d", "start": "earliest"}
    orders = app.pipeline("orders", **usual | pipeline)
    for name, made, own in steps or [("save", Function(_nothing, "idempotent", None), {})]:
        orders.step(name, made, **own)
    return app


def simulate(*steps, **options):
    return Simulation(shop(*steps, **options))


def holders(sim, text=ANN, *, compacted=True):
    """Where the text is, but for the source topic and the lanes that were audited before an erasure.

    Kafka's compaction is played unless `compacted` is false.
    """
    world, needle = sim._world, text.encode()
    if compacted:
        world.log.compact()
    found = {
        place.topic.removeprefix("shop-")
        for place, partition in world.log._partitions.items()
        if place.topic != "orders" and any(needle in repr(record).encode() for record in _owed(place, partition))
    }
    disk = any(needle in value for store in world._disk.values() for value in store.data.values())
    return found | ({"disk"} if disk else set())


def _owed(place, partition):
    exempt = False
    for record in reversed(partition.records):
        exempt = exempt or (place.topic == "shop-audit" and b'"outcome":"erase"' in record.value)
        yield re.sub(rb'"lane":\["[^"]*"\]', b"", record.value) if exempt else record


def lane_records(sim):
    """How many the lane topic has ever been given."""
    return sum(each.end for place, each in sim._world.log._partitions.items() if place.topic.endswith("-lanes"))


async def _nothing(event):
    pass
