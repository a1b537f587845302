"""`once_per`: only a lane's first event with a value runs the step."""

import pytest

from semel import ConfigError, Reject, Retry
from semel.steps import BatchStep
from tests.engine.rig import app_of, deploy, order, receiver, said, simulate, step

FANNED_OUT = [order(id, invoice=7) for id in ("l1", "l2", "l3")]


def mailing(email, *more, **options):
    return simulate(step("email", email, "unsafe", once_per="invoice"), *more, **options)


def test_a_list_fanned_out_by_mistake_sends_one_email_and_the_other_steps_run_for_all():
    email, save = receiver(), receiver()
    with mailing(email, step("save", save), split="@") as sim:
        sim.send(FANNED_OUT, times=3)
        sim.run()
        assert (email.calls, save.calls) == (["l1"], ["l1", "l2", "l3"])
        assert "once_per" in said(sim, "l2", "step_skipped")


def test_each_value_lane_and_step_counts_by_itself():
    email, text = receiver(), receiver()
    with mailing(email, step("text", text, once_per=["invoice", "phone"])) as sim:
        sim.send(order("a", invoice=7, phone=1), order("b", invoice="7", phone=2), order("c", invoice=8, phone=1))
        sim.send(order("d", invoice=7, phone=1), order("e", "other", invoice=7, phone=1))
        sim.run()
    assert (sorted(email.calls), sorted(text.calls)) == (list("ace"), list("abce"))


@pytest.mark.parametrize("on_failure", ["block", "continue"])
def test_no_crash_sends_a_second_email_or_none(on_failure):
    email = receiver()
    with mailing(email, split="@", on_failure=on_failure) as sim:
        report = sim.crash_everywhere(FANNED_OUT, observe=lambda: email.calls, reset=email.calls.clear)
    assert report and report.in_doubt, report


@pytest.mark.parametrize("done", [True, False])
def test_a_first_event_in_doubt_keeps_the_value_while_its_lane_goes_on(done):
    email = receiver(l1=[OSError()])
    with mailing(email, on_failure="continue") as sim:
        sim.send(*FANNED_OUT)
        sim.run()
        assert (email.calls, sim.status("l1"), sim.status("l3")) == (["l1"], "in_doubt", "completed")
        sim.crash(keep_disk=False)
        sim.advance("1m")
        sim.resolve("l1", done=done)
        sim.run()
        assert (email.calls, sim.status("l1")) == (["l1"] * (1 if done else 2), "completed")


def test_the_first_event_may_try_again_and_keeps_the_value_when_it_is_discarded():
    email = receiver(l1=[Retry(), Reject("no")])
    with mailing(email) as sim:
        sim.send(*FANNED_OUT)
        sim.run()
        sim.discard("l1")
        sim.run()
        assert (email.calls, sim.status("l3")) == (["l1", "l1"], "completed")


def test_an_event_that_when_passes_over_does_not_take_the_value():
    email = receiver()
    with simulate(step("email", email, once_per="invoice", when="id != 'l1'")) as sim:
        sim.send(*FANNED_OUT)
        sim.run()
    assert email.calls == ["l2"]


def test_the_value_outlasts_a_rename_and_is_free_again_after_remember():
    email = receiver()
    with mailing(email, remember="1d") as sim:
        sim.send(FANNED_OUT[0])
        sim.run()
        deploy(sim, step("mail", email, "unsafe", once_per="invoice", was="email"), remember="1d")
        sim.send(FANNED_OUT[1])
        sim.run()
        sim.advance("3d")
        sim.send(FANNED_OUT[2])
        sim.run()
    assert email.calls == ["l1", "l3"]


def test_the_value_does_not_expire_while_its_first_event_is_in_doubt():
    email = receiver(l1=[OSError()])
    with mailing(email, remember="1d") as sim:
        sim.send(*FANNED_OUT)
        sim.run()
        sim.advance("3d")
        sim.resolve("l1", done=True)
        sim.run()
        assert (email.calls, sim.status("l3")) == (["l1"], "completed")


def test_a_batch_step_gets_only_the_first():
    from_batches = []

    class Save(BatchStep):
        async def run_batch(self, events):
            from_batches.extend(event.value["id"] for event in events)

    with simulate(("save", Save(), {"once_per": "invoice"})) as sim:
        sim.send(*FANNED_OUT, order("m1", invoice=8))
        sim.run()
    assert from_batches == ["l1", "m1"]


def test_an_event_with_no_value_fails_before_the_call():
    email = receiver()
    with mailing(email) as sim:
        sim.send(order("l1"))
        sim.run()
        assert email.calls == [] and "invoice" in said(sim, "l1", "failed")


def test_it_is_refused_without_order_by():
    with pytest.raises(ConfigError, match="Set order_by"):
        app_of(step("email", receiver(), once_per="invoice"), order_by=None)
