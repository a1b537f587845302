"""Workers come, go, freeze and die, and no effect is repeated."""

from tests.faults.rig import once
from tests.support.workers import LONG_SESSION


def anywhere(partitions, shift=0):
    return lambda index, _: (index + shift) % partitions


def test_a_second_worker_joining_under_load_repeats_nothing(rig, kafka):
    # faust-streaming/faust#502, confluentinc/confluent-kafka-python#1481
    rig.pipeline("p", rig.unsafe("p", concurrency=8), partitions=4)
    rig.send_ids("p", range(200), partition=anywhere(4))
    rig.sink.slow.update(f"/p/{id}" for id in range(50, 200))
    first = rig.start(session=LONG_SESSION)
    rig.until(lambda: any(call.path in rig.sink.slow for call in rig.calls("p")))
    second = rig.start(disk="b", session=LONG_SESSION)
    rig.until(lambda: len(kafka.members(rig.name)) == 2)
    assert len(rig.effects("p")) < 200
    rig.sink.slow.clear()
    rig.until(lambda: "runs partitions" in second.log, "the rebalance to end")

    # Each key now has a copy in every source partition, and so with both workers.
    for shift in (1, 2, 3):
        rig.send_ids("p", range(200), partition=anywhere(4, shift))
    rig.until_audited("completed", p=200)
    rig.until_audited("duplicate", p=600)
    rig.stop(first, second)
    assert rig.effects("p") == once(range(200))
    assert rig.outcomes("p") == {"completed": 200, "duplicate": 600}
    assert len({record["run"] for record in rig.audit()}) == 2


def test_a_kill_half_way_leaves_one_effect_for_each_key(rig):
    # faust-streaming/faust#517
    rig.pipeline("p", rig.keyed("p"), partitions=2)
    rig.send_ids("p", range(500), partition=anywhere(2))
    rig.sink.slow.update(f"/p/{id}" for id in range(250, 500))
    worker = rig.start()
    rig.until(lambda: sum(call.path in rig.sink.slow for call in rig.calls("p")) == 16, "every call to be waiting")
    worker.kill()
    rig.sink.slow.clear()
    rig.run()
    assert len(rig.calls("p")) > 500  # The calls that the kill cut short were made again.
    assert rig.effects("p") == once(range(500))
    assert rig.outcomes("p")["completed"] == 500


def test_clean_restarts_without_input_do_nothing(rig):
    # faust-streaming/faust#48
    rig.pipeline("p")
    rig.send_ids("p", range(3))
    rig.run()
    audit = rig.audit()
    for _ in range(3):
        rig.run()
    assert rig.effects("p") == once(range(3))
    assert rig.committed("p") == {0: 3}
    assert rig.audit() == audit


def test_a_worker_that_joins_and_leaves_during_a_slow_call_repeats_nothing(rig, kafka):
    # confluentinc/parallel-consumer#777
    rig.pipeline("p", rig.keyed("p"), partitions=2)
    rig.send_ids("p", ["slow"])
    rig.sink.slow.add("/p/slow")
    first = rig.start(session=LONG_SESSION)
    rig.until(lambda: rig.calls("p"))
    second = rig.start(disk="b")
    rig.until(lambda: len(kafka.members(rig.name)) == 2)
    second.kill()
    rig.sink.slow.clear()
    rig.send_ids("p", ["slow", "later"])
    rig.until_audited("completed", p=2)
    rig.stop(first)
    assert [call.path for call in rig.calls("p")] == ["/p/slow", "/p/later"]


def test_a_worker_that_lost_its_partition_during_a_call_records_nothing(rig, kafka):
    rig.pipeline("p", rig.keyed("p"))
    rig.send_ids("p", ["slow"])
    rig.sink.slow.add("/p/slow")
    first = rig.start()
    rig.until(lambda: rig.calls("p"))
    first.freeze()
    rig.sink.slow.clear()
    rig.run(disk="b")
    [by_second] = rig.audit("p", "completed")

    first.thaw()
    rig.send_ids("p", ["slow", "later"])
    rig.until_audited("completed", p=2)
    rig.stop(first)
    call, repeat = rig.calls("p", "slow")
    assert call.headers["Idempotency-Key"] == repeat.headers["Idempotency-Key"]
    assert rig.effects("p") == once(["slow", "later"])
    assert [record for record in rig.audit("p", "completed") if record["key"] == ["slow"]] == [by_second]
