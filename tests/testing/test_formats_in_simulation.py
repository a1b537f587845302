"""The test kit with a schema registry, Kafka keys and tombstones."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest

import semel
from semel.core.errors import Invalid
from semel.steps import Expression, is_tombstone
from semel.testing import Keyed, Simulation, StepContract, change, event
from semel_processors import Emit
from tests.support.registry import RegistryServer

ORDER = {
    "type": "record",
    "name": "Order",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "total", "type": {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 2}},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    ],
}
KEY = {"type": "record", "name": "Key", "fields": [{"name": "id", "type": "long"}]}
BY_ROW = ["kafka_key().id", "id || 'gone'"]
TYPED = {"id": 1, "total": Decimal("123456789012345678.90"), "at": datetime(2026, 3, 1, 9, tzinfo=UTC)}
PLAIN = {"id": 1, "total": "123456789012345678.90", "at": "2026-03-01T09:00:00Z"}


@pytest.fixture
def server():
    with RegistryServer() as server:
        yield server


def shop(url="http://127.0.0.1:1", step=None, **options):
    app = semel.App("shop", broker="embedded", registry={"url": url})
    options = {"key": "id", "format": "registry", **options}
    orders = app.pipeline("orders", topic="orders", remember="1d", start="earliest", **options)
    orders.step("copy", step or Emit("copies"))
    return app


def test_typed_values_and_their_json_are_one_event_and_the_real_registry_is_not_asked(server):
    app = shop(server.url, Emit("copies", format="registry", key_format="registry", key="{id: id}"))
    with Simulation(app, schemas={"orders": ORDER, "copies": ORDER, "copies-key": KEY}) as sim:
        sim.send(TYPED, PLAIN)
        sim.run()
    assert sorted(sim.outcomes(1)) == ["completed", "duplicate"]
    [copy] = sim.published("copies")
    assert copy.value[:5] == b"\0\0\0\0\1"
    assert (copy.parsed, copy.json, copy.parsed_key) == (TYPED, PLAIN, {"id": 1})
    assert server.requests == []


def test_the_real_registry_is_asked_when_the_test_says_so(server):
    server.memory.register("orders-value", {"schema": json.dumps(ORDER)})
    with Simulation(shop(server.url), schemas="real") as sim:
        sim.send(TYPED)
        sim.run()
        with pytest.raises(semel.ConfigError, match="not simulated"):
            sim.register("orders", ORDER)
    assert [each.json for each in sim.published("copies")] == [PLAIN] and server.requests


def test_a_later_schema_is_sent_by_and_earlier_records_keep_theirs(tmp_path):
    (tmp_path / "order.avsc").write_text(json.dumps(KEY))
    with Simulation(shop(), schemas={"orders-value": tmp_path / "order.avsc"}) as sim:
        calls = sim.replace("copy")
        sim.send({"id": 0})
        assert sim.register("orders", ORDER) == 2
        sim.send(TYPED)
        sim.run()
    assert sorted((call.value for call in calls), key=len) == [{"id": 0}, TYPED]


def test_a_json_schema_is_told_from_an_avro_one():
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}}
    with Simulation(shop(), schemas={"orders": schema}) as sim:
        sim.send({"id": 1}, b'\0\0\0\0\1{"id": "two"}')
        sim.run()
    assert sorted(sim.outcomes()) == ["completed", "invalid"]


def test_what_cannot_be_sent_is_said_where_it_is_given():
    with Simulation(shop()) as sim:
        with pytest.raises(semel.ConfigError, match='simulated schema registry has no subject "orders-value"'):
            sim.send(TYPED)
        with pytest.raises(semel.ConfigError, match='the schema of "orders"'):
            sim.register("orders", {"type": "record"})
        sim.register("orders", ORDER)
        with pytest.raises(Invalid, match="total"):
            sim.send(TYPED, TYPED | {"total": "1.234"})
        with pytest.raises(semel.ConfigError, match="key_format"):
            sim.send(TYPED, key={"id": 1})
        sim.run()
    assert sim.outcomes() == []


def test_keys_and_tombstones_reach_a_step():
    app = shop(key=BY_ROW, key_format="registry", tombstones="deliver")
    with Simulation(app, schemas={"orders": ORDER, "orders-key": KEY}) as sim:
        calls = sim.replace("copy")
        sim.send(TYPED, key={"id": 1})
        sim.run()
        sim.send(Keyed({"id": 1}, None))
        sim.run()
    assert [(call.kafka_key, call.value) for call in calls] == [({"id": 1}, TYPED), ({"id": 1}, None)]


def test_events_wait_while_the_registry_is_down():
    with Simulation(shop(), schemas={"orders": ORDER}) as sim:
        with sim.registry_down():
            sim.send(TYPED)
            sim.run(patience="5s")
            assert sim.outcomes() == []
        sim.run()
        assert sim.outcomes() == ["completed"]
        with sim.registry_down():
            sim.send(TYPED | {"id": 2})
            sim.run(patience="5s")
            assert sim.status(2) == "completed"  # this worker has the schema
            sim.crash()
            sim.send(TYPED | {"id": 3})
            sim.run(patience="5s")
            assert sim.status(3) is None
        sim.run()
    assert [each.json["id"] for each in sim.published("copies")] == [1, 2, 3]


def test_a_dead_letter_is_read_back_and_can_be_sent_again():
    def refuse(_):
        raise semel.Reject("no")

    with Simulation(shop(key_format="registry"), schemas={"orders": ORDER, "orders-key": KEY}) as sim:
        sim.replace("copy", refuse)
        sim.send(TYPED, key={"id": 1})
        sim.run()
        [letter] = sim.dead_letters()
        assert (letter.parsed, letter.parsed_key) == (TYPED, {"id": 1})
        calls = sim.replace("copy")
        sim.send(letter)
        sim.run()
    assert [call.value for call in calls] == [TYPED]


def test_records_of_one_schema_are_read_back_by_it(tmp_path):
    (tmp_path / "order.avsc").write_text(json.dumps(ORDER))
    format = {"type": "avro", "schema": str(tmp_path / "order.avsc")}
    with Simulation(shop(step=Emit("copies", format=format), format=format)) as sim:
        sim.send(PLAIN)
        sim.run()
    assert [(each.parsed_key, each.parsed) for each in sim.published("copies")] == [("1", TYPED)]


def test_crashing_everywhere_takes_keys_and_tombstones():
    app, seen = shop(key=BY_ROW, key_format="registry", tombstones="deliver"), []
    app.pipelines["orders"].unsafe_to_repeat("note")(lambda event: seen.append(str(event.value)))
    with Simulation(app, schemas={"orders": ORDER, "orders-key": KEY}) as sim:
        events = Keyed({"id": 1}, TYPED), Keyed({"id": 1}, None)
        assert sim.crash_everywhere(*events, observe=lambda: seen, reset=seen.clear)
    assert sorted(seen) == ["None", str(TYPED)]


async def test_the_async_kit_has_the_registry_too():
    async with Simulation(shop(step=Emit("copies", format="registry"))) as sim:
        sim.register("orders", ORDER)
        sim.register("copies", ORDER)
        with sim.registry_down():
            await sim.send(TYPED)
            await sim.run(patience="2s")
            assert sim.published("copies") == []
        await sim.run()
        assert [each.parsed for each in sim.published("copies")] == [TYPED]


def test_an_event_keeps_typed_values_and_can_be_a_tombstone():
    made = event({"order": TYPED | {"blob": b"\xff", "rate": float("inf")}}, kafka_key={"id": 1})
    assert made.parsed == made.value and made.key != event({"order": TYPED}).key
    assert Expression("kafka_key().id", "body").evaluate(made) == 1
    assert is_tombstone(event(None)) and not is_tombstone(made)


class TestEmitByTheRegistry(StepContract):
    schemas = {"copies": KEY}  # noqa: RUF012

    def step(self):
        return Emit("copies", format="registry")

    def effects(self):
        return 0

    def reset(self):
        pass


def test_a_protobuf_schema_is_registered_with_what_it_imports(tmp_path):
    (tmp_path / "money.proto").write_text('syntax = "proto3"; message Money { int64 cents = 1; }')
    (order := tmp_path / "order.proto").write_text(
        'syntax = "proto3"; import "money.proto"; message Order { int64 id = 1; Money total = 2; bytes tag = 3; }'
    )
    with Simulation(shop(step=Emit("copies", format="registry")), schemas={"orders": order, "copies": order}) as sim:
        sim.send({"id": 1, "total": {"cents": 250}, "tag": "/w=="})
        sim.run()
    assert [each.parsed for each in sim.published("copies")] == [{"id": 1, "total": {"cents": 250}, "tag": b"\xff"}]


def test_changes_are_sent_with_their_keys_and_each_is_an_event():
    changes = [change("c", {"id": 1, "n": 1}), change("u", {"id": 1, "n": 2}), change("d", {"id": 1}), change("t")]
    with Simulation(shop(format="json", envelope="debezium", key=None)) as sim:
        calls = sim.replace("copy")
        sim.send(*changes, times=2)
        sim.run()
    assert sorted((call.value for call in calls), key=lambda each: each.position) == changes
    assert [call.kafka_key for call in calls if call.value["op"] != "t"] == [{"id": 1}] * 3


def test_an_event_can_be_a_change_with_typed_values():
    made = event(change("u", TYPED, before={"id": 1}, table="shop.orders"))
    assert (made.parsed.table, made.parsed.row_key, made.value["after"]) == ("shop.orders", {"id": 1}, TYPED)
