"""A `partitioned` pipeline whose source has grown, on the engine in memory."""

import asyncio
import hashlib
from unittest.mock import AsyncMock

import pytest

import semel
from semel.core.errors import ConfigError, SemelError
from semel.engine.schedule.growth import Growth
from semel.log import LATEST
from semel.log.partitioners import PARTITIONERS, chances
from tests.repartition.story import check_the_rest, live_through
from tests.repartition.yard import Yard, once, order, repartition_of, shop

LANES = [f"lane{n}" for n in range(12)]


def own_hash(key, partitions):
    return hashlib.sha256(key).digest()[0] % partitions


def row(name, **more):
    return [order(f"{name}-{lane}", lane, **more) for lane in LANES]


def ids(*names):
    return [each["id"] for name in names for each in row(name)]


def grow_with_work_left(yard):
    """Each lane has a finished event, a failed one, and an unread one from before the growth and from after it."""
    yard.trouble = {("charge", id): semel.Hold("look") for id in ids("open")}
    yard.publish(*row("done", version=5), *row("open"))
    yard.run()
    yard.stop()
    yard.wait(yard.log.purge(yard.wait(yard.log.offsets(yard.log.records("orders"), LATEST))))
    yard.publish(*row("before", invoice="shared"))
    yard.log.grow("orders", 5)
    yard.publish(*row("after"), *row("before", invoice="shared"), *row("open"))


def finish(yard):
    yard.publish(*row("done"), *row("stale", version=4), *row("after"))
    yard.run()
    for id in ids("open"):
        yard.release(id)
    yard.run()
    yard.publish(*row("billed", invoice="shared"), *row("open"), *row("before"))
    yard.rewind()
    yard.run()


@pytest.mark.parametrize("name", PARTITIONERS)
def test_with_a_known_partitioner_keys_lanes_and_their_state_all_hold(name):
    with Yard(partitions=2, partitioned=True, partitioner=PARTITIONERS[name]) as yard:
        grow_with_work_left(yard)
        with pytest.raises(ConfigError, match="`semel repartition orders --partitions 5`"):
            yard.run()
        assert "went from 2 partitions to 5. Stop the workers" in yard.holdups()[0].cause
        with pytest.raises(ConfigError, match="which has 5"):
            yard.repartition(4)
        summary = yard.repartition(5)
        assert summary.partitioner == name and summary.moved > 0
        finish(yard)
        assert yard.lanes == {lane: [f"{n}-{lane}" for n in ("done", "open", "before", "after")] for lane in LANES}


def test_with_an_unknown_partitioner_no_key_runs_twice():
    with Yard(partitions=2, partitioned=True, partitioner=own_hash) as yard:
        grow_with_work_left(yard)
        assert yard.repartition(5).partitioner is None
        finish(yard)
        assert yard.effects["save"] == once(ids("done", "open", "before", "after", "billed"))


def test_a_second_growth_before_any_worker_has_run_loses_no_unread_event():
    with Yard(partitions=2, partitioned=True, partitioner=own_hash) as yard:
        grow_with_work_left(yard)
        yard.repartition(5)
        yard.log.grow("orders", 7)
        yard.repartition(7)
        finish(yard)
        assert yard.effects["save"] == once(ids("done", "open", "before", "after", "billed"))


@pytest.mark.parametrize("partitioner", [PARTITIONERS["murmur2"], own_hash])
@pytest.mark.parametrize("copies", [1, 100], ids=["trickle", "backlog"])
def test_a_growth_under_a_running_worker_doubles_nothing(partitioner, copies):
    with Yard(partitions=2, partitioned=True, partitioner=partitioner) as yard:
        yard.publish(*row("done"))
        yard.run()
        yard.log.grow("orders", 3)
        yard.publish(*row("done") * copies, *row("new"))
        with pytest.raises(ConfigError, match="went from 2 partitions to 3"):
            yard.advance("10s")
        assert yard.effects["save"] == once(ids("done"))
        yard.repartition(3)
        yard.run()
        assert yard.effects["save"] == yard.emailed == once(ids("done", "new"))


@pytest.mark.parametrize("partitioner", [PARTITIONERS["murmur2"], own_hash])
def test_copies_that_an_earlier_release_took_for_new_after_the_growth_do_not_go_on(partitioner, monkeypatch):
    monkeypatch.setattr(Growth, "rule_out", AsyncMock())
    with Yard(partitions=2, partitioned=True, partitioner=partitioner) as yard:
        yard.publish(*row("done"))
        yard.run()
        yard.pause(tag="outreach")
        yard.publish(*row("open"))
        yard.run()
        yard.log.grow("orders", 3)
        yard.publish(*row("done"), *row("open"))
        assert yard.repartition(3).dropped > 0
        assert sorted(event.key[0] for event in yard.open_events()) == sorted(ids("open"))
        yard.resume(tag="outreach")
        yard.run()
        assert yard.emailed == once(ids("done", "open"))
        assert yard.open_events() == []


