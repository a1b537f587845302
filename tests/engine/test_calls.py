"""A step's options, and the ways in which a call can end. Times are the simulation's."""

import asyncio
from collections import Counter
from itertools import pairwise

import pytest

from semel import ConfigError, Hold, Reject, Retry, Skip
from semel_processors import HttpPut, SqlUpsert
from tests.engine.rig import app_of, order, receiver, said, simulate, step


def clock():
    return asyncio.get_running_loop().time()


def test_heartbeats_are_committed_while_the_call_runs_and_do_not_extend_it():
    async def render(event):
        for page in range(1, 10):
            await event.heartbeat(f"page {page}")
            await asyncio.sleep(4)

    with simulate(step("render", render, "unsafe", timeout="10s")) as sim:
        sim.send(order("o1"))
        sim.run()
        assert [each["reason"] for each in sim.audit("o1")[:-1]] == ["page 1", "page 2", "page 3"]
        assert "no answer within 10s" in said(sim, "o1", "in_doubt")


def test_heartbeats_outlast_the_worker():
    async def render(event):
        await event.heartbeat("half way")

    with simulate(step("render", render, "unsafe")) as sim:
        sim.send(order("o1"))
        sim.crash("after_effect", "render", keep_disk=False)
        assert sim.outcomes("o1") == ["heartbeat"]


ENDS = [("idempotent", 3, "failed"), ("keyed", 3, "in_doubt"), ("unsafe", 1, "in_doubt")]


@pytest.mark.parametrize(("kind", "calls", "status"), ENDS)
def test_a_timeout_is_an_unknown_outcome_even_if_the_step_calls_it_a_retry(kind, calls, status):
    lengths = []

    async def hang(event):
        began = clock()
        try:
            await asyncio.sleep(3600)
        except asyncio.CancelledError:
            lengths.append(clock() - began)
            raise Retry("nothing happened") from None

    with simulate(step("hang", hang, kind, timeout="2s", attempts=3)) as sim:
        sim.send(order("o1"))
        sim.run()
        assert (lengths, sim.status("o1")) == (pytest.approx([2] * calls, abs=0.5), status)


@pytest.mark.parametrize("error", [asyncio.CancelledError, SystemExit, KeyboardInterrupt, ValueError])
@pytest.mark.parametrize(("kind", "calls", "status"), ENDS)
def test_whatever_a_step_raises_is_an_unknown_outcome_and_stops_nothing_else(kind, calls, status, error):
    act = receiver(o1=[error() for _ in range(5)])
    with simulate(step("act", act, kind, attempts=3)) as sim:
        sim.send(order("o1"), order("o2", "b"))
        sim.run()
        assert (act.calls.count("o1"), sim.status("o1"), sim.status("o2")) == (calls, status, "completed")
        assert error.__name__ in said(sim, "o1", status)
        assert len({each["run"] for each in sim.audit()}) == 1


@pytest.mark.parametrize("kind", ["idempotent", "keyed", "unsafe"])
def test_attempts_that_all_did_nothing_end_failed(kind):
    act = receiver(o1=[Retry("busy")] * 9)
    with simulate(step("act", act, kind, attempts=4)) as sim:
        sim.send(order("o1"))
        sim.run()
        assert (len(act.calls), sim.outcomes("o1")) == (4, ["retrying"] * 3 + ["failed"])


@pytest.mark.parametrize("crash", [False, True])
def test_retry_waits_as_long_as_it_was_asked_to(crash):
    times = []

    async def act(event):
        times.append(clock())
        if len(times) == 1:
            raise Retry(after=90)

    with simulate(step("act", act)) as sim:
        sim.send(order("o1"))
        if crash:
            sim.crash("after_commit", "act", keep_disk=False)
        sim.run()
        assert (sim.outcomes("o1"), len(times)) == (["retrying", "completed"], 2)
    assert 89.9 <= times[1] - times[0] < 95


@pytest.mark.parametrize("kind", ["idempotent", "unsafe"])
def test_concurrency_is_reached_and_holds_across_partitions_with_one_call_to_a_lane(kind):
    running, counts = Counter(), []

    async def act(event):
        running[event.lane] += 1
        counts.append((running.total(), running[event.lane]))
        await asyncio.sleep(1)
        running[event.lane] -= 1

    with simulate(step("act", act, kind, concurrency=5), partitions=3) as sim:
        sim.send(*(order(number, number % 20) for number in range(60)))
        sim.run()
    assert (len(counts), *map(max, zip(*counts, strict=True))) == (60, 5, 1)


def test_rate_holds_across_partitions():
    times = []

    async def act(event):
        times.append(clock())

    with simulate(step("act", act, rate="30/m"), partitions=3) as sim:
        sim.send(*(order(number, number) for number in range(20)))
        sim.run()
    assert [later - earlier for earlier, later in pairwise(times)] == pytest.approx([2] * 19, abs=0.2)


@pytest.mark.parametrize(
    ("answers", "calls", "status", "result"),
    [
        ([True], 1, "completed", None),
        ([{"id": 7}], 1, "completed", {"id": 7}),
        ([0], 1, "completed", 0),
        ([False], 2, "completed", "again"),
        ([None], 1, "in_doubt", None),
        ([OSError(), OSError(), True], 1, "completed", None),
        ([OSError()] * 3, 1, "in_doubt", None),
    ],
)
def test_verify_settles_a_call_by_its_answer(answers, calls, status, result):
    email, verify, results = receiver(o1=[OSError(), "again"]), receiver(o1=list(answers)), []

    async def after(event):
        results.append(event.results["email"])

    with simulate(step("email", email, "unsafe", verify=verify, attempts=3), step("after", after)) as sim:
        sim.send(order("o1"))
        sim.run()
        assert (len(email.calls), len(verify.calls), sim.status("o1")) == (calls, len(answers), status)
    assert results == [result] * (status == "completed")


