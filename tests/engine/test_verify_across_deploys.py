"""A deploy moves or removes the step whose `verify` is being asked. That doubt must not pass to another step."""

import pytest

from semel.testing import Simulation
from tests.engine.rig import app_of, order, receiver, restart, run_until, step


def declared(name, call, kind, *, batched, **options):
    async def call_all(events):
        return [await call(event) for event in events]

    options |= {"window": "1d"} if kind == "keyed" else {}
    if batched:
        return lambda orders: orders.batch(name, kind=kind, **options)(call_all)
    return lambda orders: (orders.keyed if kind == "keyed" else orders.unsafe_to_repeat)(name, **options)(call)


def version(*steps, **options):
    app = app_of(step("save", receiver()), **options)
    for add in steps:
        add(app.pipelines["orders"])
    return app


def until_audited(sim, outcome):
    restart(sim)
    run_until(sim, lambda: outcome in sim.outcomes("a"))


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("claimed", ["before", "after"])
def test_a_keyed_call_is_repeated_though_a_removed_step_was_in_doubt(claimed, batched):
    billed = receiver(a=[ConnectionResetError("no answer")])
    bill = declared("bill", billed, "keyed", batched=batched)
    stamp = declared("stamp", receiver(a=[ConnectionResetError()]), "unsafe", batched=False, verify=receiver())
    with Simulation(version(bill) if claimed == "before" else version(stamp, bill)) as sim:
        sim.send(order("a"))
        if claimed == "before":
            until_audited(sim, "retrying")
            sim.deploy(version(stamp, bill))
        until_audited(sim, "in_doubt")
        sim.deploy(version(bill, removed_steps=["stamp"]))
        sim.advance("5m")
        assert (billed.calls, sim.status("a")) == (["a", "a"], "completed")


@pytest.mark.parametrize("batched", [False, True])
def test_each_steps_own_verify_settles_its_call_after_the_steps_have_changed_places(batched):
    def unsafe(name):
        call, verify = receiver(a=[ConnectionResetError()]), receiver(a=[True])
        return call, verify, declared(name, call, "unsafe", batched=batched, verify=verify)

    (mailed, mail_asked, mail), (shipped, ship_asked, ship) = unsafe("mail"), unsafe("ship")
    with Simulation(version(mail, ship)) as sim:
        sim.send(order("a"))
        until_audited(sim, "in_doubt")
        sim.deploy(version(ship, mail))
        sim.advance("5m")
        assert mailed.calls == mail_asked.calls == shipped.calls == ship_asked.calls == ["a"]
        assert sim.status("a") == "completed"
