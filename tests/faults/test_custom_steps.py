"""Only a step says that nothing happened, and nothing that it declares lets an unsafe call be repeated."""

import pytest

import semel
from semel import steps
from semel.steps import BatchStep, Expression, Step, dumps
from semel_processors import Emit
from tests.engine.rig import app_of, order, receiver, said, simulate, step


def unreachable(event):
    raise semel.Unavailable("the registry is down")


async def dumping(event):
    dumps({"tags": {object()}})


async def evaluating(event):
    Expression("abs(id)", "body").evaluate(event)


async def asking(event):
    Expression(unreachable, "body").evaluate(event)


async def publishing(event):
    await event.publish("nowhere", b"{}")


async def emitting(event):
    await Emit("receipts", key="abs(id)").run(event)


@pytest.mark.parametrize("afterwards", [dumping, evaluating, asking, publishing, emitting])
def test_an_error_that_semel_raises_after_the_email_is_sent_leaves_it_in_doubt(afterwards):
    sent = []

    async def email(event):
        sent.append(event.value["id"])
        await afterwards(event)

    with simulate(step("email", email, "unsafe")) as sim:
        for _ in range(3):
            sim.send(order("x"))
            sim.run()
        assert (sent, sim.status("x")) == (["x"], "in_doubt")


def test_a_keyed_step_that_meets_such_an_error_keeps_its_key_and_ends_in_doubt():
    keys = []

    async def charge(event):
        keys.append(event.idempotency_key)
        await dumping(event)

    with simulate(step("charge", charge, "keyed", attempts=2)) as sim:
        sim.send(order("x"))
        sim.run()
        assert (len(set(keys)), sim.status("x")) == (1, "in_doubt")


def test_an_idempotent_step_that_meets_such_an_error_fails_at_once():
    with simulate(step("save", dumping)) as sim:
        sim.send(order("x"))
        sim.run()
        assert sim.outcomes("x") == ["failed"]


def test_a_step_may_say_that_it_is_only_preparing():
    registry, sent = [semel.Unavailable("the registry is down")] * 3, []

    def address(event):
        if registry:
            raise registry.pop()
        return event.value["to"]

    async def email(event):
        with steps.preparing():
            to = Expression(address, "to").evaluate(event)
        sent.append(to)

    with simulate(step("email", email, "unsafe", attempts=1)) as sim:
        sim.send(order("x", to="ann"), order("y"))
        sim.run()
        assert (sent, sim.status("x"), sim.status("y")) == (["ann"], "completed", "failed")


class Custom(Step):
    def __init__(self, call, **declared):
        vars(self).update(declared)
        self._call = call

    async def run(self, event):
        return await self._call(event)


class CustomBatch(Custom, BatchStep):
    run = BatchStep.run

    async def run_batch(self, events):
        for event in events:
            await self._call(event)


UNSAFE = {
    "unsafe, with a window": (Custom, {"kind": "unsafe", "window": 3600}),
    "keyed, with no window": (Custom, {"kind": "keyed"}),
    "the decorator's name": (Custom, {"kind": "unsafe_to_repeat"}),
    "the decorator's name, with a window": (Custom, {"kind": "unsafe_to_repeat", "window": 3600}),
    "an unsafe batch step": (CustomBatch, {"kind": "unsafe"}),
}


@pytest.mark.parametrize("fault", ["crash", "error"])
@pytest.mark.parametrize("declared", UNSAFE)
def test_a_step_that_is_not_wholly_keyed_is_called_once(declared, fault):
    cls, members = UNSAFE[declared]
    email = receiver(x=[OSError("reset")] if fault == "error" else [])
    with simulate(("email", cls(email, **members), {})) as sim:
        sim.send(order("x"))
        if fault == "crash":
            sim.crash("after_effect", "email")
        sim.run()
        sim.send(order("x"), order("y", "b"), order("z", "c"))
        sim.run()
        assert sorted(email.calls) == ["x", "y", "z"]
        assert [sim.status(id) for id in "xyz"] == ["in_doubt", "completed", "completed"]
        with pytest.raises(semel.SemelError, match="unsafe to repeat"):
            sim.retry("x")


def test_a_window_may_be_written_as_any_duration():
    charge = receiver(x=[OSError("reset")])
    with simulate(("charge", Custom(charge, kind="keyed", window="24h"), {})) as sim:
        sim.send(order("x"))
        sim.run()
        assert (charge.calls, said(sim, "x", "retrying")) == (["x", "x"], "OSError: reset")


@pytest.mark.parametrize(
    ("members", "advice"),
    [
        ({"kind": "Idempotent"}, "kind.*idempotent"),
        ({"kind": "at_most_once"}, "kind.*unsafe"),
        ({"kind": None}, "kind is missing"),
        ({}, "kind is missing"),
        ({"kind": "keyed", "window": "a day"}, "window"),
        ({"kind": "keyed", "window": -1}, "window"),
    ],
)
def test_a_declaration_that_means_nothing_is_refused_at_load(members, advice):
    with pytest.raises(semel.ConfigError, match=advice):
        app_of(("email", Custom(receiver(), **members), {}))
