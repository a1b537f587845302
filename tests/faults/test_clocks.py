"""A wrong clock, the worker's or the broker's, expires no key early and stretches no receiver's window."""

import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from semel.core.settings import Settings
from semel.kafka.connection import connect
from semel.log import TopicPartition
from tests.engine.rig import order, receiver, simulate, step

IDS = [f"e{n}" for n in range(200)]
MINUTES = 60


@contextmanager
def skewed(*steps, **options):
    """A simulation, and how far ahead of the true time the worker's and the broker's clocks run."""
    with simulate(*steps, **options) as sim:
        world, ahead = sim._world, SimpleNamespace(worker=0, broker=0)
        true = world.loop.now
        world.loop.now, world.log._now = (lambda: true() + ahead.worker), (lambda: true() + ahead.broker)
        yield sim, ahead


def send_all(sim):
    sim.send(*(order(id, id) for id in IDS))
    sim.run()


@pytest.mark.parametrize("restart", [False, True], ids=["running", "starting"])
@pytest.mark.parametrize("whose", ["worker", "broker"])
def test_a_clock_that_runs_ahead_for_a_while_expires_no_key(whose, restart, caplog):
    email = receiver()
    with skewed(step("email", email, "unsafe"), remember="30m") as (sim, ahead):
        send_all(sim)
        if restart:
            sim.stop()
        setattr(ahead, whose, 55 * MINUTES)
        sim.run()
        sim.advance("2m")
        setattr(ahead, whose, 0)
        send_all(sim)
        assert sorted(email.calls) == sorted(IDS)
        if whose == "worker":
            assert "clock disagrees with the broker's: it is 55m ahead" in caplog.text


def test_keys_that_were_stamped_while_the_clock_was_behind_are_kept_for_all_of_remember():
    email = receiver()
    with skewed(step("email", email, "unsafe"), remember="30m") as (sim, ahead):
        sim.run()
        ahead.worker = ahead.broker = -55 * MINUTES  # the records' times are as wrong, as a webhook's would be
        sim.send(*(order(id, id) for id in IDS))
        ahead.broker = 0
        sim.run()
        ahead.worker = 0
        sim.advance("5m")
        send_all(sim)
        assert sorted(email.calls) == sorted(IDS)


@pytest.mark.parametrize("skew", [55 * MINUTES, -55 * MINUTES])
def test_keys_still_expire_under_a_clock_that_stays_wrong(skew):
    with skewed(step("email", receiver(), "unsafe"), remember="30m") as (sim, ahead):
        ahead.worker = skew
        send_all(sim)
        sim.advance("25m")
        assert sim.status(IDS[0]) == "completed"
        sim.advance("2h")
        assert sim.status(IDS[0]) is None


@pytest.mark.parametrize("whose", ["worker", "broker"])
def test_keys_are_kept_for_all_of_remember_if_a_clock_was_behind_from_the_start(whose):
    email = receiver()
    with skewed(step("email", email, "unsafe"), remember="30m") as (sim, ahead):
        sim.run()
        sim.stop()
        sim.send(*(order(id, id) for id in IDS))
        sim.advance("1h")
        setattr(ahead, whose, -55 * MINUTES)
        sim.run()
        sim.stop()
        setattr(ahead, whose, 0)
        sim.run()
        sim.advance("15m")
        send_all(sim)
        assert sorted(email.calls) == sorted(IDS)


@pytest.mark.parametrize("whose", ["worker", "broker"])
@pytest.mark.parametrize(("at_claim", "at_restart"), [(0, -30), (55, 0)], ids=["behind later", "ahead at first"])
def test_a_wrong_clock_does_not_stretch_a_keyed_steps_window(whose, at_claim, at_restart):
    charge = receiver()
    with skewed(step("charge", charge, "keyed", window=30 * MINUTES)) as (sim, ahead):
        sim.send(order("x"))
        sim.stop()
        setattr(ahead, whose, at_claim * MINUTES)
        sim.crash("after_effect")
        sim.advance("40m")
        setattr(ahead, whose, at_restart * MINUTES)
        sim.run()
        assert (charge.calls, sim.status("x")) == (["x"], "in_doubt")


@pytest.mark.parametrize("skew", [55 * MINUTES, -55 * MINUTES])
def test_a_keyed_step_runs_while_the_clocks_differ_by_more_than_its_window(skew):
    charge = receiver()
    with skewed(step("charge", charge, "keyed", window=30 * MINUTES)) as (sim, ahead):
        ahead.broker = skew
        sim.send(order("x"))
        sim.run()
        assert (charge.calls, sim.status("x")) == (["x"], "completed")


async def test_kafka_tells_its_own_time_in_a_commit(kafka, name, monkeypatch):
    place, true = TopicPartition(kafka.create(name, 1), 0), time.time
    async with connect(Settings(name, kafka.address)) as log:
        writer, began = await log.fence(name), true()
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda: true() + 55 * MINUTES)
            ends = await writer.commit({place: [(b"k", b"v", ())]}, name, {})
        [record] = await log.cursor(place, 0).read()
        assert record.timestamp / 1000 > began + 54 * MINUTES
        assert began - 1 <= await log.commit_time(place, ends[place]) <= true()
