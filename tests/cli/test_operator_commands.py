"""`status`, `list`, `show` and the decisions, as an operator types them."""

import json
import time

import pytest

from semel.core.commands import Command
from tests.operations.desk import open_desk
from tests.support.waiting import until

LOUD = "\x1b[2J[bold]loud[/bold]"


@pytest.fixture(scope="module")
def desk(kafka, tmp_path_factory):
    with open_desk(kafka, tmp_path_factory.mktemp("desk"), "blocking", "pairs") as desk:
        desk.start()
        desk.send("blocking", LOUD, mail=f"reject:No Such Box {LOUD}")
        desk.send("blocking", "doubt", mail="lost")
        desk.reaches("blocking", LOUD, "failed")
        desk.reaches("blocking", "doubt", "in_doubt")
        yield desk


def lines(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("command", [["status"], ["list", "blocking"], ["show", "blocking", LOUD]])
def test_an_events_text_stays_text(desk, command):
    result = desk.semel(*command)
    assert result.returncode == 0, result.stderr
    assert r"No Such Box \x1b[2J[bold]loud[/bold]" in result.stdout
    assert "\x1b" not in result.stdout + result.stderr


def test_status_gives_owners_pauses_and_open_events(desk):
    switches = [("pause", "old"), ("pause", "unused"), ("resume", "old")]
    commands = [Command(action, "ann", time.time(), pipeline="blocking", tag=tag).encode() for action, tag in switches]
    desk.kafka.produce(desk.settings.control_topic, commands)
    blocking, pairs = lines(desk.semel("status", "--json"))
    assert [(each["tag"], each["by"]) for each in blocking["pauses"]] == [("unused", "ann")] and not pairs["pauses"]
    assert [(each["run"], each["partitions"]) for each in blocking["owners"]] == [
        (desk.audit("failed")[0]["run"], [0, 1])
    ]
    assert ("failed", "mail", 1) in [(each["status"], each["step"], each["count"]) for each in blocking["open"]]


def test_filters_narrow_the_selection(desk):
    found = lines(desk.semel("list", "blocking", "--error", "no such box", "--since", "1h", "--step", "mail", "--json"))
    assert [each["key"] for each in found] == [[LOUD]]
    assert desk.open("blocking", since=time.time() + 60) == desk.open("blocking", step="absent") == []


def test_resolve_takes_a_result_and_show_tells_who_gave_it(desk):
    result = desk.semel("resolve", "blocking", "doubt", "--done", "--result", "[7]", "--wait", "30s")
    assert (result.returncode, result.stdout.split()) == (0, ["applied", "doubt"])
    until(lambda: desk.audit("completed", "doubt"))
    assert desk.told("log", "doubt")[0]["results"]["mail"] == [7]
    story = lines(desk.semel("show", "blocking", "doubt", "--json"))
    assert [each["outcome"] for each in story] == ["step_done", "step_done", "in_doubt", "resolve", "completed"]
    assert "@" in story[3]["by"]
    assert json.loads(story[-1]["event"]["value"]) == {"id": "doubt", "lane": "doubt"}


def test_a_list_of_keys_with_several_parts_pipes_into_a_decision(desk):
    desk.send("pairs", "b", lane="a", log="reject")
    desk.reaches("pairs", ("a", "b"), "failed")
    listed = desk.semel("list", "pairs", '["a","b"]', "--json").stdout
    [outcome] = lines(desk.semel("retry", "pairs", "--keys-from", "-", "--json", "--wait", "30s", input=listed))
    assert (outcome["key"], outcome["outcome"]) == (["a", "b"], "applied")
    assert until(lambda: desk.effects("log", "b")) == ["b"]


def test_an_empty_file_of_keys_selects_nothing(desk):
    assert lines(desk.semel("discard", "blocking", "--status", "failed", "--keys-from", "-", "--json")) == []
    assert desk.open("blocking", LOUD)


@pytest.mark.parametrize(
    ("command", "code", "text"),
    [
        (["discard", "blocking"], 2, "--all"),
        (["resolve", "blocking", "doubt"], 2, "--done or --not-done"),
        (["resolve", "blocking", "doubt", "--done", "--result", "{"], 2, "Write JSON"),
        (["release", "blocking", LOUD], 1, "it is failed"),
        (["show", "blocking", "stranger"], 1, "no audit record"),
    ],
)
def test_what_cannot_be_done_says_why(desk, command, code, text):
    result = desk.semel(*command)
    assert result.returncode == code
    assert text in result.stdout + result.stderr and "\x1b" not in result.stdout
