"""A producer's clock may be ahead. A key is then remembered from its latest copy's time."""

import pytest

from semel.log import TopicPartition
from tests.engine.rig import order, receiver, simulate, step

HOUR = 3600


def send_ahead(sim, *leads):
    """Copies of one event, for one batch, each dated so many seconds ahead."""
    sim.send(order("a"), times=len(leads))
    records = sim._world.log.records("orders")[TopicPartition("orders", 0)]
    for index, lead in enumerate(leads, len(records) - len(leads)):
        records[index] = records[index]._replace(timestamp=records[index].timestamp + 1000 * lead)


@pytest.mark.parametrize("leads", [(90,), (90, 0), (0, 90), (0, 90, 0), (2 * HOUR, 90, 0)])
@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("partitioned", [True, False])
def test_a_copy_from_ahead_does_not_run_in_a_replay_after_expiry(leads, known, partitioned):
    mail = receiver()
    with simulate(step("mail", mail, "unsafe"), remember="8h", partitioned=partitioned) as sim:
        sim.send(order("a" if known else "b"))
        sim.run()
        sim.stop()
        sim.advance(2 * HOUR - sim.now.timestamp() % HOUR - 60)  # stamps are rounded up to the hour
        send_ahead(sim, *leads)
        sim.run()
        sim.advance(11 * HOUR)
        assert sim.status("a") is None
        sim.replay()
        sim.run()
    assert mail.calls.count("a") == 1


def test_a_later_copy_does_not_change_the_time_of_the_event():
    times = []

    async def note(event):
        times.append(event.time)

    with simulate(step("note", note), remember="8h") as sim:
        send_ahead(sim, 0, 2 * HOUR)
        sent = sim._world.log.records("orders")[TopicPartition("orders", 0)][0].timestamp / 1000
        sim.run()
    assert times == [sent]
