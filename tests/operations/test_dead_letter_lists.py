"""Which dead letters are listed, how they are grouped, and what `show` gives."""

import json
import tracemalloc

import pytest

import semel
from semel.core.errors import ConfigError, SemelError
from semel.log import TopicPartition
from semel.operations.dead_letters.causes import Causes
from semel.operations.dead_letters.letter import Filter, Letter, Position
from semel.operations.dead_letters.listing import each_letter, show, summarize
from semel.testing import Simulation
from tests.faults.commands import Terminal
from tests.operations.simulated import Desk, shop

LETTERS = TopicPartition("shop-dead-letters", 0)


def positions(sim, **options):
    return [each.position for each in sim.list_letters(**options)]


def selected(desk, **options):
    async def collect():
        letters = each_letter(desk.log, desk.settings, [desk.pipeline], Filter(**options))
        return [each.position.offset async for each in letters]

    return desk.wait(collect())


def line(offset, **fields):
    source = {"topic": "orders", "partition": 0, "offset": offset}
    usual = {"v": 1, "at": "2026-03-01T09:00:00.123Z", "pipeline": "orders", "key": [], "outcome": "invalid"}
    return json.dumps(usual | {"source": source, "run": "r", "reason": "no"} | fields).encode()


def letters_with(reasons):
    return [Letter("p", Position("t", 0, n), "failed", "s", reason, (), n, n) for n, reason in enumerate(reasons)]


def grouped(reasons):
    causes, letters = Causes(), letters_with(reasons)
    for letter in letters:
        causes.add(letter)
    found = causes.commonest_first()
    for cause in found:  # a reason, pasted as a filter, finds at least its own letters
        assert sum(map(Filter(cause=cause.reason).fits, letters)) >= cause.count
    return {cause.reason: cause.count for cause in found}


@pytest.fixture
def desk():
    """Offset 0 is invalid, 2 is a conflict, and 3 and 4 have failed."""
    with Desk(shop(compare="total")) as desk:
        desk.broken = {"b", "c"}
        desk.send(b"{oops", headers={"from": "till"}, key="k")
        desk.run()
        desk.advance("1h")
        desk.send({"id": "a", "total": 1}, {"id": "a", "total": 2}, {"id": "b", "total": 1}, key="k")
        desk.send({"id": "c", "total": 1}, key="k")
        desk.run()
        yield desk


def test_a_letter_that_a_replay_writes_again_is_listed_once(desk):
    before = desk.list_letters()
    assert [(each.outcome, each.step, each.key) for each in before] == [
        ("invalid", None, ()),
        ("conflict", None, ("a",)),
        ("failed", "save", ("b",)),
        ("failed", "save", ("c",)),
    ]
    desk.replay()
    desk.run()
    assert len(desk.dead_letters()) == 8
    assert desk.list_letters() == before


def test_a_failed_letter_leaves_for_good_when_its_event_is_no_longer_stuck(desk):
    desk.broken.clear()
    desk.retry("b")
    desk.discard("c")
    desk.run()
    assert desk.list_letters(outcome="failed") == []
    desk.advance("3d")
    assert desk.status("b") is None
    assert desk.list_letters(outcome="failed") == []


def test_a_failed_letter_does_not_return_when_a_later_event_with_its_key_fails(desk):
    desk.forget("b")
    desk.run()
    desk.send({"id": "b", "total": 1}, key="k")
    desk.run()
    assert selected(desk, keys=[("b",)]) == [5]


def test_filters(desk):
    half_an_hour_ago, [topic, partition] = desk.now.timestamp() - 1800, Position.parse(positions(desk)[0])[:2]
    assert selected(desk, outcomes=["invalid", "conflict"]) == [0, 2]
    assert selected(desk, step="save") == selected(desk, cause="IT * broken") == [3, 4]
    assert selected(desk, since=half_an_hour_ago) == [2, 3, 4]
    assert selected(desk, until=half_an_hour_ago) == [0]
    assert selected(desk, keys=[("a",), ("c",)]) == [2, 4]
    assert selected(desk, positions=[Position(topic, partition, 3)]) == [3]
    with pytest.raises(ConfigError, match="cannot be blank"):
        Filter(cause=" ")


def test_a_hashed_key_is_found_by_the_real_one():
    with Desk(shop(app={"hash_keys": "s" * 16})) as desk:
        desk.broken = {"a", "b"}
        desk.send({"id": "a"}, {"id": "b"})
        desk.run()
        assert selected(desk, keys=[("b",)]) == [1]
        assert ("b",) not in [each.key for each in desk.list_letters()]


def test_items_are_letters_of_their_own():
    with Desk(shop(split="lines")) as desk:
        desk.broken = {"b"}
        desk.send({"lines": [{"id": "a"}, {"n": 1}, {"id": "b"}]}, {"lines": 7})
        desk.run()
        assert positions(desk) == ["orders/0@0#1", "orders/0@0#2", "orders/0@1"]
        assert desk.show_letter("orders/0@0#1").value == '{"n":1}'
        with pytest.raises(SemelError, match=r"2 dead letters are from orders/0@0\. Name one"):
            desk.show_letter("orders/0@0")


def test_foreign_records_are_passed_over(desk):
    audits = [
        b"",
        b"[]",
        b"\xff",
        b"[" * 5000,
        line(9, outcome="completed"),
        line(9, source=None),
        line(-1),
        line(1 << 70),
    ]
    foreign = [
        (None, b"x", []),
        (None, None, [("semel.audit", None)]),
        *((None, b"", [("semel.audit", a)]) for a in audits),
    ]
    desk.log.write({LETTERS: [*foreign, (None, b"", [("semel.audit", line(9, pipeline="gone"))])]})
    summary = desk.wait(summarize(desk.log, desk.settings, [desk.pipeline], Filter()))
    assert (sum(cause.count for cause in summary.causes), summary.foreign, summary.others) == (4, len(foreign), 1)


