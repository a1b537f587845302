"""`split`: one event for each item of a list."""

import pytest

from tests.engine.rig import order, receiver, simulate, step

both_ways = pytest.mark.parametrize("partitioned", [False, True], ids=["routed", "partitioned"])


def batch(*ids):
    return {"items": [order(id) for id in ids]}


@both_ways
def test_items_run_once_each_and_in_order_however_lists_overlap(partitioned):
    seen = []

    async def act(event):
        seen.append((event.value["id"], event.source.offset, event.headers["semel.item"], event.headers["from"]))

    with simulate(step("act", act), split="items", partitioned=partitioned) as sim:
        sim.send(batch("c", "a", "c"), batch("a", "b"), headers={"from": "shop"})
        sim.run()
        assert sorted(sim.outcomes()) == ["completed"] * 3 + ["duplicate"] * 2
    assert seen == [("c", 0, "0", "shop"), ("a", 0, "1", "shop"), ("b", 1, "1", "shop")]


def test_each_item_is_routed_to_its_own_lane():
    act = receiver()
    with simulate(step("act", act), split="@", partitions=4) as sim:
        sim.send([order(number, number % 7) for number in range(70)], times=3)
        sim.run()
    assert sorted(act.calls, key=lambda id: id % 7) == sorted(range(70), key=lambda id: id % 7)


@both_ways
@pytest.mark.parametrize(
    ("record", "outcome", "reason"),
    [
        ({"items": []}, "skipped", '"items" is empty'),
        ({"items": {"id": "x"}}, "invalid", "is an object, and a list was expected"),
        ({"items": "xy"}, "invalid", "is text, and a list was expected"),
        ({}, "invalid", "a list was expected"),
        (b"{", "invalid", "JSON"),
        (batch(*range(10_001)), "invalid", "10001 items, past the limit of 10000"),
    ],
    ids=["empty", "object", "text", "missing", "not JSON", "too many"],
)
def test_a_record_with_no_usable_list_is_audited_once_and_stops_nothing(record, outcome, reason, partitioned):
    act = receiver()
    with simulate(step("act", act), split="items", partitioned=partitioned) as sim:
        sim.send(record, batch("next"))
        sim.run()
        assert (act.calls, sim.outcomes()) == (["next"], [outcome, "completed"])
        assert reason in sim.audit()[0]["reason"]
        assert len(sim.dead_letters()) == (outcome == "invalid")


def test_a_list_at_the_limit_is_taken():
    with simulate(step("act", receiver()), split="items") as sim:
        sim.send(batch(*["same"] * 10_000))
        sim.run()
        assert sim.outcomes().count("duplicate") == 9999


def test_headers_that_would_multiply_past_their_limit_are_refused():
    with simulate(step("act", receiver()), split="items") as sim:
        sim.send(batch(*range(1000)), headers={"large": "x" * 40_000})
        sim.run()
        [record] = sim.audit()
    assert "32 MiB" in record["reason"]


@both_ways
def test_an_item_is_refused_or_filtered_alone(partitioned):
    act = receiver()
    with simulate(step("act", act), split="items", when="!test", partitioned=partitioned) as sim:
        sim.send({"items": [order("a"), {"lane": "a"}, order("b", test=True), order("c")]})
        sim.run()
        assert (act.calls, sorted(sim.outcomes())) == (["a", "c"], ["completed", "completed", "invalid", "skipped"])
        assert [letter.json for letter in sim.dead_letters()] == [{"lane": "a"}]


def test_a_function_splits_text_and_can_copy_fields_into_the_items():
    def lines(event):
        lane, *ids = event.value.splitlines()
        return [order(id, lane) for id in ids]

    with simulate(step("act", receiver()), split=lines, format="text") as sim:
        calls = sim.replace("act")
        sim.send(b"north\nx\ny")
        sim.run()
    assert [call.value for call in calls] == [order("x", "north"), order("y", "north")]


@both_ways
def test_no_crash_loses_or_doubles_an_item(partitioned):
    email = receiver()
    with simulate(step("email", email, "unsafe"), split="items", partitioned=partitioned) as sim:
        lists = batch("a", "b"), batch("b", "c")
        report = sim.crash_everywhere(*lists, observe=lambda: email.calls, reset=email.calls.clear)
    assert report, report


@both_ways
def test_a_replay_after_expiry_finds_every_item_too_old(partitioned):
    act = receiver()
    with simulate(step("act", act), split="items", remember="1d", partitioned=partitioned) as sim:
        sim.send(batch("a", "b"), batch("c", "d", "e"))
        sim.run()
        sim.advance("3d")
        assert sim.status("e") is None
        sim.rewind()
        sim.send(batch("f", "g"))
        sim.run()
        assert (act.calls, sim.outcomes().count("too_old")) == (list("abcdefg"), 5)
