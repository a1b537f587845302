"""A commit may pass an unfinished event only because the ledger holds it: it outlives SIGKILL and a lost disk."""

from types import SimpleNamespace

import pytest

from tests.faults.rig import ROUTES, once
from tests.faults.sink import Sink
from tests.support.workers import LONG_SESSION

FINISHED = {0, 7, 22}


def send_with_gaps(rig, pipeline):
    """Events at offsets 0, 1, 5 and 9, with aborted ones between them."""
    for ids in ([0, 1], [5]):
        rig.send_ids(pipeline, ids)
        rig.abort(rig.topic(pipeline), [b'{"id": "aborted"}'] * 2)
    rig.send_ids(pipeline, [9])


@pytest.fixture(scope="module")
def crash(module_rig):
    """A worker is killed with calls in flight, and another starts on an empty disk."""
    rig, sink = module_rig, module_rig.sink
    down = Sink()
    for route, partitioned in ROUTES.items():
        rig.pipeline(route, partitioned=partitioned)
        rig.send_ids(route, range(40))
        sink.script[f"/{route}/40"] = [sink.hang]
    rig.pipeline("first", partitioned=True)
    rig.send_ids("first", range(4))
    rig.pipeline("crowd", rig.put("crowd", concurrency=30), partitioned=True)
    rig.send_ids("crowd", range(30))
    for pipeline in ("gaps", "gaps_slow"):
        rig.pipeline(pipeline, partitioned=True)
        send_with_gaps(rig, pipeline)
    for path in ["/first/0", "/gaps_slow/5", *(f"/crowd/{id}" for id in range(30) if id not in FINISHED)]:
        sink.script[path] = [sink.hang]
    rig.pipeline("down", rig.put("down", url=down.url + "/{id}"))
    rig.send_ids("down", ["e1"])

    for pipeline in rig.pipelines.values():
        pipeline["steps"][0]["timeout"] = "5m"  # Only the kill ends a call that hangs.

    worker = rig.start(session=LONG_SESSION)
    rig.until(lambda: all(rig.committed(route) == {0: 40} for route in ROUTES))
    for route in ROUTES:
        rig.send_ids(route, range(40, 45))
    rig.until_audited("completed", routed=44, partitioned=44, first=3, crowd=3, gaps=4, gaps_slow=3)
    rig.until(lambda: not any(sink.script.values()))
    ends = dict.fromkeys(ROUTES, 45) | {"gaps": 10, "down": 1}
    rig.until(lambda: all(rig.committed(pipeline) == {0: end} for pipeline, end in ends.items()), f"offsets {ends}")
    worker.kill()
    before = {pipeline: rig.effects(pipeline) for pipeline in rig.pipelines}
    committed = {pipeline: rig.committed(pipeline) for pipeline in rig.pipelines}

    rig.lose()
    for route in ROUTES:
        rig.send_ids(route, range(41, 45))
    with down:
        rig.run()
    return SimpleNamespace(rig=rig, before=before, committed=committed, down=down)


@pytest.mark.parametrize("route", ROUTES)
def test_a_slow_event_that_the_offset_passed_is_delivered_after_a_crash(crash, route):
    # faust-streaming/faust#606
    assert crash.committed[route] == {0: 45}
    assert crash.before[route] == once(set(range(45)) - {40})
    assert crash.rig.effects(route) == once(range(45))
    assert crash.rig.outcomes(route) == {"completed": 45, "duplicate": 4}


def test_a_slow_event_at_offset_zero_of_a_new_group_is_not_lost(crash):
    # robinhood/faust#682
    assert crash.before["first"] == once([1, 2, 3])
    assert crash.rig.effects("first") == once(range(4))


def test_a_few_finished_events_do_not_acknowledge_the_many_around_them(crash):
    # robinhood/faust#355
    assert crash.before["crowd"] == once(FINISHED)
    assert crash.rig.effects("crowd") == once(range(30))


def test_commits_do_not_stall_at_gaps_in_the_offsets(crash):
    # faust-streaming/faust#378
    assert crash.committed["gaps"] == {0: 10}
    assert crash.rig.effects("gaps") == once([0, 1, 5, 9])


def test_a_slow_event_between_gaps_is_not_lost(crash):
    assert crash.before["gaps_slow"] == once([0, 1, 9])
    assert crash.rig.effects("gaps_slow") == once([0, 1, 5, 9])
    assert crash.rig.committed("gaps_slow") == {0: 10}


def test_an_event_read_while_its_sink_was_down_is_applied_after_a_crash(crash):
    assert [request.path for request in crash.down.requests] == ["/e1"]


def test_an_event_fetched_but_not_begun_goes_to_the_next_owner(rig):
    # confluentinc/parallel-consumer#826
    rig.pipeline("p", rig.unsafe("p", concurrency=1), partitioned=True)
    rig.send_ids("p", range(13))
    rig.sink.slow.add("/p/11")
    worker = rig.start(session=LONG_SESSION)
    rig.until(lambda: rig.calls("p", 11) and rig.committed("p") == {0: 13})
    worker.terminate()
    rig.until(lambda: "Stopping" in worker.log)
    rig.sink.slow.clear()
    assert worker.wait() == 0
    assert rig.effects("p") == once(range(12))

    rig.run(disk="b")
    assert rig.effects("p") == once(range(13))
    assert rig.outcomes("p") == {"completed": 13}


def test_no_offset_is_committed_ahead_of_its_changelog_record(rig, kafka):
    # robinhood/faust#340
    rig.pipeline("p", partitioned=True)
    worker = rig.start()
    rig.until_owned()
    limit = kafka.settings(rig.changelog("p"))["max.message.bytes"]
    kafka.alter(rig.changelog("p"), max_message_bytes=10)
    rig.send_ids("p", range(50))
    rig.until(lambda: rig.calls("p") and ("Trying again" in worker.log or not worker.running))
    worker.kill()
    assert rig.committed("p") == {0: 0}
    assert rig.audit() == []

    kafka.alter(rig.changelog("p"), max_message_bytes=limit)
    rig.lose()
    rig.run()
    assert set(rig.effects("p")) == set(once(range(50)))  # A PUT may be repeated.
    assert rig.outcomes("p") == {"completed": 50}
    assert rig.keys_in_changelog("p") == 50
