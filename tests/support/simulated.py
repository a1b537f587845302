"""Records through the engine, in a simulation that asks a registry over HTTP."""

import semel
from semel.testing import Message, Simulation
from semel_processors import Emit


def _pipeline(registry, **options):
    app = semel.App("shop", broker="localhost:9092", registry=registry)
    return app, app.pipeline(
        "orders", topic="orders", key="position().offset", remember="1d", start="earliest", **options
    )


def consumed(registry, *records, **options):
    """The value and the Kafka key that a step gets for each `(key, value, headers)`, and why the rest are invalid."""
    app, pipeline = _pipeline(registry, format="registry", **options)
    seen = []

    @pipeline.idempotent("note")
    async def note(event):
        seen.append((event.value, event.kafka_key))

    with Simulation(app, schemas="real") as sim:
        sim.send(*(Message(key, value, dict(headers)) for key, value, headers in records))
        sim.run()
        return seen, [record["reason"] for record in sim.audit() if record["outcome"] == "invalid"]


def emitted(registry, value, **options):
    """The record that `emit` writes to the topic `out` for a value."""
    app, pipeline = _pipeline(registry, format=lambda _: value)
    pipeline.step("emit", Emit("out", **options))
    with Simulation(app, schemas="real") as sim:
        sim.send(b"any")
        sim.run()
        assert sim.outcomes() == ["completed"], sim.audit()
        [record] = sim.published("out")
        return record
