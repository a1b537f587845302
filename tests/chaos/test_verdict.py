"""The judge finds each kind of breach at each step, and the load gives it an order to judge by."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from tests.chaos import faults
from tests.chaos.load import PARTITIONS, Event, deliveries
from tests.chaos.verdict import Effects, judge

EVENTS = [Event(lane, number) for number in range(1, 25) for lane in (0, 1)]
MAILED = [event for event in EVENTS if event.mailed]
LAST = {0: 24, 1: 24}
RIGHT = Effects(EVENTS, EVENTS, EVENTS, EVENTS, MAILED, LAST, LAST, LAST)
ONCE = ["increments", "charges", "mails"]
REPEATABLE = ["upserts", "puts"]


def breaches(**changes):
    return {line.partition(":")[0] for line in judge(set(EVENTS), replace(RIGHT, **changes))}


@pytest.mark.parametrize("step", ONCE + REPEATABLE)
def test_lanes_may_interleave_in_any_way(step):
    assert breaches(**{step: sorted(getattr(RIGHT, step))}) == set()


@pytest.mark.parametrize("step", ONCE + REPEATABLE)
@pytest.mark.parametrize("index", [0, 3, -1])
def test_lost_effect_is_found(step, index):
    taken = list(getattr(RIGHT, step))
    del taken[index]
    assert "lost" in breaches(**{step: taken})


@pytest.mark.parametrize("step", ONCE)
def test_doubled_effect_is_found(step):
    taken = getattr(RIGHT, step)
    assert breaches(**{step: [*taken, taken[0]]}) == {"doubled"}


@pytest.mark.parametrize("step", ONCE + REPEATABLE)
def test_reordered_effect_is_found(step):
    first, second, *rest = sorted(getattr(RIGHT, step))
    assert breaches(**{step: [second, first, *rest]}) == {"out of order"}


@pytest.mark.parametrize("step", REPEATABLE)
def test_repeatable_step_may_go_back_and_carry_on(step):
    assert breaches(**{step: EVENTS[:10] + EVENTS[4:]}) == set()


def test_late_write_is_allowed_for_a_put_but_not_for_an_upsert():
    taken = [*EVENTS[:10], EVENTS[0], *EVENTS[10:]]
    assert breaches(puts=taken) == set()
    assert breaches(upserts=taken) == {"out of order"}


@pytest.mark.parametrize("store", ["rows", "totals", "documents"])
@pytest.mark.parametrize("found", [{0: 24, 1: 23}, {0: 24, 1: 25}, {0: 24}])
def test_wrong_final_state_is_found(store, found):
    assert breaches(**{store: found}) == {"wrong in the end"}


def test_email_that_no_event_asked_for_is_found():
    assert breaches(mails=[EVENTS[0], *MAILED]) == {"unasked"}


def test_no_partition_has_an_event_before_the_earlier_ones_of_its_lane():
    planned, newest = deliveries(Random(1), 5000), Counter()
    for partition, (lane, number) in planned:
        assert number <= newest[partition, lane] + 1
        newest[partition, lane] = max(number, newest[partition, lane])
    assert {partition for partition, _ in planned} == set(range(PARTITIONS))
    assert len(planned) >= max(5000, 3 * len({event for _, event in planned}))


def test_seed_fixes_the_faults_and_every_kind_is_among_them():
    first, again, other = (faults.plan(Random(seed), len(faults.KINDS)) for seed in (1, 1, 2))
    assert first == again != other
    assert {fault.cause for fault in first} == set(faults.KINDS)
