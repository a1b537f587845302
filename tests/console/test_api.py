import pytest

from semel.core import audit
from semel.core.settings import Settings
from semel.log import LogError, TopicPartition
from semel.testing.log import MemoryLog
from semel.web.console import pulse
from tests.support.waiting import until


def decision(console, action, **more):
    events = [event[:2] for group in console("attention")["groups"] for event in group["events"]]
    return {"pipeline": "orders", "action": action, "events": events, "reason": "mended"} | more


def test_an_app_that_has_never_run_has_steps_and_nothing_else(console):
    orders, _ = console("overview")["pipelines"]
    assert orders["source_lag"] is None
    assert [step["guarantee"].split(":")[0] for step in orders["steps"]] == [
        "Safe to repeat",
        "Keyed",
        "Never repeated",
    ]
    assert (console("attention")["groups"], console("pulse")["of"], console("replay")) == ([], {}, None)


def test_a_decision_leaves_alone_what_came_or_changed_after_it_was_shown(shop, console):
    shop.order("seen", "changed", charge="reject")
    shown = decision(console, "retry", by="ann")
    shop.retry("changed", pipeline="orders")
    shop.order("later", charge="reject")
    shop.mended = True

    outcomes = {each["key"]: each for each in console("decide", shown)}
    shop.run()

    assert {key: each["outcome"] for key, each in outcomes.items()} == {"seen": "queued", "changed": "passed_over"}
    assert "changed or finished" in outcomes["changed"]["why"]
    assert shop.had("charge") == ["seen"]
    assert [(each["by"], each["reason"]) for each in shop.audit("seen") if "by" in each] == [("ann", "mended")]


@pytest.mark.parametrize("key", ['["a"]', " spaced ", "a\u202eb", "{x}", "é/?&#"])
def test_an_odd_key_that_is_listed_can_be_decided(shop, console, key):
    shop.order(key, save="hold")
    console("decide", decision(console, "discard"))
    shop.run()
    assert shop.open_events() == []


def test_an_unsafe_call_in_doubt_is_not_retried_but_can_be_resolved(shop, console):
    shop.order("a", receipt="lose")
    shop.mended = True
    [refused] = console("decide", decision(console, "retry"))
    assert refused["outcome"] == "passed_over" and "unsafe to repeat" in refused["why"]
    console("decide", decision(console, "resolve", done=True, result='{"id": 7}'))
    shop.run()
    assert (shop.status("a", pipeline="orders"), shop.had("receipt")) == ("completed", [])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"reason": "  "}, "reason"),
        ({"events": []}, "events"),
        ({"action": "forget"}, "action"),
        ({"action": "resolve"}, "done"),
        ({"action": "resolve", "done": True, "result": "{"}, "result"),
        ({"pipeline": "order"}, "orders"),
        ({"everything": True}, "everything"),
    ],
)
def test_a_bad_decision_names_its_cause_and_changes_nothing(shop, console, change, cause):
    shop.order("a", charge="reject")
    assert cause in console("decide", decision(console, "discard") | change, status=400)["error"]
    shop.run()
    assert shop.status("a", pipeline="orders") == "failed"


def test_a_replay_needs_its_dry_run_and_starts_once(shop, console):
    shop.order("a")
    console("replay", {"id": "", "reason": "r"}, status=400)
    former, latest = (console("dry-run", {"pipeline": "orders", "since": "earliest"})["id"] for _ in range(2))
    assert until(lambda: console("replay").get("would"))["duplicate"] == 1
    console("replay", {"id": former, "reason": "r"}, status=400)
    console("replay", {"id": latest, "reason": "r"})
    console("replay", {"id": latest, "reason": "r"}, status=400)


def test_a_stale_dry_run_is_made_again_and_other_numbers_need_another_yes(shop, console):
    shop.order("a", charge="reject")
    console("dry-run", {"pipeline": "orders", "since": "earliest"})
    shown = until(lambda: (view := console("replay"))["state"] == "counted" and view)
    shop.order("b", charge="reject")
    shop.mended = True
    console("replay", {"id": shown["id"], "reason": "r"})
    again = until(lambda: (view := console("replay"))["state"] == "counted" and view)
    shop.run()
    assert (shown["would"]["resumed"], again["would"]["resumed"], shop.had("charge")) == (1, 2, [])
    assert again["changed"] and again["at"] > shown["at"]
    console("replay", {"id": shown["id"], "reason": "r"}, status=400)

    shop.order("live")  # which must not keep a busy pipeline from ever being replayed
    console("replay", {"id": again["id"], "reason": "r"})
    until(lambda: console("replay")["state"] == "queued")
    shop.run()
    assert shop.had("charge") == ["a", "b", "live"]
    assert ['step "charge"', 2, 2, ""] in console("replay")["comparison"]


def test_a_stale_dry_run_with_the_same_numbers_starts_at_once(shop, console):
    shop.order("a", charge="reject")
    id = console("dry-run", {"pipeline": "orders", "since": "earliest", "where": "id == 'a'"})["id"]
    shown = until(lambda: (view := console("replay"))["state"] == "counted" and view)
    shop.order("b", charge="reject")
    shop.mended = True
    console("replay", {"id": id, "reason": "r"})
    assert until(lambda: (view := console("replay"))["state"] == "queued" and view)["at"] > shown["at"]
    shop.run()
    assert shop.had("charge") == ["a"]


def test_kafka_being_away_is_told_apart_from_a_bad_request(shop, console):
    shop.away = LogError("Kafka did not answer in time")
    assert console("overview", status=503) == {"error": "Kafka did not answer in time"}


async def test_the_chart_counts_a_trickle_exactly_samples_a_flood_and_forgets_both():
    now, place, fetched = 1_000_000.0, TopicPartition("shop-audit", 0), []
    log = MemoryLog(lambda: now)
    await log.create(place.topic, 1, None, {})
    chart, plain = pulse.Pulse(log, Settings("shop"), lambda: now), log.cursor

    def write(outcome, count):
        line = audit.record(now, "orders", "run", outcome, ('"outcome":"held"',))
        log.write({place: [(None, line, ())] * count})

    def cursor(place, offset, size):
        fetched.append((offset, plain(place, offset, size)))
        return fetched[-1][1]

    log.cursor = cursor
    write("failed", 3)
    now += 2 * pulse.WIDTH
    write("failed", 1)
    await chart.read()
    write("failed", 1)
    trickle = await chart.read()
    assert (trickle["of"]["orders"]["failed"][-4:], trickle["estimated"]) == ([0, 3, 0, 2], False)

    write("completed", 100_000)
    flood = await chart.read()
    assert (flood["of"]["orders"]["completed"][-1], flood["estimated"]) == (100_000, True)
    assert sum(cursor.position - start for start, cursor in fetched) < 1.1 * pulse.BUDGET

    now += pulse.BARS * pulse.WIDTH
    later = await chart.read()
    assert (later["of"], later["estimated"]) == ({}, False)
