"""A pipeline of functions on the in-memory log, which a test may deploy anew."""

import semel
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


def deploy(sim, *steps, **options):
    """Stop the worker, and give the next one other steps over the same Kafka and disk."""
    sim.stop()
    sim._pipelines["orders"].stages = app_of(*steps, **options).pipelines["orders"].stages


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
