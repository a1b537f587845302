from datetime import UTC, datetime

import pytest

from semel import ConfigError, Reject
from semel_processors import Emit
from tests.engine.rig import simulate
from tests.steps.calling import event


async def published(step, value, **more):
    records = []

    async def publish(topic, value, *, key, headers):
        records.append((topic, key, value, headers))

    await step.run(event(value, publish=publish, **more))
    return records


async def test_by_default_the_event_is_published_under_its_lane():
    step = Emit("paid")
    assert (step.kind, step.topics) == ("idempotent", ("paid",))
    assert await published(step, {"id": 1}, lane=("o-1",)) == [("paid", b"o-1", b'{"id":1}', [])]
    assert await published(step, [], lane=("a", "b")) == [("paid", b'["a","b"]', b"[]", [])]


async def test_body_key_and_headers_come_from_the_event():
    step = Emit("paid", body={"order": "id"}, key="id", headers={"kind": "order-{id}"})
    assert await published(step, {"id": 7}) == [("paid", b"7", b'{"order":7}', [("kind", b"order-7")])]
    assert step.preview(event({"id": 7})) == "would publish 11 bytes to paid with the key '7'"


@pytest.mark.parametrize("option", ["key", "body"])
async def test_a_missing_value_is_rejected(option):
    with pytest.raises(Reject, match=f"{option}.* is missing"):
        await published(Emit("paid", **{option: "gone"}), {"id": 1})


@pytest.mark.parametrize("topic", ["", "..", "a b", "orders-{region}", "x" * 250])
def test_a_name_that_kafka_refuses_is_refused_at_load(topic):
    with pytest.raises(ConfigError, match="is not a topic's name"):
        Emit(topic)


def test_a_time_from_the_users_own_code_keeps_pythons_form_in_a_key_or_a_template():
    at = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
    own = Emit("own", body="id", key="at", headers={"at": "{at}"})
    with simulate(("own", own, {}), format=lambda data: {"id": 1, "lane": 1, "at": at}) as sim:
        sim.send(b"any")
        sim.run()
        [record] = sim.published("own")
        assert (record.key, dict(record.headers)["at"]) == (b"2026-01-02 03:04:05+00:00",) * 2
    steps = [("made", Emit("made", key=lambda event: at), {}), ("read", Emit("read", key="timestamp(at)"), {})]
    with simulate(*steps) as sim:
        sim.send({"id": 1, "lane": 1, "at": str(at)})
        sim.run()
        keys = [sim.published(name)[0].key for name in ("made", "read")]
        assert keys == [b"2026-01-02 03:04:05+00:00", b"2026-01-02T03:04:05Z"]
