from collections import Counter

import pytest

from semel.core.errors import ConfigError
from tests.operations.simulated import Desk, names, shop


def fail_hourly(desk, ids):
    for id in ids:
        desk.advance("1h")
        desk.broken.add(str(id))
        desk.send({"id": id, "even": id % 2 == 0}, key=str(id))
        desk.run()
    desk.broken = set()


@pytest.mark.parametrize("options", [{}, {"partitioned": True}])
@pytest.mark.parametrize(
    ("asked", "resumed"),
    [
        ({"since": "210m", "until": "90m"}, [2, 3]),
        ({"where": "even"}, [0, 2, 4]),
        ({"until": "150m", "where": lambda event: event.value["id"] > 0}, [1, 2]),
        ({"resume": False}, []),
    ],
)
def test_only_the_chosen_events_resume_and_no_position_moves(options, asked, resumed):
    with Desk(shop(**options)) as desk:
        fail_hourly(desk, range(6))
        desk.stop()
        desk.replay(**asked)
        desk.run()
        assert sorted(desk.emailed) == names(resumed)
        assert desk.outcomes().count("duplicate") == (0 if resumed else 6)
        assert desk.replay_outcome().calls == {"save": len(resumed), "email": len(resumed)}


def test_an_end_in_offsets_is_not_included():
    with Desk(shop(app={"partitions": 1})) as desk:
        fail_hourly(desk, range(4))
        desk.replay("0@1", until="0@3")
        desk.run()
        assert sorted(desk.emailed) == ["1", "2"]


def test_a_rate_holds_in_all_partitions_together_and_outlasts_a_crash():
    with Desk(shop()) as desk:
        desk.broken = set(names(range(60)))
        desk.publish_ids(range(60))
        desk.run()
        times = []
        desk.broken = set()
        desk.replace("email", lambda event: times.append((desk.now.timestamp(), event.key[0])))
        began = desk.now.timestamp()
        desk.replay(rate="1/s")
        desk.crash("before_call", "save", nth=20, keep_disk=False)
        desk.run()
        assert len({id for _, id in times}) == len(times) >= 57  # a crash may leave a call of each partition in doubt
        assert all(at - began >= number for number, (at, _) in enumerate(times[3:]))


def test_items_are_filtered_one_by_one():
    with Desk(shop(split="items")) as desk:
        desk.broken = set(names(range(4)))
        desk.publish({"items": [{"id": id} for id in range(4)]}, {"items": []}, {"items": 1})
        desk.run()
        desk.broken = set()
        assert +Counter(desk.preview_replay(until="latest").verdicts) == {"resumed": 4, "skipped": 1, "invalid": 1}
        desk.replay(where="id >= `2`")
        desk.run()
        assert sorted(desk.emailed) == ["2", "3"]


def test_what_is_from_before_the_start_or_an_earlier_key_version_does_not_run():
    with Desk(shop(start="latest")) as desk:
        desk.publish_ids([1, 2])
        desk.run()
        desk.publish_ids([3])
        desk.run()
        desk.deploy(shop(start="latest", key_version=2))
        with pytest.raises(ConfigError, match="yet to run with this key_version"):
            desk.replay(until="latest")
        desk.run()
        desk.replay(until="latest")
        desk.run()
        assert (desk.emailed, +Counter(desk.replay_outcome().verdicts)) == (["3"], {"too_old": 3})


def test_what_is_unread_is_left_to_the_pipeline():
    with Desk(shop()) as desk:
        fail_hourly(desk, [1])
        desk.stop()
        desk.publish_ids([2, 3])
        assert desk.preview_replay(rate="5/s").calls == {"save": 1, "email": 1}
        desk.replay(rate="5/s")
        desk.run()
        assert (sorted(desk.emailed), desk.replay_outcome().calls["email"]) == (["1", "2", "3"], 1)


def test_erased_events_are_not_handed_over():
    with Desk(shop(order_by="lane")) as desk:
        desk.broken = {"1", "2"}
        desk.send({"id": 1, "lane": "ann", "note": "marker"}, {"id": 2, "lane": "bob"})
        desk.run()
        desk.erase(lane="ann")
        desk.run()
        desk.broken = set()
        assert +Counter(desk.preview_replay().verdicts) == {"erased": 1, "resumed": 1}
        desk.replay(until="latest")
        desk.run()
        [item] = [each.value for part in desk.log.records("shop-orders-repairs").values() for each in part]
        assert (desk.emailed, b"marker" in item) == (["2"], False)
        assert +Counter(desk.replay_outcome().verdicts) == {"erased": 1, "resumed": 1}


def test_a_filter_is_stored_nowhere():
    with Desk(shop()) as desk:
        fail_hourly(desk, [1])
        desk.replay(where="id != 'ann@example.com'")
        desk.run()
        stored = [each.value or b"" for part in desk.log._partitions.values() for each in part.records]
        assert desk.emailed == ["1"] and not any(b"ann@example.com" in value for value in stored)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"until": "soon"}, '--to: "soon" will not do'),
        ({"since": "1h", "until": "2h"}, "is not after"),
        ({"until": "earliest"}, "is not after"),
        ({"until": "9@1"}, "does not read orders/9"),
        ({"since": "latest", "resume": False}, "only steps over lost offsets"),
        ({"where": "id =="}, '--where: "id =="'),
        ({"where": ""}, "--where"),
        ({"where": "result('save')"}, "cannot use result"),
        ({"where": "length(id) > `0`"}, r"That was at orders/\d@0"),
        ({"rate": "fast"}, "such as"),
        ({"rate": "0/s"}, "such as"),
    ],
)
def test_bounds_that_make_no_sense_are_refused_and_start_nothing(asked, message):
    with Desk(shop()) as desk:
        fail_hourly(desk, [1])
        with pytest.raises(ConfigError, match=message):
            desk.replay(**asked)
        desk.run()
        assert desk.emailed == []