def test_verify_that_never_finds_it_done_ends_failed_with_the_attempts():
    email = receiver(o1=[OSError()] * 5)
    with simulate(step("email", email, "unsafe", verify=receiver(o1=[False] * 5), attempts=2)) as sim:
        sim.send(order("o1"))
        sim.run()
        assert (len(email.calls), sim.status("o1")) == (2, "failed")


def test_a_keyed_step_is_not_called_past_the_receivers_window():
    calls = []

    async def charge(event):
        calls.append((clock(), event.idempotency_key))
        raise OSError

    with simulate(step("charge", charge, "keyed", window=20, timeout="1s", attempts=100)) as sim:
        sim.send(order("o1"))
        sim.run()
        assert "window has run out" in said(sim, "o1", "in_doubt")
    assert len(calls) > 3 and calls[-1][0] - calls[0][0] < 20 and len({key for _, key in calls}) == 1


@pytest.mark.parametrize("result", ["x" * (64 << 10), {1, 2}], ids=["too large", "not JSON"])
def test_a_result_that_cannot_be_stored_fails_the_event_and_a_retry_does_not_repeat_the_effect(result):
    email, after = receiver(o1=[result], o2=["x" * ((64 << 10) - 2)]), receiver()
    with simulate(step("email", email, "unsafe"), step("after", after)) as sim:
        sim.send(order("o1"), order("o2", "b"))
        sim.run()
        assert "its result was dropped" in said(sim, "o1", "failed")
        sim.retry("o1")
        sim.run()
    assert (sorted(email.calls), after.calls) == (["o1", "o2"], ["o2", "o1"])


@pytest.mark.parametrize(
    ("end", "size", "kept"),
    [(None, 1, "o2"), (Skip, 1, "o2"), (Hold, 1, "o2"), (Reject, 1, "o1"), (OSError, 1, "o1"), (None, 64 << 10, "o1")],
)
def test_state_is_kept_with_a_return_or_a_verdict_and_within_its_limit(end, size, kept):
    seen = []

    async def note(event):
        seen.append(event.state.get("last"))
        event.state["last"] = event.value["id"]
        if event.value["id"] == "o2":
            event.state["padding"] = "x" * size
            if end:
                raise end

    with simulate(step("note", note, attempts=1), on_failure="continue") as sim:
        sim.send(order("o1"), order("o2"))
        sim.run()
        sim.crash(keep_disk=False)
        sim.send(order("o3"))
        sim.run()
        assert seen == [None, "o1", kept]
        if size > 1:
            assert "past the limit of 64 KiB" in said(sim, "o2", "failed")


@pytest.mark.parametrize("trouble", ["slow", "blocked"])
def test_a_lane_with_thousands_of_events_waiting_stops_no_other(trouble):
    done = []

    async def act(event):
        if event.value["id"] == 0 and trouble == "slow":
            await asyncio.sleep(100)
        elif event.value["id"] == 0:
            raise Reject("no")
        done.append(event.value["id"])

    with simulate(step("act", act, timeout="5m")) as sim:
        # More bytes than a worker keeps in memory, so that the lane has to move to the ledger.
        sim.send(*(order(number, padding="x" * 8000) for number in range(3000)), order("other", "b"))
        sim.run()
        if trouble == "blocked":
            assert done == ["other"]
            sim.discard(0)
            sim.run()
    assert done == ["other", *range(trouble == "blocked", 3000)]


@pytest.mark.parametrize(
    "sink",
    [
        HttpPut("http://127.0.0.1:1/customers/{customer}"),
        SqlUpsert("sqlite:///unused.db", table="customers", primary_key=["id"], columns={"id": "customer"}),
    ],
)
def test_an_overwriting_sink_needs_order_by_unless_its_target_is_the_key(sink):
    with pytest.raises(ConfigError, match=r'Set order_by = \["customer"\]'):
        app_of(("save", sink, {}), order_by=None)
    app_of(("save", sink, {}), order_by="customer")
    app_of(("save", sink, {}), order_by=None, key="customer")


def test_a_result_is_taken_as_it_was_when_its_call_returned():
    reused, seen = {}, []

    async def first(event):
        reused["id"] = event.value["id"]
        return reused

    async def second(event):
        seen.append(event.results["first"]["id"] - event.value["id"])

    with simulate(step("first", first, concurrency=1), step("second", second), partitions=1) as sim:
        sim.send(*[order(id, id % 10) for id in range(100)])
        sim.run()
    assert seen == [0] * 100


def test_a_busy_lane_goes_through_a_step_while_a_later_one_is_paused():
    saved = []

    async def save(event):
        saved.append(event.value["id"])
        if event.value["id"] == 1:
            event.state["seen"] = True

    with simulate(step("save", save), step("mail", receiver(), tags=["mail"], when="id > `0`"), partitions=1) as sim:
        sim.pause(tag="mail")
        sim.send(*map(order, range(5)))
        sim.run()
    assert saved == [0, 1, 2, 3, 4]


def test_an_event_that_a_later_one_has_passed_does_not_run_when_its_condition_changes():
    save, asked = receiver(), Counter()

    def wanted(event):
        asked[event.value["id"]] += 1
        return event.value["id"] != 1 or asked[1] > 1

    with simulate(step("save", save, when=wanted), partitions=1) as sim:
        sim.send(*map(order, range(3)))
        sim.run()
    assert save.calls == [0, 2]
