"""A worker's partitions share one producer for the lane topic, and none of them holds the others up."""

import asyncio
import json

from semel import Unavailable
from semel.engine.schedule.lane_producer import LaneProducer
from semel.log import TopicPartition
from tests.engine.rig import order, receiver, run_until, simulate, step


def test_a_backlog_that_meets_an_outage_delays_no_other_partition():
    def lane(event):
        if event.value["id"] == "0-600":
            raise Unavailable("the look-up is down")
        return event.value["lane"]

    def append(partition, *ids):
        records = [(None, json.dumps(order(id, number % 22)).encode(), ()) for number, id in enumerate(ids)]
        sim._world.wait(sim._world.log.append({TopicPartition("orders", partition): records}))

    steps = step("save", save := receiver()), step("mail", receiver(), "keyed", when="mail")
    with simulate(*steps, partitions=22, order_by=lane) as sim:
        sim.send(order("first"))
        sim.run()
        sim.stop()
        for partition in range(18):
            append(partition, *[f"{partition}-{number}" for number in range(620)])
        sim.run(patience="20s")
        assert len(save.calls) == 1 + 18 * 620 - 20
        for id in "ab":
            append(20, id)
            assert run_until(sim, lambda id=id: id in save.calls[-1:]) < 1


async def test_a_cancelled_send_takes_its_own_records_back_and_no_others():
    sent, go = [], asyncio.Event()

    class Log:
        async def append(self, records):
            await go.wait()
            sent.extend(records["lanes"])

    producer = LaneProducer(Log())
    sender, waiter, third = (asyncio.create_task(producer.append({"lanes": [name]})) for name in "abc")
    await asyncio.sleep(0)
    sender.cancel()
    waiter.cancel()
    go.set()
    await third
    assert sent == ["c"]
