"""An event in doubt says in plain words when its call began."""

import asyncio
import re
import uuid
from datetime import UTC, datetime

import pytest

from semel import Retry
from semel.core.causes import shape
from semel.engine.execute import claims
from semel.log import LogError
from semel.testing.log import _Writer
from tests.engine.rig import deploy, order, receiver, said, simulate, step

HANG = object()


class Calls:
    """Notes when each began. Every event gets `answers` in turn, and then the last again."""

    def __init__(self, *answers):
        self.answers, self.began = answers or (None,), {}

    def simulate(self, kind, **options):
        self.sim = simulate(step("send", self.send, kind, **options), partitions=1)
        return self.sim

    async def send(self, event):
        (began := self.began.setdefault(event.key[0], [])).append(self.sim._world.loop.now())
        answer = self.answers[min(len(began), len(self.answers)) - 1]
        if answer is HANG:
            await asyncio.sleep(99)
        if answer:
            raise answer

    def told(self, key, within):
        """The event's error, whose times hold all calls but the `Retry`s, and lie no more than `within` apart."""
        error = said(self.sim, key, "in_doubt")
        found = re.findall(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?= UTC| and)", error)
        times = [datetime.fromisoformat(each).replace(tzinfo=UTC).timestamp() for each in found]
        began = self.began[key][isinstance(self.answers[0], Retry) :]
        assert times[0] <= began[0] and began[-1] < times[-1] + 1 and times[-1] - times[0] <= within
        assert "claim" not in error and error.count(" UTC") == 1
        assert [each.error for each in self.sim.open_events() if each.key == (key,)] == [error]
        return error


def crash(sim, nth=1):
    sim.crash("after_effect", nth=nth)
    sim._world.loop.skip(120)
    sim.run()


@pytest.mark.parametrize(
    ("kind", "answer", "options", "within", "words"),
    [
        ("unsafe", HANG, {}, 0, "the call began at .* no answer within"),
        ("unsafe", ConnectionResetError("reset"), {}, 0, "the call began at .* ConnectionResetError: reset$"),
        ("unsafe", OSError("long " * 500), {}, 0, "the call began at .* long"),
        ("unsafe", OSError("long " * 500), {"verify": receiver()}, 0, "the call began at .*; verify cannot tell$"),
        ("keyed", OSError("reset"), {"attempts": 1}, 0, "the call began at .* reset$"),
        ("keyed", HANG, {"attempts": 3, "timeout": 10}, 23, "calls began between .* no answer"),
        ("keyed", OSError("reset"), {"window": 60, "timeout": 1, "attempts": 99}, 60, "window has run out: OSError"),
    ],
)
def test_a_call_that_ended_without_an_answer(kind, answer, options, within, words):
    with (calls := Calls(answer)).simulate(kind, **options) as sim:
        for key in "ab":
            sim.send(order(key, key))
            sim.run()
            sim._world.loop.skip(61.6)
        first, second = calls.told("a", within), calls.told("b", within)
        assert re.search(words, first) and first != second and shape(first) == shape(second)


@pytest.mark.parametrize("verify", [None, receiver()])
def test_a_crash_tells_the_calls_time_and_not_the_restarts(verify):
    with (calls := Calls()).simulate("unsafe", verify=verify) as sim:
        sim.send(order("a"))
        crash(sim)
        assert "its worker stopped" in (error := calls.told("a", 6))
        if verify:
            sim.retry("a")
            sim.run()
            assert (calls.told("a", 6), sim.outcomes("a").count("in_doubt")) == (error, 4)


def test_a_crash_is_not_blamed_on_an_earlier_attempts_error():
    with (calls := Calls(Retry("busy", after=60), None)).simulate("unsafe") as sim:
        sim.send(order("a"))
        crash(sim)
        assert "its worker stopped" in (error := calls.told("a", 6)) and "busy" not in error


def test_the_time_holds_when_a_deploy_changes_the_timeout():
    with (calls := Calls()).simulate("unsafe", timeout=60) as sim:
        sim.send(order("a"))
        sim.crash("after_effect")
        deploy(sim, step("send", calls.send, "unsafe", timeout=1), partitions=1)
        sim._world.loop.skip(120)
        sim.run()
        calls.told("a", 6)


@pytest.mark.parametrize("earlier_release", [False, True])
@pytest.mark.parametrize(("kind", "within"), [("unsafe", 6), ("keyed", 62)])
def test_a_claim_that_is_found_long_after(kind, within, earlier_release, monkeypatch):
    if earlier_release:
        monkeypatch.setattr(claims, "token_series", lambda *_, **__: uuid.uuid4().hex[:28])
    with (calls := Calls()).simulate(kind, window=60, timeout=5) as sim:
        sim.send(order("a"))
        crash(sim)
        assert ("at about" in calls.told("a", within)) == (earlier_release and kind == "unsafe")


def test_an_owner_whose_commit_failed_and_who_knows_no_outcome(monkeypatch):
    commit = _Writer.commit

    async def failing_once(writer, *args):
        if not calls.began:
            return await commit(writer, *args)
        monkeypatch.setattr(_Writer, "commit", commit)
        raise LogError("no answer")

    monkeypatch.setattr(_Writer, "commit", failing_once)
    with (calls := Calls(OSError("reset"))).simulate("unsafe") as sim:
        sim.send(order("a"))
        sim.run()
        assert "was cut off" in calls.told("a", 6)


def test_an_error_that_speaks_of_verifying_is_kept_whole():
    error = "TLS failed; verify the certificate"
    with simulate(step("s", receiver(a=[OSError(error)]), "unsafe", verify=receiver()), partitions=1) as sim:
        sim.send(order("a"))
        sim.run()
        assert said(sim, "a", "in_doubt").endswith(f"{error}; verify cannot tell")
