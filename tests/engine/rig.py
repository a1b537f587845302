"""A pipeline of functions on the in-memory log, which a test may deploy anew."""

import asyncio
from itertools import chain

import semel
from semel.log import TopicPartition
from semel.steps import Function
from semel.testing import Simulation

DAY = 86400


def app_of(*steps, partitions=None, **options):
    """Each of `steps` is what `step` returns. Events are keyed by `id`, and ordered by `lane`."""
    app = semel.App("shop", broker="127.0.0.1:1", partitions=partitions)
    usual = {"topic": "orders", "key": "id", "order_by": "lane", "remember": "30d", "start": "earliest"}
    orders = app.pipeline("orders", **usual | options)
    for name, made, own in steps:
        orders.step(name, made, **own)
    return app


def simulate(*steps, **options):
    return Simulation(app_of(*steps, **options))


def restart(sim):
    """Start a new worker, and return it before it has done any work. `sim.run` would go on until it is idle."""
    world = sim._world
    sim.stop()

    async def start():
        world.machine = world._new_machine()
        await world.machine.start()

    world.wait(start())
    return world.machine


def run_until(sim, condition, seconds=600):
    """Let the worker run, and return how long that took in the simulation's time."""
    world = sim._world

    async def wait():
        world.machine.arm(None)
        began = world.loop.time()
        while not condition():
            assert world.loop.time() < began + seconds
            await asyncio.sleep(0.01)
        return world.loop.time() - began

    return world.wait(wait())


def changelog(sim, kind=b"e"):
    """The records of one kind that `open` has got, tombstones too."""
    records = chain(*sim._world.log.records("shop-orders-open-changelog").values())
    return [record for record in records if record.key.startswith(kind)]


def commits(sim):
    return len(sim._world.log._partition(TopicPartition("shop-orders-open-changelog", 0)).commits)


def deploy(sim, *steps, **options):
    """Stop the worker, and give the next one other steps over the same Kafka and disk."""
    sim.deploy(app_of(*steps, **options))


def step(name, function, kind="idempotent", window=DAY, **options):
    return name, Function(function, kind, window if kind == "keyed" else None), options


def order(id, lane="a", **more):
    return {"id": id, "lane": lane, **more}


def receiver(**script):
    """A step that notes each call in `.calls`. For the ids in `script` it first raises or returns what is listed."""

    async def call(event):
        call.calls.append(event.value["id"])
        answer = script[event.value["id"]].pop(0) if script.get(event.value["id"]) else None
        if isinstance(answer, BaseException):
            raise answer
        return answer

    call.calls = []
    return call


def said(sim, key, outcome):
    """The error or the reason in a key's last audit record with this outcome."""
    record = [each for each in sim.audit(key) if each["outcome"] == outcome][-1]
    return record.get("error") or record["reason"]
