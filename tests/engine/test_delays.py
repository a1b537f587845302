"""`delay` and `debounce`: when a step starts, and what waiting events cost."""

import asyncio
from datetime import timedelta

import pytest

import semel
from semel.engine import worker
from semel.testing import Simulation, views
from tests.engine.rig import app_of, commits, order, receiver, run_until, said, simulate, step


def timed():
    """A step that notes how many seconds after its record's time each event came."""

    async def call(event):
        call.calls.append(event.value["id"])
        call.after.append(asyncio.get_running_loop().now() - event.time)

    call.calls, call.after = [], []
    return call


def task(sim):
    [only] = sim._world.machine._worker.runners["orders"].tasks
    return only


def leftovers(sim):
    return [key for key in views.table(sim._world.log, "shop-orders-open-changelog") if len(key) > 1]


def send_at(sim, began, times, lane="a"):
    """An event for each id, with a record that is so many seconds later than `began`."""
    for id, seconds in times.items():
        sim.send(order(id, lane), at=began + timedelta(seconds=seconds))


@pytest.mark.parametrize("option", ["delay", "debounce"])
@pytest.mark.parametrize("kind", ["idempotent", "keyed", "unsafe"])
@pytest.mark.parametrize("wait", [0.1, 3, 1800, 30 * 86400])
def test_a_step_starts_on_time(option, kind, wait):
    nudge = timed()
    with simulate(step("nudge", nudge, kind, attempts=1, **{option: wait})) as sim:
        sim.send(order(1), times=2)
        sim.advance(wait + 60)
        assert [each for each in sim.outcomes(1) if each != "step_done"] in (
            ["duplicate", "completed"],
            ["completed", "duplicate"],
        )
        assert not leftovers(sim)
    assert nudge.calls == [1] and wait <= nudge.after[0] < wait + 2


def test_a_waiting_event_is_open_at_its_step_and_a_run_does_not_wait_for_it():
    nudge = timed()
    with simulate(step("save", receiver()), step("nudge", nudge, delay="30m")) as sim:
        sim.send(order(1))
        sim.run()
        assert [(each.status, each.step, each.error) for each in sim.open_events()] == [("processing", "nudge", None)]
    assert not nudge.calls


def test_an_old_record_does_not_wait():
    nudge = timed()
    with simulate(step("nudge", nudge, delay="30m")) as sim:
        sim.send(order(1), at=sim.now - timedelta(hours=1))
        sim.run()
    assert nudge.calls == [1]


@pytest.mark.parametrize("keep_disk", [True, False])
def test_a_wait_outlasts_a_crash(keep_disk):
    nudge = timed()
    with simulate(step("nudge", nudge, "unsafe", delay="30m")) as sim:
        sim.send(order(1), order(2, "b"))
        sim.advance("10m")
        sim.crash(keep_disk=keep_disk)
        sim.run()
        sim.advance("30m")
    assert sorted(nudge.calls) == [1, 2] and all(1800 <= after < 1802 for after in nudge.after)


def test_a_lane_goes_on_through_the_steps_before_the_wait():
    save, nudge, last = timed(), timed(), timed()
    with simulate(step("save", save), step("nudge", nudge, delay="1h"), step("last", last, delay="2h")) as sim:
        for id in range(8):
            sim.send(order(id))
            sim.advance("20m")
            if id == 4:
                sim.crash()
                sim.run()
        sim.advance("3h")
    assert save.calls == nudge.calls == last.calls == list(range(8))
    assert max(save.after) < 1 and max(nudge.after) < 3602 and max(last.after) < 7202


@pytest.mark.parametrize("lanes", [1, 3000])
@pytest.mark.parametrize("option", ["delay", "debounce"])
def test_waiting_events_are_not_in_memory(option, lanes, monkeypatch):
    monkeypatch.setattr(worker, "_MOST", 100_000)
    save, nudge = receiver(), receiver()
    with simulate(step("save", save), step("nudge", nudge, **{option: "1h"})) as sim:
        sim.send(*(order(n, n % lanes) for n in range(3000)))
        sim.run()
        held = task(sim)._scheduler.lanes
        assert len(save.calls) == 3000 and not nudge.calls
        assert not held.jobs and not held.by_name and not held.weight
        before = commits(sim)
        sim.advance("30m")
        assert commits(sim) - before < 5
        sim.advance("31m")
        assert not leftovers(sim)
    assert sorted(nudge.calls) == ([2999] if (option, lanes) == ("debounce", 1) else list(range(3000)))


