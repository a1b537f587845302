"""`@pipeline.batch`: how its calls fill, and what becomes of each event in one."""

import asyncio
import threading
from collections import Counter

import pytest

import semel
from semel.operations.check import guarantee
from semel.testing import Simulation
from tests.engine.rig import app_of, order, run_until, said, step

KINDS = [{"kind": "idempotent"}, {"kind": "keyed", "window": "24h"}, {"kind": "unsafe"}]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind["kind"])


def batch_app(answer=None, *, before=(), after=(), pipeline=None, **options):
    """The app, and the ids in each call. `answer` gets those ids."""
    app, calls = app_of(*before, **pipeline or {}), []
    orders = app.pipelines["orders"]

    @orders.batch("index", **{"kind": "idempotent"} | options)
    async def index(events):
        calls.append(ids := [event.value["id"] for event in events])
        return answer and answer(ids)

    for name, made, own in after:
        orders.step(name, made, **own)
    return app, calls


def spread(count):
    return [order(n, n) for n in range(count)]


def flat(calls):
    return [id for call in calls for id in call]


def statuses(sim):
    return {int(event.key[0]): event.status for event in sim.open_events()}


@every_kind
@pytest.mark.parametrize("partitions", [1, 8])
def test_calls_fill_across_partitions(kind, partitions):
    app, calls = batch_app(size=500, pipeline={"partitions": partitions}, **kind)
    with Simulation(app) as sim:
        sim.send(*spread(1001), times=2)
        sim.run()
    assert sorted(map(len, calls)) == [1, 500, 500]
    assert sorted(flat(calls)) == list(range(1001))


@pytest.mark.parametrize("lanes", [1, 1001])
def test_calls_fill_behind_a_slow_step(lanes):
    async def slow(event):
        await asyncio.sleep(0.02)

    app, calls = batch_app(size=100, linger="5s", before=[step("slow", slow)])
    with Simulation(app) as sim:
        sim.send(*(order(n, n % lanes) for n in range(1001)))
        sim.run()
    assert sorted(flat(calls)) == list(range(1001))
    assert list(map(len, calls)) == [100] * 10 + [1]


def test_a_lone_event_waits_for_linger_and_no_longer():
    app, calls = batch_app(linger="3s")
    with Simulation(app) as sim:
        sim.send(order(1))
        assert 3 <= run_until(sim, lambda: calls) < 3.2


def test_an_idempotent_call_has_a_lane_in_order():
    app, calls = batch_app(size=40)
    with Simulation(app) as sim:
        sim.send(*(order(n) for n in range(100)))
        sim.run()
    assert calls == [list(range(40)), list(range(40, 80)), list(range(80, 100))]


@pytest.mark.parametrize("kind", KINDS[1:], ids=lambda kind: kind["kind"])
def test_a_call_that_must_not_repeat_has_one_event_of_a_lane_and_lingers_once(kind):
    app, calls = batch_app(linger="10s", **kind)
    with Simulation(app) as sim:
        sim.send(*(order(n, n % 2) for n in range(20)))
        assert run_until(sim, lambda: len(flat(calls)) == 20) < 15
    assert [sorted(call) for call in calls] == [[n, n + 1] for n in range(0, 20, 2)]


@every_kind
def test_each_event_has_its_own_outcome(kind):
    script = {1: semel.Reject("no such SKU"), 2: semel.Skip, 3: semel.Hold("too large"), 4: semel.Retry(after=5)}
    got = {}

    async def then(event):
        got[event.value["id"]] = event.results["index"]

    app, calls = batch_app(lambda ids: [script.pop(id, id * 10) for id in ids], after=[step("then", then)], **kind)
    with Simulation(app) as sim:
        sim.send(*spread(6))
        sim.run()
        assert statuses(sim) == {1: "failed", 3: "held"}
        assert said(sim, 1, "failed") == "no such SKU"
        assert sim.outcomes(2) == ["skipped"]
    assert calls == [[0, 1, 2, 3, 4, 5], [4]]
    assert got == {0: 0, 4: 40, 5: 50}


def test_an_exception_in_the_list_is_an_unknown_outcome_for_that_event():
    app, calls = batch_app(lambda ids: [ConnectionError("lost") if id == 1 else None for id in ids], kind="unsafe")
    with Simulation(app) as sim:
        sim.send(*spread(3))
        sim.run()
        assert statuses(sim) == {1: "in_doubt"}
    assert calls == [[0, 1, 2]]


