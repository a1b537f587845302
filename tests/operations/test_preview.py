import os
from collections import Counter

import pytest

import semel
from semel.core.errors import SemelError
from semel.log import Record, TopicPartition
from semel.operations.rehearsal import preview
from semel.testing import Simulation
from semel_processors import OnlyHigher
from tests.operations.histories import History
from tests.operations.simulated import Desk, names, shop


def fail_with_followers(desk, lanes=7):
    """Each lane has a failed event, and a later one that waits for it."""
    desk.broken = set(names(range(lanes)))
    desk.send(*({"id": id, "lane": id % lanes} for id in range(2 * lanes)))
    desk.run()
    desk.broken = set()


def test_events_that_wait_behind_resumed_ones_are_counted():
    with Desk(shop(order_by="lane")) as desk:
        fail_with_followers(desk)
        foretold = desk.preview_replay()
        desk.replay()
        desk.run()
        assert foretold.calls == {"save": len(desk.saved), "email": len(desk.emailed)} == {"save": 14, "email": 14}
        assert foretold.steps["email"][:3] == (0, 7, 7)
        assert foretold.remarks == []


def test_any_events_can_be_previewed():
    async def deliveries():
        values = [b'{"id":0,"lane":0}', b'{"id":99,"lane":0}', b'{"id":98,"lane":1}', b"{"]
        yield TopicPartition("orders", 1), [Record(n, 1, None, value, []) for n, value in enumerate(values)]

    with Desk(shop(order_by="lane")) as desk:
        fail_with_followers(desk, lanes=2)
        foretold = desk.wait(preview(desk.log, desk.settings, desk.pipeline, deliveries()))
        assert +Counter(foretold.verdicts) == {"run": 2, "resumed": 1, "invalid": 1}
        assert (foretold.calls, foretold.blocked) == ({"save": 3, "email": 3}, {"failed": 2})


@pytest.mark.parametrize("seed", range(int(os.environ.get("PREVIEW_EXAMPLES", 60))))
def test_the_preview_and_the_replay_agree(seed):
    with History(seed) as history:
        history.live()
        foretold = history.preview_replay(**history.request)
        assert not history.calls
        history.replay(**history.request)
        history.play_out()
        happened = history.replay_outcome()

        overtaken = foretold.verdicts["resumed"] - happened.verdicts["resumed"]
        assert not overtaken or (overtaken > 0 and history.options["on_failure"] == "continue")
        assert Counter(happened.verdicts) + Counter(resumed=overtaken) == Counter(foretold.verdicts) + Counter(
            duplicate=overtaken
        )
        for name in history.steps:
            step, received, told = foretold.steps[name], history.calls[name], happened.steps[name]
            assert told.done <= step.calls and received <= step.calls + step.others
            if not step.at_most:
                assert told.done == step.calls <= received
            if not step.others:
                assert told.done == received


def orders(*steps, **options):
    """`steps` are names with options, or with a step."""
    app = semel.App("shop", broker="127.0.0.1:1")
    pipeline = app.pipeline("orders", topic="orders", key="id", order_by="lane", remember="1d", start="earliest")
    pipeline.idempotent("first")(lambda event: None)
    for name, step in steps:
        pipeline.step(name, step)
    pipeline.idempotent("last", **options)(lambda event: None)
    return app


def stuck(sim, *events):
    """The first of them has failed at the first step. Returns the calls of the last."""

    def reject(event):
        raise semel.Reject("it is broken")

    sim.replace("first", reject)
    sim.send(*({"id": id, "lane": "a"} | event for id, event in enumerate(events)))
    sim.run()
    sim.replace("first", lambda event: event.value.get("n"))
    return sim.replace("last")


@pytest.mark.parametrize(
    ("app", "made", "why"),
    [
        (orders(when="result('first') > `1`"), 1, 'its `when` reads the result of "first"'),
        (orders(when=lambda event: event.results["first"] > 1), 1, 'its `when` reads the result of "first"'),
        (orders(once_per="result('first')"), 2, 'its `once_per` reads the result of "first"'),
        (orders(("rising", OnlyHigher("n"))), 2, 'the guard "rising" may skip or hold events'),
    ],
)
def test_what_cannot_be_known_is_an_upper_bound_with_its_reason(app, made, why):
    with Simulation(app) as sim:
        calls = stuck(sim, {"n": 1}, {"n": 1}, {"n": 2})
        foretold = sim.preview_replay()
        sim.replay()
        sim.run()
        assert (foretold.steps["last"].calls, len(calls)) == (3, made)
        assert f'"last" may get fewer calls: {why}.' in foretold.remarks