def test_a_letter_that_was_sent_again_keeps_its_first_headers():
    with Desk(shop()) as desk:
        desk.send(b"{", headers={"semel.value": "mine"})
        desk.run()
        desk.send(first := desk.dead_letters()[0])
        desk.run()
        assert desk.show_letter("orders/0@0").headers == {"semel.value": "mine"}
        assert list(desk.show_letter("orders/0@1").headers) == list(first.headers)


def test_what_an_older_letter_lacks_comes_from_the_source():
    with Desk(shop()) as desk:
        desk.run()
        desk.stop()
        desk.send(b"one", b"two", b"three", at=1_000_000_000)
        older = [
            (None, b"one", [("semel.audit", line(0))]),
            (None, b"", [("semel.audit", line(1)), ("semel.omitted", b"9 bytes")]),
            (None, b"of a topic that was deleted", [("semel.audit", line(2))]),
        ]
        desk.log.write({LETTERS: older})

        def shown(offset):
            found = desk.wait(show(desk.log, desk.settings, [desk.pipeline], Position("orders", 0, offset)))
            return found.sent, found.content.value if found.content else found.missing

        assert list(map(shown, range(3))) == [(1e9, "one"), (1e9, "two"), (None, "of a topic that was deleted")]
        desk.wait(desk.log.purge({TopicPartition("orders", 0): 2}))
        assert shown(0) == (None, "one")
        assert "the source no longer has it" in shown(1)[1]


@pytest.mark.parametrize(
    ("reasons", "groups"),
    [
        (
            [f"it is {n} bytes, past the limit of 1024." for n in (2000, 3000)],
            {"it is * bytes, past the limit of 1024.": 2},
        ),
        (['"id" is missing', '"id" is missing', '"total" is missing'], {'"id" is missing': 2, '"total" is missing': 1}),
        ([f"no customer '{name}'" for name in "abcdefg"], {"no customer '*'": 7}),
        (["ann@example.com isn't known", "cus_9f isn't known"], {"* isn't known": 2}),
        (
            ["PUT answered 404: o-1", "PUT answered 404: o-2", "PUT answered 422: o-3"],
            {"PUT answered 404: *": 2, "PUT answered 422: o-3": 1},
        ),
    ],
)
def test_only_what_varies_is_folded(reasons, groups):
    assert grouped(reasons) == groups


def test_causes_with_nothing_in_common_are_bounded_and_all_counted():
    groups = grouped("".join(chr(97 + int(digit)) for digit in str(n)) for n in range(600))
    assert (len(groups), groups["*"], sum(groups.values())) == (501, 100, 600)


def test_memory_does_not_grow_with_the_letters():
    def peak(count):
        with Desk(shop()) as desk:
            desk.run()
            desk.stop()
            desk.log.write({LETTERS: [(None, b"x" * 999, [("semel.audit", line(n))]) for n in range(count)]})
            tracemalloc.start()
            [cause] = desk.wait(summarize(desk.log, desk.settings, [desk.pipeline], Filter())).causes
            _, most = tracemalloc.get_traced_memory()
            tracemalloc.stop()
            assert cause.count == count
            return most

    assert peak(12_000) < 1.5 * peak(3000)


def test_the_command_line(tmp_path, monkeypatch):
    with Terminal(tmp_path, monkeypatch) as terminal:
        desk = terminal.attach(shop())
        assert terminal("dead-letters", "list").stderr == "0 dead letters with 0 causes.\n"
        desk.send({"n": "\x1b[2J"}, b'{"n": "\x1b[2J', {"n": 3}, headers={"from": "\x1b[2Jtill"})
        desk.run()
        causes = [json.loads(each) for each in terminal("dead-letters", "list", "--json").stdout.splitlines()]
        assert [(each["count"], each["example"]) for each in causes] == [(2, "orders/0@0"), (1, "orders/0@1")]
        each = terminal("dead-letters", "list", "orders", "--each", "--cause", causes[0]["reason"], "--limit", "1")
        assert "orders/0@0" in each.stdout
        assert each.stderr.startswith("2 dead letters; the first 1 are shown")
        shown = terminal("dead-letters", "show", "orders/0@1").stdout
        assert "header    from: \\x1b[2Jtill" in shown
        assert "\x1b" not in shown
        record = json.loads(terminal("dead-letters", "show", "orders", "orders/0@2", "--json").stdout)
        assert (record["value"], record["state"], record["source"]["offset"]) == ('{"n":3}', "waiting", 2)
        assert "no dead letter is from" in terminal("dead-letters", "show", "orders/0@9", code=1).stderr
        assert "is not a position" in terminal("dead-letters", "show", "orders", code=2).stderr
        assert "--until" in terminal("dead-letters", "list", "--until", "soon", code=2).stderr


def test_a_binary_letter_is_shown_as_json():
    app = shop(app={"registry": {"url": "http://127.0.0.1:1"}}, format="registry")
    schema = {"type": "record", "name": "Order", "fields": [{"name": "id", "type": "long"}]}
    with Simulation(app, schemas={"orders": schema}) as sim:

        def refuse(_):
            raise semel.Reject("no")

        sim.replace("save", refuse)
        sim.send({"id": 7})
        sim.run()
        shown = sim.show_letter("orders/0@0")
        assert (shown.value, shown.headers) == ('{"id":7}', {})