def test_events_behind_one_that_did_not_get_through_come_again_after_it():
    script = {1: semel.Retry()}
    app, calls = batch_app(lambda ids: [script.pop(id, None) for id in ids])
    with Simulation(app) as sim:
        sim.send(order(0), order(1), order(2), order(3, "b"))
        sim.run()
        assert not sim.open_events()
    assert calls == [[0, 1, 2, 3], [1, 2]]


@every_kind
@pytest.mark.parametrize("wrong", [lambda ids: ids[1:], lambda ids: [*ids, 1], lambda ids: {"errors": False}])
def test_an_answer_of_the_wrong_length_is_named_and_loses_nothing(kind, wrong):
    answer = [wrong]
    app, calls = batch_app(lambda ids: answer[0](ids), attempts=2, **kind)
    with Simulation(app) as sim:
        sim.send(*spread(3))
        sim.run()
        idempotent = kind["kind"] == "idempotent"
        assert statuses(sim) == dict.fromkeys(range(3), "failed" if idempotent else "in_doubt")
        assert all("was given 3 events and returned a" in event.error for event in sim.open_events())
        assert len(calls) == (2 if kind["kind"] == "keyed" else 1)
        answer[0] = lambda ids: None
        sim.advance("1m")
        for id in range(3):
            sim.retry(id) if idempotent else sim.resolve(id, done=False)
        sim.run()
        assert not sim.open_events()
    assert sorted(calls[-1]) == [0, 1, 2]


@pytest.mark.parametrize(
    ("kind", "error"), [*((kind, semel.Reject) for kind in KINDS), (KINDS[0], ValueError), (KINDS[0], semel.Retry)]
)
def test_an_event_that_spoils_whole_calls_ends_alone(kind, error):
    taken = Counter()

    def answer(ids):
        if 37 in ids:
            raise error("400")
        taken.update(ids)

    app, calls = batch_app(answer, size=100, attempts=3, **kind)
    with Simulation(app) as sim:
        sim.send(*spread(100))
        sim.run()
        assert statuses(sim) == {37: "failed"}
    assert taken == Counter(id for id in range(100) if id != 37)
    assert len(calls) < 20


def test_an_unknown_error_puts_all_of_an_unsafe_call_in_doubt_and_verify_settles_each():
    def answer(ids):
        if len(calls) == 1:
            raise ConnectionError

    app, calls = batch_app(answer, kind="unsafe", verify=lambda event: event.value["id"] < 38)
    with Simulation(app) as sim:
        sim.send(*spread(40))
        sim.run()
        assert not sim.open_events()
    assert sorted(flat(calls[1:])) == [38, 39]


@every_kind
def test_an_outage_spends_no_attempt(kind):
    def answer(ids):
        if len(calls) < 6:
            raise semel.Unavailable("down")

    app, calls = batch_app(answer, attempts=1, **kind)
    with Simulation(app) as sim:
        sim.send(*spread(5))
        sim.run()
        assert not sim.open_events()
    assert list(map(len, calls)) == [5] * 6


@every_kind
def test_no_crash_doubles_or_loses_an_effect(kind):
    app, taken = app_of(partitions=2), {}

    @app.pipelines["orders"].batch("index", size=3, **kind)
    async def index(events):
        for event in events:
            taken[len(taken) if kind["kind"] == "unsafe" else event.idempotency_key] = event.value["id"]

    with Simulation(app) as sim:
        events = (order(n, n % 3) for n in range(5))
        report = sim.crash_everywhere(*events, observe=lambda: list(taken.values()), reset=taken.clear)
    assert report
    assert any(crash.point.name == "after_effect" for crash in report.crashes)
    assert bool(report.in_doubt) == (kind["kind"] == "unsafe")


def test_a_crash_leaves_no_more_in_doubt_than_is_stated():
    app, calls = batch_app(kind="unsafe", size=10, concurrency=2, pipeline={"partitions": 4})
    assert "at most 20 events in doubt" in guarantee(app.pipelines["orders"].stages[0])
    with Simulation(app) as sim:
        sim.send(*spread(200))
        sim.crash("after_effect", "index", nth=5)
        sim.run()
        doubted = statuses(sim)
    assert set(doubted.values()) == {"in_doubt"} and 10 <= len(doubted) <= 20
    assert max(Counter(flat(calls)).values()) == 1
    assert {*flat(calls), *doubted} == set(range(200))


