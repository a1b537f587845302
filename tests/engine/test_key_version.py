"""Raising `key_version` while events are open."""

from semel import Reject
from tests.engine.rig import order, receiver, simulate, step


def raise_version(sim):
    sim.stop()
    sim._pipelines["orders"].key_version = 2


def test_a_keyed_call_of_unknown_outcome_is_repeated_with_the_same_key():
    keys = []

    async def charge(event):
        keys.append(event.idempotency_key)

    with simulate(step("charge", charge, "keyed")) as sim:
        sim.send(order("o1"))
        sim.crash("after_effect", "charge")
        raise_version(sim)
        sim.run()
    assert len(set(keys)) == 1


def test_a_new_event_does_not_overwrite_the_open_one_that_had_its_key():
    email = receiver(o1=[Reject("no")])
    with simulate(step("email", email, "unsafe"), order_by=None) as sim:
        sim.send(order("o1", version="old"))
        sim.run()
        raise_version(sim)
        sim.send(order("o1", version="new"))
        sim.run()
        assert "failed" in [event.status for event in sim.open_events()]
