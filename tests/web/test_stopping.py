"""The order in which a worker's services stop, on the real `mode` that Faust is built on."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

from mode import Service

from semel.kafka import running
from tests.web.memory import virtual


async def stopped(consumer_takes, kafka_answers):
    """The services that had stopped when the worker went on, in order."""
    order = []

    class Part(Service):
        async def on_stop(self):
            await asyncio.sleep(self.takes)
            order.append(self.called)

    app = Service()
    app.engine = SimpleNamespace(kafka_answers=AsyncMock(return_value=kafka_answers))
    for called, takes in (("broker", 0), ("consumer", consumer_takes)):
        part = app.add_dependency(Part())
        part.called, part.takes = called, takes
    await app.start()
    await running._stop(app)
    return order


@virtual
async def test_a_slow_consumer_stops_before_the_broker(log):
    assert await stopped(30, kafka_answers=True) == ["consumer", "broker"]


@virtual
async def test_a_consumer_that_waits_for_an_absent_kafka_is_left_behind(log):
    assert await stopped(30, kafka_answers=False) == ["broker"]
