"""What Kafka alone tells of an outage: since when, its latest cause, and the next try."""

from itertools import chain

import pytest

from semel import Unavailable
from semel.ledger.formats import OUTAGES
from semel.ledger.outages import read_outages
from tests.engine.rig import changelog, deploy, order, receiver, run_until, simulate, step


class Trouble:
    def __init__(self):
        self.error, self.after, self.tries = "answered 429", None, []

    def simulate(self, place, **options):
        own = {"when": self.meet} if place == "start" else {}
        options |= {"compare": self.meet} if place == "read" else {}

        async def save(event):
            return self.meet(event) if place == "call" else None

        self.sim = simulate(step("save", save, **own), **options)
        return self.sim

    def meet(self, event):
        self.tries.append(self.sim._world.loop.now())
        if self.error:
            raise Unavailable(self.error, after=self.after)
        return True


def outages(sim):
    """Of all partitions, the one with the latest next try last."""
    partitions = sim._world.log.records("shop-orders-open-changelog").values()
    stored = ({record.key: record.value for record in records}.get(OUTAGES) for records in partitions)
    return sorted(chain(*(read_outages(data)[1] for data in stored if data)), key=lambda each: each.next_try)


def wait(sim, seconds):
    end = sim._world.loop.time() + seconds
    run_until(sim, lambda: sim._world.loop.time() >= end)


PLACES = pytest.mark.parametrize("place", ["call", "start", "read"])


@PLACES
def test_the_cause_is_the_latest_and_since_outlasts_a_restart(place):
    with (trouble := Trouble()).simulate(place, partitions=1) as sim:
        sim.send(order("a"))
        sim.run(patience=10)
        [first] = outages(sim)
        assert (first.waiter, first.since) == (place, pytest.approx(trouble.tries[0], abs=0.01))

        trouble.error = "connection refused"
        wait(sim, 6)
        [second] = outages(sim)
        assert second.since == first.since and "connection refused" in second.error
        wait(sim, 6)
        assert any(abs(at - second.next_try) < 0.1 for at in trouble.tries)

        sim.crash(keep_disk=False)
        sim.run(patience=30)
        assert [each.since for each in outages(sim)] == [first.since]
        assert all(record.value for record in changelog(sim, OUTAGES))

        trouble.error = None
        wait(sim, 6)
        assert outages(sim) == []


@PLACES
def test_an_outage_that_ended_between_two_owners_does_not_stay(place):
    with (trouble := Trouble()).simulate(place, partitions=1) as sim:
        sim.send(order("a"))
        sim.run(patience=10)
        sim.stop()
        trouble.error = None
        sim.run()
        if place == "start":
            wait(sim, 11)
        assert (outages(sim), sim.status("a")) == ([], "completed")


def test_a_former_owners_outage_ends_if_there_is_nothing_to_call():
    with Trouble().simulate("call", partitions=1) as sim:
        sim.send(order("a"))
        sim.run(patience=10)
        deploy(sim, step("save", receiver(), when=lambda event: False), partitions=1)
        sim.run()
        wait(sim, 11)
        assert outages(sim) == []


@pytest.mark.parametrize("after", [None, 5])
@PLACES
def test_many_partitions_write_once_for_each_probe(place, after):
    with (trouble := Trouble()).simulate(place, partitions=16) as sim:
        trouble.after = after
        sim.send(*(order(n, lane=n) for n in range(100)))
        sim.run(patience=120)
        before = len(changelog(sim, OUTAGES))
        wait(sim, 50)
        assert 8 <= len(changelog(sim, OUTAGES)) - before <= 12


def test_the_next_try_is_the_one_asked_for_until_a_pause_ends_that_wait():
    with (trouble := Trouble()).simulate("call", partitions=1) as sim:
        trouble.after = 3600
        sim.send(order("a"))
        sim.run(patience=10)
        [outage] = outages(sim)
        assert outage.next_try == pytest.approx(trouble.tries[0] + 3600, abs=0.1) == outage.until
        sim.pause()
        wait(sim, 3)
        [outage] = outages(sim)
        assert outage.until is None and outage.next_try < trouble.tries[0] + 60
