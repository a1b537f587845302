"""A change that would make old keys look new is refused, and `key_version` is the way forward."""

from contextlib import contextmanager

import pytest
from confluent_kafka import Producer

from tests.faults.rig import ROUTES, once

OLD = [{"id": id, "shop": "x"} for id in range(3)]


@pytest.fixture(scope="module")
def used(module_rig):
    module_rig.pipeline("p", module_rig.unsafe("p"))
    module_rig.send("p", *OLD)
    module_rig.run()
    module_rig.send("p", *OLD)
    return module_rig


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"key": ["shop", "id"]}, "key changed from id to shop, id"),
        ({"order_by": "shop"}, "order_by changed from none to shop"),
        ({"partitioned": True}, "partitioned = true changed"),
    ],
    ids=["key", "order_by", "partitioned"],
)
def test_a_changed_definition_is_refused_even_on_an_empty_disk(used, monkeypatch, change, said):
    monkeypatch.setitem(used.pipelines, "p", used.pipelines["p"] | change)
    log = used.run(disk=next(iter(change)), exit_code=2)
    assert said in log
    assert "key_version = 2" in log
    assert "Traceback" not in log
    assert used.effects("p") == once(range(3))


def test_under_a_new_key_version_records_read_before_never_run_again(rig):
    for route, partitioned in ROUTES.items():
        rig.pipeline(route, rig.unsafe(route, "{shop}-{id}"), partitioned=partitioned, partitions=2)
        rig.send(route, *OLD, partition=lambda index, _: index % 2)
    rig.run()
    for route in ROUTES:
        rig.pipelines[route] |= {"key": ["shop", "id"], "key_version": 2}
        rig.send(route, *[{"id": 0, "shop": "y"}] * 2, partition=0)
        rig.rewind(route)
    rig.run()
    for route in ROUTES:
        assert rig.effects(route) == once(["x-0", "x-1", "x-2", "y-0"])
        assert rig.outcomes(route) == {"completed": 4, "too_old": 3, "duplicate": 1}

    rig.pipelines["routed"] |= {"key": "id", "key_version": 1}
    assert "It cannot go back" in rig.run(exit_code=2)


@contextmanager
def unreadable(kafka, topic):
    """An open transaction hides whatever is written to a topic after it."""
    producer = Producer(kafka.config | {"transactional.id": topic})
    producer.list_topics(topic, timeout=60)
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, b"aborted", partition=0)
    producer.flush(60)
    yield
    producer.abort_transaction(60)


def leave_in_the_lane_topic(rig, act):
    """Stop a worker that has routed what `act` gave it to read, and has decided none of it."""
    lanes = f"{rig.name}-p-lanes"
    with unreadable(rig.kafka, lanes):
        act()
        worker = rig.start()
        rig.until(lambda: rig.committed("p") == {0: rig.kafka.bounds(rig.topic("p"))[1]})
        rig.stop(worker)


def test_routed_records_are_not_lost_when_a_pipeline_becomes_partitioned(rig):
    pipeline = rig.pipeline("p", rig.unsafe("p"))
    rig.run()
    leave_in_the_lane_topic(rig, lambda: rig.send("p", *OLD))
    assert rig.calls("p") == []

    pipeline |= {"partitioned": True, "key_version": 2}
    if rig.start("--until-idle").wait() != 0:  # Refusing the change until they have run will do too.
        pipeline |= {"partitioned": False, "key_version": 1}
        rig.run()
    assert rig.effects("p") == once(range(3))


def test_a_record_routed_twice_does_not_run_again_under_a_new_key_version(rig):
    pipeline = rig.pipeline("p", rig.unsafe("p"))
    rig.send("p", *OLD)
    rig.run()
    leave_in_the_lane_topic(rig, lambda: rig.rewind("p"))

    pipeline |= {"key": ["shop", "id"], "key_version": 2}
    rig.run()
    assert rig.effects("p") == once(range(3))
    assert rig.outcomes("p") == {"completed": 3, "too_old": 3}


def test_a_changelog_with_another_partition_count_is_refused(rig, kafka):
    # robinhood/faust#325
    rig.pipeline("p", partitioned=True, partitions=3)
    kafka.create(rig.changelog("p"), 8, cleanup_policy="compact")
    rig.send_ids("p", [1])
    log = rig.run(exit_code=2)
    assert f'"{rig.changelog("p")}" has 8 partitions' in log
    assert f'"{rig.topic("p")}" has 3' in log
    assert rig.calls("p") == []