def test_a_result_that_the_ledger_has_is_known():
    def reject(event):
        raise semel.Reject("it is broken")

    with Simulation(orders(("second", semel.steps.Function(reject, "idempotent")), when="result('first')")) as sim:
        sim.replace("first", lambda event: event.value["n"])
        sim.send({"id": 1, "lane": "a", "n": True}, {"id": 2, "lane": "b", "n": False})
        sim.run()
        last = sim.preview_replay().steps["last"]
        assert (last.calls, last.at_most) == (1, None)


@pytest.mark.parametrize("between", [0, 300])
def test_a_failed_event_that_a_new_one_may_overtake_is_counted_wherever_a_batch_ends(between):
    with Desk(shop(order_by="lane", on_failure="continue", app={"partitions": 1})) as desk:
        desk.broken = {"2"}
        desk.send(
            {"id": 1, "lane": "a"}, *({"id": 10 + n, "lane": "b"} for n in range(between)), {"id": 2, "lane": "a"}
        )
        desk.run()
        desk.forget(1, allow_repeat=True)
        email = desk.preview_replay().steps["email"]
        assert (email.calls, email.at_most) == (2, "a new event may overtake a failed one, which then does not resume")


def test_a_replay_that_is_still_queued_may_take_the_calls():
    with Simulation(orders()) as sim:
        stuck(sim, {})
        sim.replay()
        assert sim.preview_replay().steps["last"].at_most == "an earlier replay may get to the events first"


def test_a_pause_and_a_delay_are_told_and_their_calls_counted():
    with Simulation(orders(delay="1h", tags=["late"])) as sim:
        calls, sent = stuck(sim, {}, {}), sim.now.timestamp()
        sim.pause(tag="late")
        last = sim.preview_replay().steps["last"]
        assert (last.calls, last.paused, last.until) == (2, True, pytest.approx(sent + 3600, abs=30))
        sim.replay()
        sim.run()
        assert (sim.replay_outcome().waiting, calls) == (2, [])
        sim.resume()
        sim.advance("2h")
        assert (sim.replay_outcome().waiting, len(calls)) == (0, 2)


def test_an_event_that_would_fail_at_a_condition_bounds_the_steps_before_it():
    with Simulation(orders(when="length(name) > `0`")) as sim:
        calls = stuck(sim, {}, *[{"name": "ann"}] * 100)
        foretold = sim.preview_replay()
        sim.replay()
        sim.run()
        assert (foretold.calls, len(calls)) == ({"first": 101, "last": 0}, 0)
        assert (foretold.failing, foretold.blocked) == (1, {"failed": 100})
        assert foretold.steps["first"].at_most == 'an event would fail at "last", and hold up its lane'
        assert sim.replay_outcome().steps["last"].stopped == {"failed": 1}


def test_a_condition_gets_its_resource_and_none_is_taken_for_a_bad_event():
    app = orders(when=lambda event: event.value["id"] in wanted.value)

    @app.resource
    def wanted():
        yield {1}

    with Simulation(app) as sim:
        stuck(sim, {}, {})
        with pytest.raises(SemelError, match='resource "wanted" is open only while a worker runs'):
            sim.preview_replay()
        sim.run()
        assert sim.preview_replay().calls == {"first": 2, "last": 1}


def test_live_events_are_no_part_of_what_happened():
    with Desk(shop(order_by="lane", step={"delay": "1h"}, app={"hash_keys": "sixteen-letters!"})) as desk:
        desk.send({"id": 50, "lane": "waiting"})
        fail_with_followers(desk, lanes=2)
        assert desk.preview_replay().steps["email"][:5] == (0, 2, 2, 0, 1)
        desk.replay()
        desk.send({"id": 60, "lane": 0}, {"id": 61, "lane": "new"}, {"id": 50, "lane": "waiting"})
        desk.advance("2h")
        happened = desk.replay_outcome()
        assert (happened.calls, len(desk.emailed)) == ({"save": 4, "email": 4}, 7)
        assert +Counter(happened.verdicts) == {"resumed": 2, "duplicate": 3}
