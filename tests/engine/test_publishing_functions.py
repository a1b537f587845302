"""A function that calls `event.publish` is guarded as `emit` is, though it declares no topic."""

import pytest

import semel
from semel.testing import Simulation
from tests.engine.rig import app_of, order, receiver


async def one(event):
    await event.publish("news", event.idempotency_key.encode())


async def many(events):
    for each in events:
        await each.publish("news", each.idempotency_key.encode())


@pytest.fixture(params=["one", "many"])
def version(request):
    def version(name="announce", then=None, **options):
        app = app_of(order_by=None)
        orders = app.pipelines["orders"]
        if request.param == "one":
            orders.idempotent(name, **options)(one)
        else:
            orders.batch(name, kind="idempotent", **options)(many)
        orders.idempotent("save")(then or receiver())
        return app

    return version


@pytest.mark.parametrize("answers", [[], [semel.Reject("no")]], ids=["finished", "open"])
def test_forget_needs_allow_repeat(version, answers):
    with Simulation(version(then=receiver(a=[*answers])), topics=["news"]) as sim:
        sim.send(order("a"))
        sim.run()
        with pytest.raises(semel.SemelError, match=r'repeat the effect of "announce".*--allow-repeat'):
            sim.forget("a")
        sim.send(order("a"))
        sim.run()
        assert len(sim.published("news")) == 1

        sim.forget("a", allow_repeat=True)
        sim.send(order("a"))
        sim.run()
        assert len(sim.published("news")) == 2


def test_forget_is_refused_in_a_test_that_replaces_the_function(version):
    with Simulation(version()) as sim:
        sim.replace("announce")
        sim.send(order("a"))
        sim.run()
        with pytest.raises(semel.SemelError, match="--allow-repeat"):
            sim.forget("a")


def test_a_rename_needs_was(version):
    with Simulation(version(then=receiver(a=[semel.Reject("no")])), topics=["news"]) as sim:
        sim.send(order("a"))
        sim.run()
        with pytest.raises(semel.ConfigError, match='set was = "announce"'):
            sim.deploy(version("tell"))

        sim.deploy(version("tell", was="announce"))
        sim.retry("a")
        sim.run()
        assert (sim.status("a"), len(sim.published("news"))) == ("completed", 1)


def test_a_rerun_has_a_new_idempotency_key(version):
    with Simulation(version(), topics=["news"]) as sim:
        sim.send(order("a"))
        sim.run()
        sim.rerun("announce", allow_repeat=True)
        sim.run()
        first, second = sim.published("news")
        assert first.value != second.value
