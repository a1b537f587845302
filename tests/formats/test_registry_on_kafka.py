"""A worker on real Kafka, reading what Confluent's serializer writes from a registry that comes and goes."""

import json
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.faults.rig import ROUTES, Rig, once
from tests.support.registry import RegistryServer
from tests.support.workers import semel

TOTAL = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
FIELDS = [{"name": "id", "type": "long"}, {"name": "lane", "type": "string"}, {"name": "total", "type": TOTAL}]
ORDER = {"type": "record", "name": "Order", "fields": FIELDS}
KEY = {"type": "record", "name": "Key", "fields": FIELDS[:1]}
LARGE = Decimal("12345678901234567890.10")


@pytest.fixture
def registry():
    with RegistryServer() as server:
        yield server


@pytest.fixture
def rig(kafka, tmp_path, registry):
    with Rig(kafka, tmp_path) as rig:
        rig.options["registry"] = {"url": registry.url}
        yield rig


def serializer(registry, schema=ORDER, topic="orders", part=MessageField.VALUE):
    serialize = AvroSerializer(SchemaRegistryClient({"url": registry.url}), json.dumps(schema))
    return lambda value: serialize(value, SerializationContext(topic, part))


def orders(registry, ids, schema=ORDER):
    return list(map(serializer(registry, schema), ({"id": id, "lane": "a", "total": LARGE} for id in ids)))


def outages(rig):
    done = semel("-A", rig.directory / "app-1.toml", "status", "--json", cwd=rig.directory)
    return [each["error"] for each in json.loads(done.stdout)["outages"]] if done.stdout else []


@pytest.mark.parametrize("route", ROUTES)
def test_events_wait_in_order_for_a_registry_that_is_away(rig, registry, route):
    rig.pipeline("orders", rig.put("orders", "{lane}"), format="registry", order_by="lane", partitioned=ROUTES[route])
    rig.send("orders", *orders(registry, range(20)))
    later = orders(registry, range(20, 40), ORDER | {"doc": "a new version"}) + orders(registry, range(40, 60))
    registry.requests.clear()
    worker = rig.start()
    rig.until_audited("completed", orders=20)
    assert "outage" not in worker.log

    registry.stop()
    rig.send("orders", *later)
    assert "cannot be reached" in rig.until(lambda: outages(rig), "the outage to show")[0]
    assert len(rig.calls("orders")) == 20
    registry.start()
    rig.until_audited("completed", orders=60)
    assert [call.json for call in rig.calls("orders")] == [
        {"id": n, "lane": "a", "total": str(LARGE)} for n in range(60)
    ]
    assert rig.outcomes("orders") == {"completed": 60}
    assert [request.path for request in registry.requests] == ["/schemas/ids/1", "/schemas/ids/2"]
    rig.until(lambda: not outages(rig), "the outage to end")


def test_bad_records_are_invalid_and_the_rest_go_on(rig, registry):
    rig.pipeline("orders", format="registry")
    rig.pipeline("plain")
    [first, last] = orders(registry, [1, 2])
    unknown = [b"\0" + id.to_bytes(4) + first[5:] for id in range(1000, 1100)]
    rig.send("orders", first, *unknown, first[:-3], b'{"id": 3}', last)
    rig.send("plain", first)
    rig.run()
    assert rig.effects("orders") == once([1, 2])
    *absent, cut, unframed = (record["reason"] for record in rig.audit("orders", "invalid"))
    assert all(f"has no schema {id}." in reason for id, reason in zip(range(1000, 1100), absent, strict=True))
    assert "does not fit schema 1" in cut and "does not name a schema" in unframed
    assert 'Set format = "registry"' in rig.audit("plain", "invalid")[0]["reason"]
    assert [letter.value for letter in rig.dead_letters("orders")][:100] == unknown


def test_a_topic_moves_from_json_to_avro_with_an_event_open_and_none_runs_twice(rig, registry):
    options = rig.pipeline("orders", rig.unsafe("orders"))
    rig.send_ids("orders", [1, 2])
    rig.run()
    rig.sink.stop()
    rig.send_ids("orders", [3])
    worker = rig.start()
    rig.until(lambda: rig.committed("orders") == {0: 3} and outages(rig), "the event to be stored")
    rig.stop(worker)
    rig.sink.start()
    options["format"] = {"type": "registry", "unframed": "json"}
    rig.send("orders", *orders(registry, [1, 3, 4]), {"id": 4}, {"id": 5})
    rig.run()
    assert rig.effects("orders") == once([1, 2, 3, 4, 5])


def test_a_stored_event_waits_for_its_schemas_after_a_kill(rig, registry):
    formats = {"format": "registry", "key_format": "registry"}
    rig.pipeline("orders", rig.put("orders", "{kafka_key().id}"), order_by="kafka_key().id", **formats)
    key = serializer(registry, KEY, part=MessageField.KEY)
    rig.send("orders", *orders(registry, range(5)), key=lambda n, _: key({"id": 100 + n}))
    rig.sink.stop()
    worker = rig.start()
    rig.until(lambda: rig.committed("orders") == {0: 5} and outages(rig), "the events to be stored")
    worker.kill()
    registry.stop()
    rig.sink.start()
    rig.start()
    rig.until(lambda: any("schema registry" in each for each in outages(rig)), "the outage to show")
    assert rig.calls("orders") == []
    registry.start()
    rig.until_audited("completed", orders=5)
    assert rig.effects("orders") == once(range(100, 105))


def test_emit_waits_for_the_registry_and_then_writes_each_record_once(rig, registry, tmp_path):
    for name, schema in {"order": ORDER, "key": KEY}.items():
        (tmp_path / f"{name}.avsc").write_text(json.dumps(schema))
    formats = {
        "format": {"type": "registry", "schema": "order.avsc", "id_in": "header"},
        "key_format": {"type": "registry", "schema": "key.avsc"},
    }
    rig.pipeline(
        "orders", {"name": "out", "type": "emit", "topic": (out := f"{rig.name}-out"), "key": "{id: id}"} | formats
    )
    events = [{"id": id, "lane": "a", "total": "0.001" if id == 7 else str(LARGE)} for id in range(20)]
    rig.send("orders", *events, *events[:5])
    registry.stop()
    rig.start()
    assert "cannot be reached" in rig.until(lambda: outages(rig), "the outage to show")[0]
    registry.start()
    rig.until_audited("completed", orders=19)
    rig.until_audited("failed", orders=1)
    assert "total" in rig.audit("orders", "failed")[0]["error"]

    read = AvroDeserializer(SchemaRegistryClient({"url": registry.url}))
    found = {}
    for record in (records := rig.kafka.read(out)):
        context = SerializationContext(out, MessageField.VALUE, list(record.headers.items()))
        found[read(record.key, SerializationContext(out, MessageField.KEY))["id"]] = read(record.value, context)
    assert len(records) == 19
    assert found == {id: {"id": id, "lane": "a", "total": LARGE} for id in range(20) if id != 7}
    assert sorted(registry.memory.subjects) == [f"{out}-key", f"{out}-value"]


def test_emit_to_a_subject_that_is_missing_stops_the_worker_at_its_start(rig):
    rig.pipeline("orders", {"name": "out", "type": "emit", "topic": "nowhere", "format": "registry"})
    assert 'has no subject "nowhere-value". Register a schema' in rig.run(exit_code=2)