def test_an_event_that_the_step_is_not_for_does_not_wait():
    nudge = timed()
    with simulate(step("nudge", nudge, when="cart", delay="1h")) as sim:
        sim.send(order(1, cart=False))
        sim.run()
        assert sim.status(1) == "completed" and not nudge.calls


def test_a_batch_step_gets_each_event_of_a_lane_at_its_own_time():
    app, calls = app_of(), []

    @app.pipelines["orders"].batch("index", kind="idempotent", delay="1h")
    async def index(events):
        calls.append([event.value["id"] for event in events])

    with Simulation(app) as sim:
        send_at(sim, sim.now, {1: 0, 2: 0, 3: 600, 4: 600})
        sim.advance("2h")
    assert calls == [[1, 2], [3, 4]]


@pytest.mark.parametrize(("options", "seconds"), [({"delay": "2h"}, 7200), ({"delay": "20m"}, 1200), ({}, 600)])
def test_a_deploy_changes_the_wait_of_events_that_are_parked(options, seconds):
    nudge = timed()
    with simulate(step("nudge", nudge, delay="1h")) as sim:
        sim.send(order(1))
        sim.advance("10m")
        sim.deploy(app_of(step("nudge", nudge, **options)))
        sim.run()
        sim.advance("3h")
        assert not leftovers(sim)
    assert seconds <= nudge.after[0] < seconds + 3 and nudge.calls == [1]


def test_a_step_that_is_added_in_front_sees_a_parked_lane_in_order():
    save, nudge = receiver(), receiver()
    with simulate(step("nudge", nudge, delay="1h")) as sim:
        sim.send(order(1), order(2))
        sim.run()
        sim.deploy(app_of(step("save", save), step("nudge", nudge, delay="1h")))
        sim.send(order(3))
        sim.run()
    assert save.calls == [1, 2, 3] and not nudge.calls


def test_a_waiting_event_can_be_discarded():
    nudge = timed()
    with simulate(step("nudge", nudge, delay="1h")) as sim:
        send_at(sim, sim.now, {1: 10**8, 2: 0})  # the first has a wrong clock, and holds up its lane
        sim.run()
        sim.discard(1)
        sim.run()
        sim.advance("2h")
        assert not leftovers(sim)
    assert nudge.calls == [2] and nudge.after[0] < 3602


def test_a_failure_behind_a_waiting_event_blocks_only_what_follows_it():
    save, nudge = receiver(b=[semel.Reject()]), receiver()
    with simulate(step("save", save), step("nudge", nudge, delay="1h")) as sim:
        sim.send(order("a"), order("b"), order("c"))
        sim.run()
        assert not task(sim)._scheduler.lanes.jobs
        sim.advance("2h")
        assert (save.calls, nudge.calls) == (["a", "b"], ["a"])
        sim.retry("b")
        sim.run()
    assert nudge.calls == ["a", "b", "c"]


def test_a_wait_ends_on_time_behind_an_event_that_a_later_step_holds_up():
    nudge, last = timed(), receiver(a=[semel.Retry(after="5h")])
    with simulate(step("nudge", nudge, delay="10m"), step("last", last)) as sim:
        send_at(sim, sim.now, {"a": 0, "b": 1800})
        sim.advance("1h")
    assert nudge.calls == ["a", "b"] and max(nudge.after) < 602


def test_discard_older_spares_an_event_that_was_meant_to_wait():
    nudge, last = receiver(), receiver()
    with simulate(step("nudge", nudge, delay="3d"), step("last", last)) as sim:
        sim.send(order("overdue", "b"), at=sim.now - timedelta(days=2.5))
        sim.send(order("waiting"))
        sim.run()
        sim.pause()
        sim.advance("1d")
        sim.resume(discard_older="1h")
        sim.advance("3d")
        assert sim.outcomes("overdue") == ["discard"]
    assert nudge.calls == last.calls == ["waiting"]


