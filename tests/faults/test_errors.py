"""An error never acknowledges an event, and never marks its key."""

from types import SimpleNamespace

import pytest

from tests.faults.rig import once


def handler(function, **options):
    return {"name": "call", "type": "python", "kind": "idempotent", "function": function} | options


@pytest.fixture(scope="module")
def runs(module_rig):
    """One run against faults, and one on an empty disk after they have been put right."""
    rig, sink = module_rig, module_rig.sink

    rig.pipeline("blip", order_by="customer")
    rig.send("blip", *({"id": id, "customer": 1} for id in "ABC"))
    sink.script["/blip/B"] = [500]

    rig.pipeline("bug", handler("tests.faults.handlers:deliver_if_repaired", attempts=2), order_by="customer")
    six = [{"id": id, "customer": 1, "url": f"{sink.url}/bug/{id}"} for id in range(6)]
    rig.send("bug", *six)

    rig.pipeline("broken", rig.put("broken", attempts=3))
    rig.send("broken", b'{"id":  "x"}')
    sink.script["/broken/x"] = [500] * 100

    rig.pipeline("refused")
    rig.send_ids("refused", ["k7"])
    sink.script["/refused/k7"] = [400]

    rig.run()
    before = {pipeline: rig.effects(pipeline) for pipeline in rig.pipelines}
    rig.lose()
    rig.send("bug", six[3])
    rig.send_ids("refused", ["k7"])
    rig.run(env={"REPAIRED": 1})
    return SimpleNamespace(rig=rig, before=before)


def test_an_event_whose_sink_fails_once_is_retried_in_its_place(runs):
    # robinhood/faust#604
    assert [call.json["id"] for call in runs.rig.calls("blip")] == ["A", "B", "B", "C"]
    assert runs.rig.effects("blip") == once("ABC")


def test_a_failed_event_and_those_behind_it_run_once_the_handler_is_repaired(runs):
    # faust-streaming/faust#315
    assert runs.before["bug"] == once(range(3))
    assert [call.json["id"] for call in runs.rig.calls("bug")] == list(range(6))
    [failure] = runs.rig.audit("bug", "failed")
    assert "a bug in the handler" in failure["error"]


def test_an_event_that_always_fails_is_parked_with_its_bytes(runs):
    # knative/eventing-contrib#304
    rig = runs.rig
    assert len(rig.calls("broken")) == 3
    assert rig.outcomes("broken") == {"failed": 1}
    assert [letter.value for letter in rig.dead_letters("broken")] == [b'{"id":  "x"}']
    assert rig.committed("broken") == {0: 1}


def test_a_key_whose_first_write_failed_is_written_when_it_comes_again(runs):
    # apache/pulsar#5218
    assert runs.before["refused"] == {}
    assert runs.rig.effects("refused") == once(["k7"])
    assert runs.rig.outcomes("refused") == {"failed": 1, "completed": 1}
