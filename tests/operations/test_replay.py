import asyncio
from collections import Counter

import pytest

from semel.core.errors import ConfigError, SemelError
from semel.log import EARLIEST, LATEST, TopicPartition
from tests.operations.simulated import Desk, names, shop


@pytest.mark.parametrize("options", [{}, {"order_by": "id", "on_failure": "continue"}, {"partitioned": True}])
def test_a_dry_run_changes_nothing_and_counts_what_the_replay_then_does(options):
    app = shop(when="kind != 'noise'", compare="total", **options)
    with Desk(app) as desk:
        desk.publish_ids(range(100, 105))
        desk.run()
        desk.advance("3d")
        desk.broken = {"1", "2"}
        desk.publish_ids(range(10))
        desk.publish({"id": 0, "total": 9}, {"id": 50, "kind": "noise"}, b"{", {"id": 3})
        desk.run()
        desk.forget(4, allow_repeat=True)
        desk.run()
        desk.stop()
        desk.broken = set()
        desk.publish_ids([20, 21])
        desk.publish_ids([20])

        written = {place: partition.end for place, partition in desk.log._partitions.items()}
        would = desk.dry_run()
        assert written == {place: partition.end for place, partition in desk.log._partitions.items()}
        assert would == {
            "run": 3,
            "resumed": 2,
            "duplicate": 9,
            "too_old": 5,
            "skipped": 1,
            "conflict": 1,
            "invalid": 1,
        }

        before, emails = Counter(desk.outcomes()), len(desk.emailed)
        desk.replay()
        desk.run()
        did = Counter(desk.outcomes()) - before
        did["resumed"], did["run"] = did["retrying"], did["completed"] - did["retrying"]
        assert {verdict: did[verdict] for verdict in would} == would
        assert sorted(desk.emailed[emails:]) == names([1, 2, 4, 20, 21])


def test_a_dry_run_counts_items_and_knows_of_a_raised_key_version():
    with Desk(shop(split="items")) as desk:
        desk.publish({"items": [{"id": 1}, {"id": 2}, {"id": 1}]})
        desk.run()
        assert desk.dry_run()["duplicate"] == 3
        desk.deploy(shop(split="items", key_version=2))
        assert +Counter(desk.dry_run()) == {"too_old": 1}


@pytest.mark.parametrize("then", [[], [{"id": 2, "lane": "a"}]], ids=["its entry is gone", "another has its place"])
def test_a_dry_run_takes_an_event_that_ends_between_the_two_changelogs_for_a_duplicate(then):
    with Desk(shop(order_by="lane", app={"partitions": 1})) as desk:
        desk.broken = {"1", "2"}
        desk.publish({"id": 1, "lane": "a"})
        desk.run()
        seen = desk.log._partition(TopicPartition(desk.settings.seen_topic("orders"), 0))
        earlier = list(seen.records)
        desk.discard(1)
        desk.run()
        desk.publish(*then)
        desk.run()
        seen.records = earlier
        assert +Counter(desk.dry_run()) == +Counter(duplicate=1, run=len(then))


def test_a_live_replay_is_applied_once_audited_and_followed_to_its_end():
    with Desk(shop()) as desk:
        desk.publish_ids(range(9))
        desk.run()
        replay = desk.start_replay(by="ann", reason="a check")
        assert desk.wait(replay.advance(desk.log)) == (False, 0, 9, False)
        desk.run()
        assert desk.wait(replay.advance(desk.log)) == (True, 9, 9, True)

        [(control, [command])] = desk.log.records("shop-control").items()
        desk.log.write({control: [(None, command.value, ())]})
        desk.crash(keep_disk=False)
        desk.run()
        assert desk.outcomes().count("duplicate") == 9
        replays = [(r["by"], r["reason"], r["source"]["offset"]) for r in desk.audit() if r["outcome"] == "replay"]
        assert replays == [("ann", "a check", 0)] * 3
        assert sorted(desk.emailed) == names(range(9))


@pytest.mark.parametrize(("since", "again"), [("90m", [2, 3]), ("30m ago", [3]), ("orders/0@1", [2, 3]), ("0@2", [3])])
def test_a_replay_begins_where_it_is_told(since, again):
    with Desk(shop(app={"partitions": 1})) as desk:
        for id in (1, 2, 3):
            desk.advance("1h")
            desk.send({"id": id})
            desk.run()
        desk.replay(since)
        desk.run()
        assert [record["key"][0] for record in desk.audit() if record["outcome"] == "duplicate"] == names(again)


def test_a_replay_never_skips_a_record():
    with Desk(shop(app={"partitions": 1})) as desk:
        desk.send({"id": 1})
        desk.run()
        desk.stop()
        desk.send({"id": 2}, {"id": 3})
        with pytest.raises(ConfigError, match="skips no record, so give orders/0 an offset up to 1"):
            desk.replay("0@3")
        desk.replay("earliest")
        desk.replay("latest")  # it must not undo the one before it either
        desk.run()
        assert sorted(desk.emailed) == ["1", "2", "3"]
        assert desk.outcomes(1).count("duplicate") == 1


def test_a_replay_goes_on_after_lost_offsets_and_audits_them():
    with Desk(shop(app={"partitions": 1})) as desk:
        desk.run()
        desk.stop()
        desk.publish_ids(range(5))
        desk.wait(desk.log.purge({TopicPartition("orders", 0): 3}))
        with pytest.raises(SemelError, match="offsets 0 to 2 were deleted"):
            desk.run()
        desk.replay("latest")
        desk.run()
        assert sorted(desk.emailed) == ["3", "4"]
        assert [r["error"] for r in desk.audit() if r["outcome"] == "replay"] == ["offsets 0 to 2 were lost"]


def test_a_replay_routes_again_what_the_lane_topic_lost():
    with Desk(shop(app={"partitions": 1})) as desk:
        desk.send({"id": 1}, {"id": 2})
        desk.crash("after_routing")
        desk.wait(desk.log.purge(desk.ends("shop-orders-lanes")))
        with pytest.raises(SemelError, match="has stopped reading shop-orders-lanes/0"):
            desk.run()
        desk.replay()
        desk.run()
        assert sorted(desk.emailed) == ["1", "2"]


@pytest.mark.parametrize(("bound", "on_the_way_out", "on_the_way_back"), [(LATEST, 0, 90), (EARLIEST, 90, 0)])
def test_a_lane_topic_that_moves_on_while_its_bounds_are_asked_has_lost_nothing(bound, on_the_way_out, on_the_way_back):
    with Desk(shop()) as desk:
        desk.publish_ids(range(30))
        desk.run()
        replay, offsets = desk.start_replay(), desk.log.offsets

        async def slow_for_one_partition(places, at):
            if at != bound or set(places) != {TopicPartition("orders", 0), TopicPartition("shop-orders-lanes", 0)}:
                return await offsets(places, at)
            await asyncio.sleep(on_the_way_out)
            return await asyncio.sleep(on_the_way_back, await offsets(places, at))

        desk.log.offsets = slow_for_one_partition
        desk.run()
        assert desk.wait(replay.advance(desk.log)).finished
        assert Counter(desk.outcomes()) == {"completed": 30, "step_done": 60, "replay": 3, "duplicate": 30}


@pytest.mark.parametrize(
    ("since", "message"),
    [("12", "will not do"), ("2026-03-01T09:00", "will not do"), ("0@0,0@0", "twice"), ("9@0", "not read orders/9")],
)
def test_a_start_that_makes_no_sense_is_refused(since, message):
    with Desk(shop()) as desk, pytest.raises(ConfigError, match=message):
        desk.replay(since)