def test_a_debounced_lane_goes_on_after_a_step_before_it_is_replaced(monkeypatch):
    monkeypatch.setattr(worker, "_MOST", 10_000)
    nudge = receiver()
    with simulate(step("old", receiver()), step("nudge", nudge, debounce="10m")) as sim:
        sim.send(*map(order, range(200)))
        sim.run()
        sim.deploy(app_of(step("new", receiver(), when="wanted"), step("nudge", nudge, debounce="10m")))
        sim.run()
        sim.advance("1h")
        assert not sim.open_events()
    assert nudge.calls == [199]


def test_a_retried_event_that_has_passed_the_step_does_not_call_it_off():
    nudge, last = receiver(), receiver(a=[semel.Reject()])
    with simulate(step("nudge", nudge, debounce="10m"), step("last", last), on_failure="continue") as sim:
        send_at(sim, sim.now, {"a": 0, "b": 300})
        sim.advance("11m")
        sim.retry("a")
        sim.advance("1h")
        assert not sim.open_events()
    assert nudge.calls == ["b"]


@pytest.mark.parametrize(
    ("times", "called"), [({1: 0, 2: -5}, [2]), ({1: 0, 2: -86400}, [1, 2]), ({1: 0, 2: -86400, 3: 60}, [2, 3])]
)
def test_a_straggler_counts_only_within_the_time(times, called):
    nudge = receiver()
    with simulate(step("nudge", nudge, debounce="10m")) as sim:
        send_at(sim, sim.now, times)
        sim.advance("1h")
    assert nudge.calls == called


def test_a_debounce_rests_after_the_clock_is_set_back():
    nudge = receiver()
    with simulate(step("nudge", nudge, debounce="1m")) as sim:
        sim.send(order(1))
        sim.advance("3m")
        sim._world.loop._epoch -= 3600
        sim.advance("10s")
        sim.send(order(2))
        sim.advance("5s")
        before = commits(sim)
        sim.advance("30s")
        assert commits(sim) - before < 3 and nudge.calls == [1]
        sim.advance("30s")
    assert nudge.calls == [1, 2]


def test_a_debounce_goes_on_when_the_later_event_gets_there_during_a_stop():
    async def slow(event):
        slow.began = event.value["id"]
        await asyncio.sleep(0.1 if slow.began == "b" else 0)

    nudge, slow.began = receiver(), None
    with simulate(step("slow", slow), step("nudge", nudge, debounce="10m")) as sim:
        send_at(sim, sim.now - timedelta(hours=1), {"a": 0, "b": 1})
        run_until(sim, lambda: slow.began == "b")
        sim.stop()
        sim.run()
        assert not sim.open_events()
    assert nudge.calls == ["b"]


BURSTS = {1: 0, 2: 300, 3: 899, 4: 1499, 5: 1500, 6: 5000}


@pytest.mark.parametrize("partitioned", [True, False])
def test_debounce_runs_the_last_of_each_burst(partitioned):
    nudge, last = timed(), receiver()
    with simulate(step("nudge", nudge, "unsafe", debounce="10m"), step("last", last), partitioned=partitioned) as sim:
        sim.run()
        began = sim.now
        for id, seconds in BURSTS.items():
            if (ahead := seconds - (sim.now - began).total_seconds()) > 0:
                sim.advance(ahead)
            send_at(sim, began, {id: seconds})
        sim.advance("1h")
        assert said(sim, 1, "step_skipped") == "debounce: its lane has a later event"
    assert nudge.calls == [3, 5, 6] and all(600 <= after < 602 for after in nudge.after)
    assert last.calls == list(BURSTS)


@pytest.mark.parametrize("partitioned", [True, False])
def test_debounce_gives_the_same_in_a_backlog(partitioned, monkeypatch):
    monkeypatch.setattr(worker, "_MOST", 20_000)

    async def slow(event):
        await asyncio.sleep(0.5)

    nudge = receiver()
    with simulate(step("slow", slow), step("nudge", nudge, debounce="10m"), partitioned=partitioned) as sim:
        began = sim.now - timedelta(days=1)
        for id, seconds in BURSTS.items():
            send_at(sim, began, {id: seconds})
            sim.send(*(order(f"{id}-{n}", f"{id}-{n}") for n in range(100)), at=began + timedelta(seconds=seconds))
        sim.run()
        assert not sim.open_events()
    assert [id for id in nudge.calls if id in BURSTS] == [3, 5, 6]


