"""Which records a pipeline and its steps take: `when`, `start`, and a topic that two pipelines share."""

import time
from datetime import UTC, datetime

import pytest

from tests.faults.rig import ROUTES, once

HOUR = 3600


@pytest.fixture(scope="module")
def app(module_rig, kafka):
    """Two runs, the second on an empty disk, with more events sent between them."""
    rig, now = module_rig, int(time.time())
    for route, partitioned in ROUTES.items():
        steps = rig.unsafe(route, "paid-{id}", name="paid", when="status == 'paid'"), rig.unsafe(route, "all-{id}")
        rig.pipeline(route, *steps, when="type == 'order'", partitioned=partitioned)
        rig.send(
            route,
            {"type": "ping"},
            {"type": "draft", "id": 1},
            {"type": "order", "id": 1, "status": "paid"},
            {"type": "order", "id": 2, "status": "new"},
        )

    shared = kafka.create(f"{rig.name}-shared", 2)
    for hours_ago in (3, 2, 1):
        kafka.produce(shared, [{"id": hours_ago}], partition=0, timestamp=(now - hours_ago * HOUR) * 1000)
    moment = datetime.fromtimestamp(now - 2 * HOUR, UTC).isoformat()
    for name, start in {"earliest": "earliest", "latest": "latest", "time": moment}.items():
        rig.pipeline(name, rig.unsafe(name), topic=shared, start=start)
    rig.pipeline("stuck", rig.put("stuck"), topic=shared, order_by="'all'")
    rig.sink.script["/stuck/3"] = [400]
    rig.run()

    rig.lose()
    rig.send_ids("latest", ["a", "b"], partition=lambda index, _: index)
    rig.pipeline("added", rig.unsafe("added"), topic=shared)
    rig.run()
    return rig


@pytest.mark.parametrize("route", ROUTES)
def test_a_record_that_misses_when_is_skipped_before_it_needs_or_uses_up_a_key(app, route):
    assert app.outcomes(route) == {"skipped": 2, "completed": 2}
    assert [call.json["type"] for call in app.calls(route, "all-1")] == ["order"]
    assert app.dead_letters(route) == []


@pytest.mark.parametrize("route", ROUTES)
def test_a_steps_when_passes_over_that_step_alone(app, route):
    assert app.effects(route) == once(["paid-1", "all-1", "all-2"])


@pytest.mark.parametrize(("start", "old"), [("earliest", "321"), ("time", "21"), ("latest", "")])
def test_start_places_the_first_run_and_no_later_one(app, start, old):
    assert app.effects(start) == once(old + "ab")
    assert app.outcomes(start) == {"completed": len(old) + 2}


def test_a_blocked_pipeline_does_not_hold_up_another_on_its_topic(app):
    assert app.effects("stuck") == {}
    assert app.outcomes("stuck") == {"failed": 1}
    assert app.effects("earliest") == once("321ab")


def test_a_pipeline_added_later_reads_a_shared_topic_from_its_own_start(app, kafka):
    assert app.effects("added") == once("321ab")
    assert kafka.committed(f"{app.name}-added", app.topic("added")) == {0: 4, 1: 1}
