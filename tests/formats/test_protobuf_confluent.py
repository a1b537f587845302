"""Confluent's Protobuf serializer and deserializer, with semel at the other end and one registry between."""

from base64 import b64encode

import pytest
from aiohttp import web
from confluent_kafka.schema_registry import (
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
)
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from semel.core.errors import ConfigError
from tests.support.protobuf import PROTOS, an_order, field, generated
from tests.support.registry import RegistryServer
from tests.support.simulated import consumed, emitted

ID_IN = {"prefix": prefix_schema_id_serializer, "header": header_schema_id_serializer}


@pytest.fixture
def registry():
    with RegistryServer() as server:
        yield server


def serialized(registry, message, part="value", *, headers=None, id_in="prefix", topic="orders", **conf):
    conf |= {"schema.id.serializer": ID_IN[id_in]}
    serialize = ProtobufSerializer(type(message), SchemaRegistryClient({"url": registry.url}), conf)
    return serialize(message, SerializationContext(topic, part, [] if headers is None else headers))


def deserialized(registry, name, record, part="value"):
    deserialize = ProtobufDeserializer(generated(name), None, SchemaRegistryClient({"url": registry.url}))
    return deserialize(getattr(record, part), SerializationContext("out", part, list(record.headers.items())))


@pytest.mark.parametrize("id_in", ID_IN)
def test_values_and_keys_are_read_with_their_references(registry, id_in):
    (order, value), headers = an_order(), []
    key = serialized(registry, generated("shop.OrderKey")(id="o1"), "key", headers=headers, id_in=id_in)
    data = serialized(registry, order, headers=headers, id_in=id_in)
    assert len(headers) == (2 if id_in == "header" else 0)
    registry.requests.clear()
    seen, _ = consumed({"url": registry.url}, *[(key, data, headers)] * 3, key_format="registry")
    assert seen == [(value, {"id": "o1"})] * 3
    paths = [request.path for request in registry.requests]
    assert len(paths) == len(set(paths)) == 3
    assert not any("format=" in path for path in paths)


@pytest.mark.parametrize("id_in", ID_IN)
def test_each_record_is_read_by_the_message_that_its_indexes_name(registry, id_in):
    values = {"Order.Line": {"sku": "a", "quantity": 1}, "OrderKey": {"id": "b"}, "Refund.Part": {"cents": -1}}
    records = []
    for name, value in values.items():
        headers = []
        data = serialized(registry, generated(f"shop.{name}")(**value), headers=headers, id_in=id_in)
        records.append((None, data, headers))
    assert consumed({"url": registry.url}, *records) == ([(value, None) for value in values.values()], [])


def test_built_in_files_may_also_come_as_references(registry):
    order, value = an_order()
    data = serialized(registry, order, **{"skip.known.types": False})
    assert "google/protobuf/timestamp.proto" in registry.memory.subjects
    assert consumed({"url": registry.url}, (None, data, ())) == ([(value, None)], [])


def test_bytes_that_do_not_fit_are_invalid_and_name_the_id(registry):
    order, value = an_order()
    data = serialized(registry, order)
    records = [data[:-1], data + field(99, 1), data[:5] + b"\2\x12" + data[6:], data]
    seen, reasons = consumed({"url": registry.url}, *((None, each, ()) for each in records))
    assert seen == [(value, None)]
    problems = ["cut off", "a field numbered 99", "no message at the indexes [9]"]
    assert all("schema 3" in reason and each in reason for each, reason in zip(problems, reasons, strict=True))


@pytest.mark.parametrize("id_in", ID_IN)
def test_emit_writes_what_confluent_does_by_the_subjects_latest_schema(registry, id_in):
    (order, value), headers = an_order(), []
    key, options = generated("shop.OrderKey")(id="o1"), {"headers": headers, "id_in": id_in, "topic": "out"}
    expected = serialized(registry, key, "key", **options), serialized(registry, order, **options)
    format = {"type": "registry", "id_in": id_in}
    record = emitted(
        {"url": registry.url}, value, key="{id: id}", format=format, key_format=format | {"message": "OrderKey"}
    )
    assert (record.key, record.value, record.headers) == (*expected, dict(headers))
    assert deserialized(registry, "shop.Order", record) == order
    assert deserialized(registry, "shop.OrderKey", record, "key") == key


def serve_descriptors(registry):
    """Confluent's client reads no .proto text. It asks for a descriptor, which this registry has no compiler for."""
    files = [generated("shop.Order").DESCRIPTOR.file]
    files += files[0].dependencies[1:]
    descriptors = {(PROTOS / file.name).read_text(): b64encode(file.serialized_pb).decode() for file in files}

    async def respond(request):
        if "format=serialized" not in request.path:
            return await registry.answer(request)
        _, body = registry.memory.request(request.method, request.path)
        return web.json_response(body | {"schema": descriptors[body["schema"]]})

    registry.respond = respond


@pytest.mark.parametrize(("message", "indexes"), [("Order", b"\0"), ("Refund.Part", b"\4\4\2")])
def test_emit_registers_a_file_and_its_imports_once(registry, message, indexes):
    serve_descriptors(registry)
    expected, value = an_order() if message == "Order" else (generated("shop.Refund.Part")(cents=5), {"cents": 5})
    format = {"type": "registry", "schema": PROTOS / "order.proto", "message": message}
    for _ in range(2):
        record = emitted({"url": registry.url}, value, format=format)
    assert registry.memory.subjects == {"shop/currency.proto": [1], "shop/money.proto": [2], "out-value": [3]}
    assert sum(request.path.endswith("/versions") for request in registry.requests) == 3
    assert record.value == b"\0\0\0\0\3" + indexes + expected.SerializeToString()
    assert deserialized(registry, f"shop.{message}", record) == expected
    assert consumed({"url": registry.url}, (None, record.value, ())) == ([(value, None)], [])


def test_an_import_that_the_registry_refuses_is_named(registry):
    async def respond(request):
        if request.path == "/subjects/shop%2Fmoney.proto/versions":
            return web.json_response({"error_code": 409, "message": "it is incompatible"}, status=409)
        return await registry.answer(request)

    registry.respond = respond
    with pytest.raises(ConfigError, match=r'the subject "shop/money\.proto": it is incompatible'):
        emitted({"url": registry.url}, {}, format={"type": "registry", "schema": PROTOS / "order.proto"})
    assert "out-value" not in registry.memory.subjects
