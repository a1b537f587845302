"""A call whose outcome nobody saw is made again if that is safe, and is otherwise `in_doubt`."""

import pytest

from tests.faults.rig import once
from tests.faults.sink import answer


@pytest.fixture(scope="module")
def app(module_rig):
    """A worker meets the faults and is killed. Another starts on an empty disk, and every event comes again."""
    rig, sink = module_rig, module_rig.sink

    def case(name, step, *script):
        rig.pipeline(name, step)
        rig.send_ids(name, ["p-1"])
        sink.script[f"/{name}/p-1"] = list(script)

    case("put", rig.put("put"), sink.hang)
    case("claimed", rig.keyed("claimed"), sink.hang)
    case("claimed_unsafe", rig.unsafe("claimed_unsafe"), sink.apply_and_hang)
    case("late", rig.keyed("late", timeout="2s"), sink.apply_and_hang)
    case("late_unsafe", rig.unsafe("late_unsafe", timeout="2s"), sink.apply_and_hang)
    # Until the kill, no retry gets through.
    case("dropped", rig.keyed("dropped"), sink.apply_and_drop, *[answer(429, {"Retry-After": "1"})] * 100)

    worker = rig.start()
    rig.until_audited("completed", late=1)
    rig.until_audited("in_doubt", late_unsafe=1)
    rig.until_audited("retrying", dropped=1)
    rig.until(lambda: all(map(rig.calls, rig.pipelines)))
    # A record whose position was not committed would be routed again, and be one more duplicate.
    rig.until(lambda: all(rig.committed(pipeline) == {0: 1} for pipeline in rig.pipelines))
    worker.kill()
    sink.script.clear()
    rig.lose()
    for pipeline in rig.pipelines:
        rig.send_ids(pipeline, ["p-1"])
    rig.run()
    return rig


@pytest.mark.parametrize("pipeline", ["put", "claimed"])
def test_a_key_taken_by_a_killed_worker_is_not_stuck(app, pipeline):
    # aws-powertools/powertools-lambda-python#1038
    assert app.effects(pipeline) == once(["p-1"])
    assert app.outcomes(pipeline) == {"completed": 1, "duplicate": 1}


@pytest.mark.parametrize(
    "pipeline",
    [
        "late",  # aws-powertools/powertools-lambda-python#8049
        "dropped",  # akash-network/console#3449
    ],
)
def test_a_call_whose_reply_was_lost_is_repeated_with_its_key_and_content(app, pipeline):
    calls = app.calls(pipeline)
    assert len(calls) > 1
    assert len({(call.headers["Idempotency-Key"], call.body) for call in calls}) == 1
    assert app.effects(pipeline) == once(["p-1"])
    assert app.outcomes(pipeline) == {"completed": 1, "duplicate": 1}


@pytest.mark.parametrize("pipeline", ["late_unsafe", "claimed_unsafe"])
def test_without_idempotency_keys_a_lost_reply_is_in_doubt_and_never_resent(app, pipeline):
    assert len(app.calls(pipeline)) == 1
    assert app.outcomes(pipeline) == {"in_doubt": 1, "duplicate": 1}