@every_kind
def test_a_stop_does_not_wait_for_linger(kind):
    app, calls = batch_app(linger="1h", **kind)
    with Simulation(app) as sim:
        sim.send(order(1))
        run_until(sim, sim.open_events)
        began = sim.now
        sim.stop()
        assert (sim.now - began).total_seconds() < 2 and not calls
        sim.run()
    assert calls == [[1]]


def test_a_pause_holds_back_a_call_that_was_filling():
    app, calls = batch_app(kind="unsafe", linger="10s")
    with Simulation(app) as sim:
        sim.send(order(1))
        run_until(sim, sim.open_events)
        sim.pause()
        sim.advance("1m")
        assert not calls
        sim.resume()
        sim.run()
    assert calls == [[1]]


@pytest.mark.parametrize(("rate", "size"), [("600/m", 50), ("10/s", 10), (10, 10), ("20/2s", 20)])
def test_rate_counts_events_and_no_call_goes_past_it(rate, size):
    app, calls = batch_app(size=50, rate=rate)
    with Simulation(app) as sim:
        sim.send(*spread(200))
        assert 0 <= run_until(sim, lambda: len(flat(calls)) == 200) - (200 - size) / 10 + 0.1 < 1
    assert set(map(len, calls)) == {size}


def test_coroutines_that_are_returned_are_not_taken_for_results():
    app, _ = batch_app(lambda ids: [asyncio.sleep(0) for _ in ids])
    with Simulation(app) as sim:
        sim.send(*spread(2))
        sim.run()
        assert [("Await each" in each.error, each.results) for each in sim.open_events()] == [(True, {})] * 2


def test_when_and_once_per_apply_to_each_event():
    app, calls = batch_app(when="wanted", once_per="sku")
    with Simulation(app) as sim:
        sim.send(*(order(n, wanted=n != 0, sku=n // 3) for n in range(6)))
        sim.run()
    assert flat(calls) == [1, 3]


def test_large_events_do_not_wait_for_a_call_that_memory_cannot_fill():
    app, calls = batch_app(linger="1m")
    with Simulation(app) as sim:
        sim.send(*(order(n, n, text="x" * 100_000) for n in range(100)))
        assert run_until(sim, lambda: len(flat(calls)) >= 75) < 10


def test_a_plain_function_that_outlasts_its_timeout_is_not_overtaken():
    app, log, go = app_of(), [], threading.Event()

    @app.pipelines["orders"].batch("index", kind="idempotent", timeout="50ms", linger=0)
    def index(events):
        first = not log
        log.append(("began", [event.value["id"] for event in events]))
        if first:
            go.wait(60)
            log.append(("ended", []))

    with Simulation(app) as sim:
        sim.send(order(1, "a"), order(2, "b"))
        run_until(sim, lambda: any("still running" in each.get("error", "") for each in sim.audit(2)))
        go.set()
        while ("ended", []) not in log:
            go.wait()
        sim.run()
        assert not sim.open_events()
    assert log[:2] == [("began", [1, 2]), ("ended", [])]
    assert sorted(flat(ids for _, ids in log[2:])) == [1, 2]


def test_only_the_events_that_got_through_publish():
    app = app_of()

    @app.pipelines["orders"].batch("index", kind="idempotent")
    async def index(events):
        for event in events:
            await event.publish("out", b"%d" % event.value["id"])
        return [semel.Reject() if event.value["id"] == 1 else None for event in events]

    with Simulation(app, topics=["out"]) as sim:
        sim.send(*spread(3))
        sim.run()
        assert [message.json for message in sim.published("out")] == [0, 2]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"size": 0}, "size: it should be from 1 to 10000"),
        ({"kind": "keyed"}, "window is missing"),
        ({"window": "1h"}, "window is for keyed steps"),
        ({"kind": "safe"}, "kind: it should be"),
        ({"linger": "soon"}, "not a length of time"),
    ],
)
def test_a_wrong_option_is_refused(options, error):
    with pytest.raises(semel.ConfigError, match=f'step "index": .*{error}'):
        batch_app(**options)