@pytest.mark.parametrize("partitioner", [PARTITIONERS["murmur2"], own_hash])
def test_an_event_that_is_open_for_longer_than_remember_outlasts_the_next_growth(partitioner):
    with Yard(partitions=2, partitioned=True, partitioner=partitioner) as yard:
        yard.trouble = {("charge", id): semel.Hold("look") for id in ids("open")}
        yard.stop()
        yard.publish(*row("open"))
        yard.log.grow("orders", 5)
        yard.repartition(5)
        yard.wait(asyncio.sleep(12 * 3600))
        yard.publish(*row("open"))  # which the other partitions remember for longer than its own was told to
        yard.run()
        yard.advance("20h")
        yard.stop()
        yard.log.grow("orders", 7)
        assert yard.repartition(7).dropped == 0
        for id in ids("open"):
            yard.release(id)
        yard.run()
        assert yard.emailed == once(ids("open"))


@pytest.mark.parametrize("cause", ["one partition", "no records"])
def test_a_partitioner_is_asked_for_where_the_records_fit_several(cause):
    with Yard(partitions=1 + (cause == "no records"), partitioned=True, partitioner=PARTITIONERS["crc32"]) as yard:
        yard.trouble = {("charge", id): semel.Hold("look") for id in ids("open")}
        yard.publish(*row("open"))
        yard.run()
        yard.stop()
        if cause == "no records":
            yard.wait(yard.log.purge(yard.wait(yard.log.offsets(yard.log.records("orders"), LATEST))))
        yard.log.grow("orders", 4)
        before = yard.kafka()
        with pytest.raises(ConfigError, match=r"too few to tell .* --partitioner: murmur2"):
            yard.repartition(4)
        assert yard.kafka() == before
        yard.repartition(4, partitioner="crc32")
        yard.publish(*row("later"))
        yard.run()
        for id in ids("open"):
            yard.release(id)
        yard.run()
        assert yard.lanes == {lane: [f"open-{lane}", f"later-{lane}"] for lane in LANES}


def test_no_partitioner_is_needed_with_nothing_unfinished_and_a_wrong_one_is_refused():
    with Yard(partitions=1, partitioned=True) as yard:
        yard.publish(*row("done"))
        yard.run()
        yard.log.grow("orders", 3)
        assert yard.repartition(3).partitioner is None
        yard.publish(*row("new"))
        yard.log.grow("orders", 4)
        with pytest.raises(ConfigError, match="--partitioner: crc32 did not place"):
            yard.repartition(4, partitioner="crc32")


def test_a_few_keys_are_seldom_sure_evidence_for_a_partitioner_that_did_not_place_them():
    trials = [[(key := f"{n}-{m}".encode(), own_hash(key, 2)) for m in range(1 + n % 12)] for n in range(600)]
    assert sum(min(chances(samples, 2, 5).values(), default=1) < 0.01 for samples in trials) < 12


def test_a_guards_latest_state_wins_over_its_copies_at_the_next_growth():
    with Yard(partitions=2, partitioned=True) as yard:
        for count, version in (3, 9), (4, 10):  # as text, the later state is the smaller
            yard.publish(*row(f"v{version}", version=version))
            yard.run()
            yard.log.grow("orders", count)
            yard.repartition(count)
        yard.publish(*row("stale", version=10))
        yard.run()
        assert yard.emailed == once(ids("v9", "v10"))


def test_without_partitioned_it_keeps_its_keys_and_is_routed_whatever_the_partitioner():
    with Yard(partitions=2, partitioned=True, partitioner=own_hash) as yard:
        live_through(yard, routed=False)
        yard.log.grow("orders", 5)
        yard._pipelines["orders"].partitioned = False
        with pytest.raises(ConfigError, match="move the keys with `semel repartition orders --partitions 2`"):
            yard.run()
        yard.repartition(2)
        check_the_rest(yard)


@pytest.mark.parametrize("known", [True, False])
def test_a_rerun_from_before_the_growth_follows_its_lane_or_says_that_it_cannot(known):
    with Yard(partitions=2, partitioned=True, partitioner=PARTITIONERS["crc32"] if known else own_hash) as yard:
        yard.publish(*row("old"))
        yard.run()
        yard.log.grow("orders", 5)
        yard.repartition(5)
        yard.publish(*row("new"))
        yard.run()
        yard.saved.clear()
        if not known:
            with pytest.raises(SemelError, match="from before the topic grew"):
                yard.rerun("save", where="starts_with(id, 'old')")
            return
        yard.rerun("save", where="starts_with(id, 'old')")
        yard.run()
        assert all([id for id in yard.saved if id.endswith(lane)] == [f"old-{lane}", f"new-{lane}"] for lane in LANES)


def test_a_repair_that_no_worker_can_finish_is_stopped_and_named():
    with Yard(shop(2, partitioned=True)) as yard:
        yard.publish(*row("a"))
        yard.run()
        yard.rerun("save", rate="1/s")
        yard.crash("after_effect", "save", nth=3)
        yard.stop()
        yard.log.grow("orders", 3)
        [id] = yard.wait(repartition_of(yard, 3).preview()).stopped_repairs
        yard.repartition(3)
        yard.run()
        assert [(each["id"], each["state"]) for each in yard.repairs()] == [(id, "stopped")]
        assert yard.open_events() == []
        assert yard.rerun("save") == {"save": 12}
