"""What `status` and `list` say of events that wait, and decisions that no worker has taken up."""

import asyncio
from datetime import timedelta

import pytest

import semel
from semel.operations.decisions import Decision, decide
from semel.operations.events import list_events
from semel.operations.selection import Selector
from semel.operations.status import status
from tests.operations.simulated import Desk, shop


class OnCall(Desk):
    def __init__(self, **options):
        super().__init__(shop(order_by="order", **options))

    def fail(self, step, error):
        """`error` is given the event's id, and returns what to raise, if anything."""

        async def call(event):
            if raised := error(event.key[0]):
                raise raised
            (self.saved if step == "save" else self.emailed).append(event.key[0])

        self.replace(step, call)

    def order(self, order, *ids, patience="1s"):
        self.send(*({"id": id, "order": order} for id in ids))
        self.run(patience=patience)

    def report(self):
        return self.wait(status(self.log, self.settings, [self.pipeline], now=self._world.loop.now))[0]

    def events(self, **filters):
        found = list_events(self.log, self.settings, self.pipeline, Selector(**filters), now=self._world.loop.now)
        return {each.key[0]: each for each in self.wait(found)}

    def decide(self, action, selector, **details):
        arguments = self.log, self.settings, self.pipeline, selector, Decision(action, **details)
        return self.wait(decide(*arguments, wait=0, now=self._world.loop.now))


@pytest.fixture
def desk():
    with OnCall() as made:
        yield made


def test_an_outage_counts_every_event_that_waits_for_it_in_any_partition(desk):
    desk.fail("email", lambda id: semel.Unavailable("the mailer answered 429"))
    began = desk.now.timestamp()
    for order in range(20):
        desk.send(*({"id": f"{order}-{n}", "order": order} for n in range(3)))
    desk.advance("1m")

    report, now = desk.report(), desk.now.timestamp()
    [holdup] = report.holdups
    assert (holdup.kind, holdup.step, holdup.cause, holdup.count) == ("outage", "email", "the mailer answered 429", 60)
    assert holdup.oldest == pytest.approx(began, abs=1) and began <= holdup.since < began + 20
    assert now - 2 < holdup.until <= now + 5
    assert (report.behind.count, report.behind.since) == (60, holdup.oldest)
    assert {each.wait.kind for each in desk.events().values()} == {"outage"}
    assert {(each.wait, each.waits_at) for each in report.open} == {("outage", "email")}

    desk.fail("email", lambda id: None)
    desk.run()
    report = desk.report()
    assert (report.holdups, report.behind.count, report.behind.since, len(desk.emailed)) == ([], 0, None, 60)


def test_events_behind_a_failed_one_name_it_and_count_as_behind(desk):
    desk.broken = {"paid"}
    began = desk.now.timestamp()
    desk.order(4001, "paid", "packed", "sent")
    desk.order(4002, "other")
    desk.advance("10m")

    events, report = desk.events(), desk.report()
    assert (events["paid"].blocks, events["paid"].wait) == (2, None)
    for id in ("packed", "sent"):
        wait = events[id].wait
        assert (wait.kind, wait.behind, wait.status, wait.step) == ("blocked", ("paid",), "failed", "save")
    assert desk.events(keys=[("sent",)])["sent"].wait == events["sent"].wait
    [holdup] = report.holdups
    assert (holdup.kind, holdup.blocker, holdup.others, holdup.count) == ("blocked", ("paid",), False, 2)
    assert (report.behind.count, report.behind.since) == (2, pytest.approx(began, abs=1))


def test_an_event_that_is_set_aside_blocks_nothing():
    with OnCall(on_failure="continue") as desk:
        desk.broken = {"paid"}
        desk.pause(tag="outreach")
        desk.order(4001, "paid", "packed")
        events = desk.events()
        assert (events["paid"].blocks, events["packed"].wait.kind, events["packed"].wait.step) == (0, "paused", "email")


def test_a_retry_tells_its_next_try_also_for_the_events_behind_it(desk):
    desk.fail("save", lambda id: id == "a" and semel.Retry(f"busy, request id {id}1", after=600))
    desk.run()
    desk.send({"id": "a", "order": 1}, {"id": "b", "order": 1})
    desk.thaw()
    desk.wait(asyncio.sleep(5))  # `run` would go through every attempt
    first, second = desk.events().values()
    assert (first.wait.kind, first.wait.behind, second.wait.behind) == ("retrying", None, ("a",))
    [holdup] = desk.report().holdups
    assert (holdup.step, holdup.count) == ("save", 2)
    assert holdup.until == first.wait.until == pytest.approx(desk.now.timestamp() + 600, abs=30)


def test_a_delay_is_no_lag():
    with OnCall(step={"delay": "1h"}) as desk:
        desk.send({"id": "a", "order": 1})
        sent = desk.now.timestamp()
        desk.advance("10m")
        report = desk.report()
        assert [(each.kind, each.until) for each in report.holdups] == [("delayed", pytest.approx(sent + 3600, abs=1))]
        assert report.behind.count == 0


def test_unread_records_are_behind_by_the_age_of_the_first(desk):
    desk.order(1, "a")
    desk.stop()
    sent = desk.now.timestamp()
    desk.send({"id": "b", "order": 1})
    desk.advance("1h")
    desk.send({"id": "c", "order": 1})
    behind = desk.report().behind
    assert (behind.count, behind.open, behind.since) == (2, 0, pytest.approx(sent, abs=1))


