"""The routes of reruns, dead letters and repairs."""

import os
import tempfile
import threading
import urllib.parse

import pytest

from semel import Reject
from semel.log import LogError
from semel.web.console.guard import Guard
from semel.web.console.repair import proposals, reruns
from tests.console.shop import ENDINGS, TOKEN, Shop
from tests.support.waiting import until

#: Under this, an order whose `total` is text is invalid.
STRICT = {"when": "abs(total) > `0`"}
ROUTES = {
    "GET": ["repairs", "letters", "letters/one", "rerun", "redrive"],
    "POST": [
        *("repairs/cancel", "letters/of-cause", "letters/read-again"),
        *(f"{kind}/{action}" for kind in ("rerun", "redrive") for action in ("preview", "start", "drop")),
    ],
}


def settled(console, kind):
    return until(lambda: (view := console(kind))["state"] not in ("counting", "starting") and view)


def preview(console, *steps, **more):
    console("rerun/preview", {"pipeline": "orders", "steps": steps, "since": "earliest"} | more)
    return settled(console, "rerun")


def redrive(console, **more):
    console("redrive/preview", {"pipeline": "orders"} | more)
    return settled(console, "redrive")


def start(console, shown, kind="rerun", **more):
    console(f"{kind}/start", {"id": shown["id"], "reason": "mended"} | more)
    return settled(console, kind)


def found(console, path="letters", body=None):
    console("letters/read-again", {})
    view = until(lambda: not (view := console(path, body))["progress"] and view)
    return view["found"] or view["error"]


def cause_of(row):
    return {"cause": {name: row[name] for name in ("outcome", "step", "reason")}}


def test_every_route_is_guarded(shop):
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    with shop.console(Guard(token=TOKEN)) as console:
        for method, paths in ROUTES.items():
            for path in paths:
                refusals = {401: {}, 403: bearer | {"Origin": "null"}, 421: bearer | {"Host": "other.example"}}
                if method == "POST":
                    refusals[415] = bearer | {"Content-Type": "text/plain"}
                    assert console.request(f"/api/{path}", None, bearer)[0] == 405
                for status, headers in refusals.items():
                    assert console.request(f"/api/{path}", {} if method == "POST" else None, headers)[0] == status


def test_a_rerun_starts_once_from_its_latest_preview_and_is_signed(shop, console):
    shop.order("a", "b", total=1)
    shop.order("c", total=2)
    former, shown = preview(console, "save"), preview(console, "save", where="total == `1`")
    assert shown["plan"]["calls"] == [{"step": "save", "calls": 2, "later": 0, "at_most": False}]
    console("rerun/start", {"id": former["id"], "reason": "r"}, status=400)
    shop.run()
    assert (console("repairs"), shop.had("save")) == ([], ["a", "b", "c"])

    assert start(console, shown, by="ann")["state"] == "started"
    console("rerun/start", {"id": shown["id"], "reason": "r"}, status=400)
    shop.run()
    assert (shop.had("save"), shop.had("receipt")) == (["a", "a", "b", "b", "c"], ["a", "b", "c"])
    assert {(each["by"], each["reason"]) for each in shop.audit() if each["outcome"] == "rerun"} == {("ann", "mended")}


def test_an_effect_is_repeated_and_a_gap_is_passed_only_by_choice(shop, console):
    shop.order("lost")
    shop.lose("orders")
    shop.order("a")
    shown = preview(console, "receipt")
    for choices, cause in [({"partial": True}, "unsafe to repeat"), ({"allow_repeat": True}, "no longer has 1")]:
        assert cause in console("rerun/start", {"id": shown["id"], "reason": "r"} | choices, status=400)["error"]
    start(console, shown, partial=True, allow_repeat=True)
    shop.run()
    assert shop.had("receipt") == ["a", "a", "lost"]


def test_a_gap_that_opens_after_the_preview_is_asked_about(shop, console):
    shop.order("a")
    shown = preview(console, "save")
    shop.order("b")
    shown = start(console, shown)  # from here on, its count of events may move
    shop.lose("orders")
    shop.order("c")
    latest = start(console, shown, partial=True)
    assert (latest["state"], len(latest["plan"]["unknown"]), console("repairs")) == ("counted", 1, [])


def test_numbers_that_have_changed_are_shown_first_and_live_events_cannot_put_it_off_for_ever(
    shop, console, monkeypatch
):
    shop.order("a")
    shown = preview(console, "save")
    shop.order("b")
    again = start(console, shown)
    assert (again["state"], again["changed"], again["plan"]["events"]) == ("counted", True, 2)
    console("rerun/start", {"id": shown["id"], "reason": "r"}, status=400)
    shop.order("c")
    with monkeypatch.context() as patch:
        patch.setattr(proposals, "FRESH", 0)
        stale = start(console, again)
    assert (stale["state"], stale["plan"]["events"]) == ("counted", 3)
    shop.order("d")
    assert shop.had("save") == ["a", "b", "c", "d"]
    assert start(console, stale)["state"] == "started"
    shop.run()
    assert shop.had("save") == sorted("abcd" * 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"steps": []}, "steps"),
        ({"since": "yesterday"}, "will not do"),
        ({"to": "2h", "since": "1h"}, "is not before"),
        ({"rate": "fast"}, "rate"),
        ({"pipeline": "order"}, "orders"),
        ({"steps": ["sav"]}, "save"),
        ({"where": "total =="}, "where"),
    ],
)
def test_a_bad_rerun_names_its_cause(shop, console, change, cause):
    shop.order("a")
    body = {"pipeline": "orders", "steps": ["save"], "since": "earliest"} | change
    status, content, _ = console.request("/api/rerun/preview", body)
    assert cause in (content.decode() if status == 400 else settled(console, "rerun")["error"])


