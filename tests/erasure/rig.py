"""A shop in memory, and a search of all that it stores."""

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
    """Where the text is, but for the source topic. Kafka's compaction is played unless `compacted` is false."""
    world, needle = sim._world, text.encode()
    if compacted:
        world.log.compact()
    found = {
        place.topic.removeprefix("shop-")
        for place, partition in world.log._partitions.items()
        if place.topic != "orders" and any(needle in repr(record).encode() for record in partition.records)
    }
    disk = any(needle in value for store in world._disk.values() for value in store.data.values())
    return found | ({"disk"} if disk else set())


def lane_records(sim):
    """How many the lane topic has ever been given."""
    return sum(each.end for place, each in sim._world.log._partitions.items() if place.topic.endswith("-lanes"))


async def _nothing(event):
    pass