def test_a_cause_is_one_group_and_selects_its_events(desk):
    desk.fail("save", lambda id: semel.Reject(f"declined, request {id}f3" if id != "x" else "no such card"))
    for id in "abcdefghx":
        desk.order(id, id)
    assert [(each.cause, each.count) for each in desk.report().open] == [
        ("declined, request *", 8),
        ("no such card", 1),
    ]
    assert sorted(desk.events(error="declined, request *")) == list("abcdefgh")
    assert desk.events(error="*") == {}


def test_a_lane_selects_its_events_for_a_decision(desk):
    desk.broken = {"a", "c"}
    desk.order(4001, "a", "b")
    desk.order(4002, "c")
    assert sorted(desk.events(lane=("4001",))) == ["a", "b"]
    desk.broken.clear()
    assert [each.key for each in desk.decide("retry", Selector(lane=("4001",)))] == [("a",)]
    desk.run()
    assert desk.emailed == ["a", "b"]


def in_doubt(desk, *ids):
    desk.fail("email", lambda id: ConnectionError("the line went dead"))
    for id in ids:
        desk.order(id, id)
    desk.fail("email", lambda id: None)


def test_only_the_decisions_that_can_apply_are_choices(desk):
    in_doubt(desk, "a")
    early = desk.events()["a"]
    assert early.choices == ("done", "discard") and early.call_ends > desk.now.timestamp()
    desk.advance("2m")
    late = desk.events()["a"]
    assert (late.choices, late.call_ends) == (("done", "not_done", "discard"), None)


@pytest.mark.parametrize("replace", [False, True])
def test_a_second_decision_is_refused_while_another_is_queued_unless_it_replaces_it(desk, replace):
    in_doubt(desk, "a", "b")
    desk.advance("2m")
    desk.stop()
    for _ in range(2):
        first = desk.decide("resolve", Selector(statuses=["in_doubt"]), done=False, by="ann")
        assert [each.outcome for each in first] == ["queued"] * 2
    assert {(each.action, each.done, each.by, each.events) for each in desk.report().queued} == {
        ("resolve", False, "ann", 2)
    }

    [second] = desk.decide("resolve", Selector([("a",)]), done=True, by="bob", replace=replace)
    if replace:
        assert second.outcome == "queued"
    else:
        assert second.outcome == "passed_over" and '"resolve --not-done" by ann is queued' in second.why
    assert {id: each.queued.by for id, each in desk.events().items()} == {"a": "bob" if replace else "ann", "b": "ann"}

    desk.run()
    assert sorted(desk.emailed) == (["b"] if replace else ["a", "b"])
    assert (desk.events(), desk.report().queued) == ({}, [])


def test_an_event_behind_a_later_dated_one_waits_for_that_delay_and_is_behind():
    with OnCall(step={"delay": "1h"}) as desk:
        desk.send({"id": "a", "order": 1}, at=desk.now + timedelta(days=300))
        desk.send({"id": "b", "order": 1})
        desk.advance("3h")
        first, second = (desk.events()[id].wait for id in "ab")
        assert (second.kind, second.behind, second.until) == ("delayed", ("a",), first.until)
        assert (desk.report().behind.count, desk.report().under_way) == (1, 0)


def test_a_record_from_the_future_does_not_hide_the_age_of_the_lag(desk):
    desk.order(1, "first")
    desk.stop()
    desk.send({"id": "a", "order": 1}, at=desk.now + timedelta(days=300), key="k")
    desk.send({"id": "b", "order": 1}, key="k")
    desk.advance("3h")
    assert desk.now.timestamp() - desk.report().behind.since == pytest.approx(3 * 3600, abs=5)


def test_records_that_were_deleted_unread_are_an_outage_until_a_replay_passes_them(desk):
    desk.order(1, "first")
    desk.send({"id": "lost", "order": 1})
    desk.wait(desk.log.purge(desk.ends()))
    desk.thaw()
    desk.wait(asyncio.sleep(5))
    [holdup] = desk.report().holdups
    assert (holdup.kind, holdup.until) == ("outage", None) and "were deleted before they were read" in holdup.cause
    desk.start_replay("latest")
    desk.wait(asyncio.sleep(5))
    assert desk.report().holdups == []


def test_a_topic_that_is_gone_is_an_outage(desk):
    desk.order(1, "first")
    desk.stop()
    del desk.log._topics["orders"]
    assert ['"orders" does not exist' in each.cause for each in desk.report().holdups] == [True]


@pytest.mark.parametrize("pasted", [" 4001\u00a0", "4001.0", "hash"])
def test_a_decision_names_the_lane_that_a_pasted_one_stands_for(pasted):
    with OnCall(app={"hash_keys": "a secret of some length"}) as desk:
        desk.broken = {"a"}
        desk.order(4001, "a")
        lane = desk.settings.audited(("4001",)) if pasted == "hash" else (pasted,)
        with pytest.raises(semel.ConfigError, match="some have 4001"):
            desk.decide("discard", Selector(lane=lane))
        assert desk.decide("discard", Selector(lane=("4002",))) == []