def test_pages_answer_while_planning_holds_its_thread_and_stopping_it_removes_its_files(
    shop, console, monkeypatch, tmp_path
):
    shop.order("a")
    plain, go_on = reruns.rerun, threading.Event()

    async def slow(*subject, on_progress, **options):
        def note(doing, done, total):
            on_progress(doing, done, total)
            while doing == "Counting" and not go_on.wait(0.01):
                on_progress(doing, done, total)

        return await plain(*subject, on_progress=note, **options)

    monkeypatch.setattr(reruns, "rerun", slow)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    try:
        id = console("rerun/preview", {"pipeline": "orders", "steps": ["save"], "since": "earliest"})["id"]
        until(lambda: console("rerun")["doing"] == "Counting")
        assert console("overview")["app"] == "shop" and os.listdir(tmp_path)
        assert console("rerun/drop", {"id": id}) is None
        assert os.listdir(tmp_path) == []
    finally:
        go_on.set()


def test_a_repair_outlasts_the_console_and_can_be_cancelled_from_the_next(shop):
    shop.order(*map(str, range(20)))
    shop.pause()
    with shop.console() as console:
        id = start(console, preview(console, "save", rate="1/m"))["plan"]["id"]
    shop.advance("5s")
    with shop.console() as console:
        [repair] = console("repairs")
        assert (repair["id"], repair["state"], repair["events"]) == (id, "running", 20)
        order = {"pipeline": "orders", "id": id, "reason": "wrong window", "by": "ann"}
        assert id in console("repairs/cancel", order | {"id": "rerun-0"}, status=400)["error"]
        assert console("repairs/cancel", order) == {"ended": False}
        shop.advance("5s")
        shop.resume()
        shop.run()
        assert until(lambda: console("repairs")[0]["state"] == "cancelled")
        assert console("repairs/cancel", order) == {"ended": True}
    assert len(shop.had("save")) < 30


def test_a_redrive_takes_its_cause_alone_and_only_the_letters_that_were_shown(shop, console, monkeypatch):
    for id, why in {"a": "no customer 1", "b": "no customer 2", "c": "no customer 3 today"}.items():
        monkeypatch.setitem(ENDINGS, id, lambda why=why: Reject(why))
        shop.order(id, charge=id)
    row, _ = found(console)["causes"]
    assert (row["count"], row["reason"][-13:]) == (2, "no customer *")
    listed = found(console, "letters/of-cause", {"pipeline": "orders"} | cause_of(row))
    assert sorted(each["key"] for each in listed["letters"]) == ["a", "b"]
    shop.advance("1s")
    shop.order("late", charge="a")
    shop.mended = True
    shown = redrive(console, newest=listed["newest"], **cause_of(row))
    assert (shown["plan"]["verdicts"], shown["plan"]["offers"]) == ({"resumed": 2}, [])
    start(console, shown, "redrive")
    shop.run()
    assert shop.had("charge") == ["a", "b"]
    assert [each["count"] for each in found(console)["causes"]] == [1, 1]


def test_a_redrive_whose_numbers_have_changed_does_not_start(shop, console):
    shop.order("a", "b", charge="reject")
    shown = redrive(console, newest=found(console)["causes"][0]["last"])
    shop.discard("a", pipeline="orders")
    shop.run()
    shop.mended = True
    again = start(console, shown, "redrive")
    shop.run()
    assert (again["state"], again["plan"]["verdicts"], shop.had("charge")) == ("counted", {"resumed": 1}, [])


def test_a_letter_is_shown_and_dismissed_but_not_all_at_once():
    with Shop(**STRICT) as shop, shop.console() as console:
        shop.order("a", "b", total="one")
        [row] = found(console)["causes"]
        path = f"letters/one?{urllib.parse.urlencode({'pipeline': 'orders', 'position': row['example']})}"
        assert '"total":"one"' in found(console, path)["value"]
        assert "no dead letter" in found(console, "letters/one?pipeline=orders&position=orders/0@99")
        assert "not a position" in console("letters/one?pipeline=orders&position=a", status=400)["error"]

        asked = {"action": "dismiss", "pipeline": "orders", "newest": row["last"]}
        assert "say which" in console("redrive/preview", asked, status=400)["error"]
        start(console, redrive(console, positions=[row["example"]], **asked), "redrive")
        shop.run()
        assert (found(console, path)["state"], found(console)["causes"][0]["count"]) == ("settled", 1)
        assert shop.effects == []


def test_letters_that_cannot_be_read_do_not_fail_the_request_that_the_overview_makes(shop, console, monkeypatch):
    shop.order("a", charge="reject")
    plain = shop.log.cursor

    def cursor(place, *more):
        if place.topic == "shop-dead-letters":
            raise LogError("it needs Read")
        return plain(place, *more)

    monkeypatch.setattr(shop.log, "cursor", cursor)
    assert found(console) == "it needs Read"