@pytest.mark.parametrize("backlog", [True, False])
def test_debounce_max_bounds_a_busy_lane(backlog):
    nudge = timed()
    with simulate(step("nudge", nudge, debounce="10m", debounce_max="1h")) as sim:
        sim.run()
        send_at(sim, sim.now - timedelta(days=backlog), {n: 420 * n for n in range(20)})
        sim.crash("after_commit", nth=2)
        sim.run()
        sim.advance("4h")
    assert nudge.calls == [8, 17, 19]
    assert backlog or [int(after) // 2 * 2 for after in nudge.after] == [240, 240, 600]


def test_any_later_event_calls_the_step_off_even_one_that_it_is_not_for():
    nudge = receiver()
    with simulate(step("nudge", nudge, when="cart", debounce="10m")) as sim:
        sim.send(order(1, cart=True), order(2, cart=False), order(3, "b", cart=True))
        sim.advance("1h")
        assert not sim.open_events()
    assert nudge.calls == [3]


@pytest.mark.parametrize("end", [semel.Skip, semel.Reject])
def test_a_later_event_that_never_gets_to_the_step_does_not_take_its_turn(end):
    guard, nudge = receiver(b=[semel.Retry(after="30m"), end()]), receiver()
    with simulate(step("guard", guard), step("nudge", nudge, debounce="10m")) as sim:
        sim.send(order("a"), order("b"))
        sim.advance("1h")
        if end is semel.Reject:
            before = commits(sim)
            sim.advance("1m")
            assert not nudge.calls and commits(sim) - before < 3
            sim.discard("b")
        sim.run()
        assert not leftovers(sim)
    assert nudge.calls == ["a"]


@pytest.mark.parametrize("options", [{"delay": "1h"}, {"debounce": "1h"}, {"debounce": "1h", "debounce_max": "2h"}])
def test_no_crash_doubles_or_loses_an_effect(options):
    nudge = receiver()
    with simulate(step("save", receiver()), step("nudge", nudge, "unsafe", **options)) as sim:
        report = sim.crash_everywhere(
            order(1), order(2), order(3, "b"), observe=lambda: nudge.calls, reset=nudge.calls.clear
        )
    assert report and any(crash.point.step == "nudge" for crash in report.crashes)


def test_toml_takes_the_same_options(tmp_path):
    (path := tmp_path / "app.toml").write_text("""
        [app]
        name = "shop"
        broker = "127.0.0.1:1"
        [pipelines.orders]
        topic = "orders"
        key = "id"
        order_by = "lane"
        remember = "1d"
        steps = [
            { name = "soon", type = "emit", topic = "soon", delay = "5m" },
            { name = "quiet", type = "emit", topic = "quiet", debounce = "10m", debounce_max = "1h" },
        ]
    """)
    with Simulation(path) as sim:
        sim.send(order(1), order(2))
        seen = []
        for _ in range(3):
            sim.advance("4m")
            seen.append([[each.json["id"] for each in sim.published(topic)] for topic in ("soon", "quiet")])
    assert seen == [[[], []], [[1, 2], []], [[1, 2], [2]]]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"delay": "1m", "debounce": "1m"}, "Keep one"),
        ({"debounce_max": "1m"}, "debounce, which is not set"),
        ({"debounce": "2m", "debounce_max": "1m"}, "shorter than debounce"),
        ({"delay": 1_800_000_000}, "over ten years"),
        ({"delay": "soon"}, "not a length of time"),
    ],
)
def test_a_wrong_option_is_refused(options, error):
    with pytest.raises(semel.ConfigError, match=error):
        app_of(step("nudge", receiver(), **options))


def test_debounce_needs_lanes():
    with pytest.raises(semel.ConfigError, match="debounce looks within a lane"):
        app_of(step("nudge", receiver(), debounce="1m"), order_by=None)
