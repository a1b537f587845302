"""Which steps of which events a window has, when an event's steps are far apart in time."""

from datetime import datetime

import pytest

from tests.engine.rig import step
from tests.repair.rig import Shop, order


def nothing(event):
    pass


def waits(name, delay):
    return step(name, nothing, delay=delay)


def window_of_the_first(shop, finished):
    """It has the end of a0's wait of an hour, and nothing of a1, which comes later and may have `finished`."""
    shop.live(order("a0"))
    shop.advance("10m")
    shop.live(order("a1"))
    shop.advance("40m")
    since = shop.now
    shop.advance("15m")
    until = shop.now
    shop.advance("1h" if finished else "1s")
    return since, until


def emails_by_window(shop, edge, *steps):
    """The rerun up to the edge is made while the event is still open."""
    shop.fix()
    counts = []
    for window in ({"until": edge}, {"since": edge}):
        shop.rerun(*steps, allow_repeat=True, **window)
        shop.advance("3h")
        counts.append(len(shop.emails))
        shop.fix()
    return counts


@pytest.mark.parametrize("steps", [["email"], ["save", "email"]])
def test_windows_that_meet_between_two_steps_send_one_email(steps):
    with Shop("save", ("email", {"delay": "1m"})) as shop:
        edge = shop.live(order("a0"))
        shop.advance("2m")
        assert emails_by_window(shop, edge, *steps) == [0, 1]


@pytest.mark.parametrize("lost", ["save", "email"])
@pytest.mark.parametrize("steps", [["email"], ["save", "email"]])
def test_a_lost_audit_record_does_not_put_an_event_in_a_second_window(steps, lost):
    with Shop("save", "email", waits("remind", "1h")) as shop:
        edge = shop.live(order("a0"))
        shop.lose_audit("step", lost)
        assert emails_by_window(shop, edge, *steps) == [1, 0]


def test_a_step_that_ran_at_the_very_edge_is_in_the_later_window():
    with Shop("email") as shop:
        shop.live(order("a0"))
        [at] = [line["at"] for line in shop.audit() if line["outcome"] == "step_done"]
        assert emails_by_window(shop, datetime.fromisoformat(at), "email") == [0, 1]


@pytest.mark.parametrize("finished", [False, True])
def test_a_wrong_when_goes_by_the_time_at_which_it_was_asked(finished):
    with Shop("save", ("email", {"when": "`false`"}), waits("remind", "1h")) as shop:
        edge = shop.live(order("a0"))
        shop.advance("2h" if finished else "1s")
        shop.deploy(shop.app("save", "email", waits("remind", "1h")))
        assert emails_by_window(shop, edge, "email") == [1, 0]


def test_a_step_in_the_window_gets_the_result_of_one_from_before_it():
    read = []
    charge = step("charge", lambda event: len(read), "keyed")
    receipt = step("receipt", lambda event: read.append(event.results["charge"]), "keyed", delay="1m")
    with Shop(charge, receipt) as shop:
        edge = shop.live(order("a0"))
        shop.advance("2m")
        assert shop.rerun("charge", "receipt", until=edge, allow_repeat=True, dry_run=True)["receipt"] == 0
        shop.rerun("charge", "receipt", since=edge, allow_repeat=True)
        shop.run()
    assert read == [0, 1]


@pytest.mark.parametrize("finished", [False, True])
def test_a_later_event_that_wrote_long_before_the_window_is_written_again(finished):
    with Shop("save", ("email", {"delay": "1h"})) as shop:
        since, until = window_of_the_first(shop, finished)
        shop.fix()
        shop.rerun("save", "email", since=since, until=until, allow_repeat=True)
        shop.advance("1h")
        assert shop.saves == ["a0", "a1"]


@pytest.mark.parametrize("finished", [False, True])
def test_so_is_one_behind_an_event_that_a_wrong_when_kept_from_the_first_step(finished):
    with Shop(("save", {"when": "id == 'a1'"}), waits("remind", "1h")) as shop:
        since, until = window_of_the_first(shop, finished)
        shop.deploy(shop.app("save", waits("remind", "1h")))
        shop.fix()
        shop.rerun("save", since=since, until=until)
        shop.advance("1h")
        assert shop.saves == ["a0", "a1"]
