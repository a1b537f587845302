import json

import pytest

from tests.faults.commands import Terminal
from tests.operations.simulated import shop


@pytest.fixture
def terminal(tmp_path, monkeypatch):
    with Terminal(tmp_path, monkeypatch) as terminal:
        desk = terminal.attach(shop(order_by="order"))
        desk.broken = {"paid"}
        desk.send(*({"id": id, "order": 4001} for id in ("placed", "paid", "sent\x1b[2J")))
        desk.run()
        yield terminal


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_a_lane_is_listed_in_one_pipeline_or_in_all(terminal):
    shown = terminal("show", "orders", "--lane", " 4001\u200b\n")
    assert shown.stdout.startswith("orders, lane 4001\n")
    assert [line.split()[0] for line in shown.stdout.splitlines()[3:]] == ["placed", "paid", r'["sent\u001b[2J"]']
    assert "it is broken" in shown.stdout and shown.stderr == "3 events, 2 open.\n"
    placed, paid, _ = lines(terminal("show", "--lane", "4001", "--json"))
    assert (placed["key"], placed["lane"], placed["status"], placed["open"]) == (
        ["placed"],
        ["4001"],
        "completed",
        False,
    )
    assert (paid["status"], paid["step"], paid["open"]) == ("failed", "save", True)
    some = terminal("show", "--lane", "4001", "--json", "--limit", "1")
    assert lines(some) == [paid] and "earlier and later ones" in some.stderr


def test_a_finished_event_has_its_content_its_lane_and_its_neighbours(terminal):
    shown = terminal("show", "orders", "placed ").stdout
    assert '{"id":"placed","order":4001}' in shown and "placed (this one)" in shown and "it is broken" in shown
    records = lines(terminal("show", "orders", "placed", "--json"))
    assert [each["outcome"] for each in records] == ["step_done", "step_done", "completed"]
    event = records[-1]["event"]
    assert (json.loads(event["value"])["id"], event["lane"], len(event["neighbours"])) == ("placed", ["4001"], 3)


def test_a_miss_says_what_was_searched_and_points_to_a_lane_of_that_name(terminal):
    assert "semel show orders --lane 4001" in terminal("show", "orders", "4001", code=1).stderr
    miss = terminal("show", "--lane", "4002 ", code=1).stderr
    assert 'of orders has the lane ["4002 "] or 4002. The audit goes back to 20' in miss
    assert "--lane" in terminal("show", "orders", code=2).stderr
    assert "nothing to search for" in terminal("show", "--lane", " ", code=2).stderr
