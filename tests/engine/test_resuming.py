"""Results, failures and redeliveries: nothing that finished runs again."""

import pytest

from semel import Reject, Retry
from tests.engine.rig import deploy, order, receiver, said, simulate, step


@pytest.mark.parametrize("keep_disk", [True, False])
def test_results_reach_later_steps_across_a_crash(keep_disk):
    charge = receiver(o1=[{"payment": "p1"}])
    steps = step("charge", charge, "unsafe"), step("quiet", receiver()), step("passed", receiver(), when="nothing")
    seen = []

    async def ship(event):
        seen.append(dict(event.results))

    with simulate(*steps, step("ship", ship, when="result('charge').payment == 'p1'")) as sim:
        sim.send(order("o1"), order("o2"))
        sim.crash("after_commit", "charge", keep_disk=keep_disk)
        sim.run()
    assert charge.calls.count("o1") == 1
    assert seen and all(each == {"charge": {"payment": "p1"}, "quiet": None, "passed": None} for each in seen)


@pytest.mark.parametrize("by", ["retry", "redelivery"])
def test_a_failed_event_resumes_at_its_failed_step_with_its_first_content_and_fresh_attempts(by):
    charge, seen = receiver(o1=[{"payment": "p1"}]), []

    async def ship(event):
        seen.append((event.attempt, event.value["to"], event.results["charge"]))
        if len(seen) < 4:
            raise Retry("no van")

    with simulate(step("charge", charge, "unsafe"), step("ship", ship, attempts=2)) as sim:
        sim.send(order("o1", to="Oslo"))
        sim.run()
        assert (sim.status("o1"), len(sim.dead_letters())) == ("failed", 1)
        sim.crash(keep_disk=False)
        sim.retry("o1") if by == "retry" else sim.send(order("o1", to="Rome"))
        sim.run()
        assert sim.status("o1") == "completed"
    assert charge.calls == ["o1"]
    assert seen == [(attempt, "Oslo", {"payment": "p1"}) for attempt in (1, 2, 1, 2)]


def test_a_failed_event_blocks_its_lane_until_it_is_retried():
    save, ship = receiver(), receiver(o1=[Reject("no")])
    with simulate(step("save", save), step("ship", ship)) as sim:
        sim.send(order("o1"))
        sim.run()
        sim.send(order("o2"), order("other", "b"))
        sim.run()
        assert save.calls == ship.calls == ["o1", "other"]
        sim.retry("o1")
        sim.run()
    assert (save.calls[2:], ship.calls[2:]) == (["o2"], ["o1", "o2"])


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("overtaken", [False, True])
def test_an_event_set_aside_resumes_on_redelivery_unless_it_was_overtaken(overtaken, restart):
    ship = receiver(o1=[Reject("no")])
    with simulate(step("ship", ship), on_failure="continue") as sim:
        sim.send(order("o1"))
        sim.run()
        sim.send(order("o2", "a" if overtaken else "b"))
        sim.run()
        if restart:
            sim.crash(keep_disk=False)
        sim.send(order("o1"))
        sim.run()
        assert ship.calls == ["o1", "o2"] + ["o1"] * (not overtaken)
        assert sim.status("o1") == ("failed" if overtaken else "completed")
        if overtaken:
            assert "a later event has run since" in said(sim, "o1", "duplicate")


@pytest.mark.parametrize("on_failure", ["block", "continue"])
def test_a_discarded_event_stays_discarded_when_it_comes_again(on_failure):
    ship = receiver(o1=[Reject("no")])
    with simulate(step("ship", ship), on_failure=on_failure) as sim:
        sim.send(order("o1"), order("o2"))
        sim.run()
        sim.discard("o1")
        sim.run()
        sim.send(order("o1"))
        sim.run()
        assert (ship.calls, sim.outcomes("o1")[-1], sim.open_events()) == (["o1", "o2"], "duplicate", [])


@pytest.mark.parametrize("on_failure", ["block", "continue"])
@pytest.mark.parametrize(
    ("names", "then"),
    [("new a b c", "new b c"), ("a b new c", "b new c"), ("c b a", "c b"), ("b c", "b c"), ("a c", "c"), ("a", "")],
)
def test_adding_removing_or_reordering_steps_runs_nothing_that_finished(names, then, on_failure):
    ran = []

    def steps(names):
        def named(name):
            async def call(event):
                ran.append(name)
                if ran == ["a", "b"]:
                    raise Reject("no")

            return step(name, call, "unsafe")

        return map(named, names.split())

    with simulate(*steps("a b c"), on_failure=on_failure) as sim:
        sim.send(order("o1"))
        sim.run()
        deploy(sim, *steps(names))
        sim.retry("o1")
        sim.run()
        assert (ran[2:], sim.status("o1")) == (then.split(), "completed")


def test_a_new_step_does_not_run_for_a_finished_event():
    index = receiver()
    with simulate(step("save", receiver())) as sim:
        sim.send(order("o1"))
        sim.run()
        deploy(sim, step("save", receiver()), step("index", index))
        sim.send(order("o1"), order("o2"))
        sim.run()
    assert index.calls == ["o2"]


def test_was_carries_a_finished_step_and_its_result_over_a_rename():
    charge, seen = receiver(o1=[{"payment": "p1"}]), []

    async def ship(event):
        seen.append(event.results.get("pay"))

    with simulate(step("charge", charge, "unsafe"), step("ship", receiver(o1=[Reject("no")]))) as sim:
        sim.send(order("o1"))
        sim.run()
        deploy(sim, step("pay", charge, "unsafe", was="charge"), step("ship", ship))
        sim.retry("o1")
        sim.run()
    assert (charge.calls, seen) == (["o1"], [{"payment": "p1"}])


def test_was_keeps_the_idempotency_key_and_the_lanes_state():
    seen = []

    async def charge(event):
        event.state["count"] = event.state.get("count", 0) + 1
        seen.append((event.idempotency_key, event.state["count"]))

    with simulate(step("charge", charge, "keyed")) as sim:
        sim.send(order("o1"))
        sim.run()
        sim.send(order("o2"))
        sim.crash("after_effect", "charge")
        deploy(sim, step("bill", charge, "keyed", was=["charge", "pay"]))
        sim.run()
    assert [count for _, count in seen] == [1, 2, 2]
    assert seen[0][0] != seen[1][0] == seen[2][0]


def test_was_keeps_an_unsafe_call_in_doubt():
    email = receiver()
    with simulate(step("email", email, "unsafe")) as sim:
        sim.send(order("o1"))
        sim.crash("after_effect", "email")
        deploy(sim, step("mail", email, "unsafe", was="email"))
        sim.run()
        assert (email.calls, sim.status("o1")) == (["o1"], "in_doubt")
