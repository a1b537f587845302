"""A crash or a freeze leaves a few calls in doubt, and repeats none."""

import time

import psutil

from semel.pipeline.stage import SLACK
from tests.claims.rig import CONCURRENCY
from tests.support.waiting import until

TIMEOUT = 6
VERIFIED = {"timeout": f"{TIMEOUT}s", "verify": "tests.claims.app:verify"}


def test_sigkill_in_mid_call_leaves_at_most_concurrency_in_doubt(rig):
    rig.send(90)
    rig.hold = {30}
    worker = rig.start()
    until(lambda: 30 in list(rig.effects())[:-5], what="the call that is held, and five after it")
    worker.kill()
    rig.hold.clear()
    rig.start()
    doubted = rig.settle()
    assert 30 in doubted
    assert len(doubted) <= CONCURRENCY
    assert set(rig.effects().values()) == {1}
    assert set(rig.effects()) | doubted == set(range(90))


def test_verify_is_asked_only_after_the_claims_deadline(rig):
    worker = rig.start(session="2s", **VERIFIED)
    rig.send(1)
    rig.settle()
    rig.hold = {1}
    before_claim = time.time()
    rig.send(1)
    until(lambda: 1 in rig.effects())
    worker.kill()
    rig.start(**VERIFIED)
    until(lambda: 1 in rig.ids("completed"), what="verify to settle the event")
    [question] = rig.calls("/verify")
    assert question.at >= before_claim + TIMEOUT + SLACK
    assert rig.effects() == rig.once_each()


def test_verify_after_a_timeout_waits_for_the_deadline_too(rig):
    rig.start(**VERIFIED)
    rig.send(1)
    rig.settle()
    rig.hold = {1}
    before_claim = time.time()
    rig.send(1)
    until(lambda: 1 in rig.ids("completed"), what="verify to settle the event")
    [question] = rig.calls("/verify")
    assert question.at >= before_claim + TIMEOUT + SLACK
    assert rig.effects() == rig.once_each()


def test_thawed_worker_makes_no_claimed_call_past_its_deadline(rig):
    rig.send(CONCURRENCY, partition=0)
    frozen = rig.start(function="send_and_freeze", session="2s", **VERIFIED)
    until(lambda: psutil.Process(frozen.pid).status() == psutil.STATUS_STOPPED, what="the worker to freeze")
    [first] = rig.effects()
    successor = rig.start(**VERIFIED)
    until(lambda: len(rig.ids("completed")) == CONCURRENCY, what="the successor to verify and send the rest")
    # So the frozen worker holds claims that it has not called, on events that have been sent since.
    assert {call.json["id"] for call in rig.calls("/verify")} == set(range(CONCURRENCY))
    assert set(rig.effects(successor)) == set(range(CONCURRENCY)) - {first}

    frozen.thaw()
    successor.terminate()
    successor.wait()
    rig.send(1, partition=0)
    until(lambda: CONCURRENCY in rig.ids("completed"), what="the thawed worker to work again")
    assert set(rig.effects(frozen)) == {first, CONCURRENCY}
    assert rig.effects() == rig.once_each()
