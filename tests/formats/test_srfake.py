"""semel and Confluent's serializers against franz-go's `srfake`, a registry that shares no code with either."""

import json
import shutil
import subprocess
from base64 import b64encode
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
    prefix_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from semel.core.errors import ConfigError
from semel.core.signals import Unavailable
from semel.formats.registry.client import Client
from semel.formats.registry.registry import Registry
from semel.formats.registry.waiting import waited
from tests.support.protobuf import PROTOS, an_order
from tests.support.simulated import consumed, emitted

ID_IN = {"prefix": prefix_schema_id_serializer, "header": header_schema_id_serializer}

AMOUNT = {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}
AVRO_MONEY = {"type": "record", "name": "shop.Money", "fields": [{"name": "amount", "type": AMOUNT}]}
JSON_MONEY = {"type": "object", "properties": {"amount": {"type": "integer"}}, "required": ["amount"]}
AVRO_VALUE, JSON_VALUE = {"total": {"amount": Decimal("12345678901234567890.10")}}, {"total": {"amount": 2**60}}


def avro_order(money):
    return json.dumps({"type": "record", "name": "Order", "fields": [{"name": "total", "type": money}]})


def json_order(money):
    return json.dumps({"title": "Order", "type": "object", "properties": {"total": money}})


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    go = shutil.which("go") or pytest.skip("srfake is built with Go, which is not installed")
    built = tmp_path_factory.mktemp("srfake") / "srfake"
    subprocess.run([go, "build", "-buildvcs=false", "-o", built, "."], cwd=Path(__file__).parent / "srfake", check=True)
    return built


@contextmanager
def serving(*command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield {"url": process.stdout.readline().strip()}


@pytest.fixture
def registry(program):
    with serving(program) as options:
        yield options


class Language(NamedTuple):
    """Confluent's side, with a schema that has a reference. `own` is what it takes for semel's `value`."""

    serialize: Any
    deserialize: Any
    own: Any
    value: Any


def avro(client, conf):
    client.register_schema("money", Schema(json.dumps(AVRO_MONEY), "AVRO"))
    schema = Schema(avro_order("shop.Money"), "AVRO", [SchemaReference("shop.Money", "money", 1)])
    return Language(AvroSerializer(client, schema, conf=conf), AvroDeserializer(client), AVRO_VALUE, AVRO_VALUE)


def json_schema(client, conf):
    client.register_schema("money", Schema(json.dumps(JSON_MONEY), "JSON"))
    schema = Schema(json_order({"$ref": "money.json"}), "JSON", [SchemaReference("money.json", "money", 1)])
    deserialize = JSONDeserializer(None, schema_registry_client=client)
    return Language(JSONSerializer(schema, client, conf=conf), deserialize, JSON_VALUE, JSON_VALUE)


def protobuf(client, conf):
    order, value = an_order()
    kind = type(order)
    return Language(ProtobufSerializer(kind, client, conf), ProtobufDeserializer(kind, None, client), order, value)


@pytest.mark.parametrize("id_in", ID_IN)
@pytest.mark.parametrize("language", [avro, json_schema, protobuf])
def test_records_pass_both_ways_with_references(registry, language, id_in):
    client, headers = SchemaRegistryClient(registry), []
    register, deserialize, own, value = language(client, None)
    register(own, SerializationContext("out", "value"))
    # srfake tells a schema's GUID only to a client that looks the schema up.
    conf = {"schema.id.serializer": ID_IN[id_in], "auto.register.schemas": False}
    serialize = language(SchemaRegistryClient(registry), conf).serialize
    data = serialize(own, SerializationContext("out", "value", headers))
    assert consumed(registry, (None, data, headers)) == ([(value, None)], [])

    record = emitted(registry, value, format={"type": "registry", "id_in": id_in})
    assert bool(headers) == bool(record.headers) == (id_in == "header")
    assert deserialize(record.value, SerializationContext("out", "value", list(record.headers.items()))) == own
    assert consumed(registry, (None, record.value, record.headers)) == ([(value, None)], [])


@pytest.mark.parametrize("id_in", ID_IN)
@pytest.mark.parametrize("name", ["order.avsc", "order.json"])
def test_emit_registers_its_schema_once(registry, tmp_path, name, id_in):
    client, file = SchemaRegistryClient(registry), tmp_path / name
    text, value, deserialize = {
        ".avsc": (avro_order(AVRO_MONEY), AVRO_VALUE, AvroDeserializer(client)),
        ".json": (json_order(JSON_MONEY), JSON_VALUE, JSONDeserializer(None, schema_registry_client=client)),
    }[file.suffix]
    file.write_text(text)
    for _ in range(2):
        record = emitted(registry, value, format={"type": "registry", "schema": file, "id_in": id_in})
        assert deserialize(record.value, SerializationContext("out", "value", list(record.headers.items()))) == value
    assert client.get_versions("out-value") == [1]


def test_emit_registers_proto_text_with_its_imports(registry):
    client, (order, value) = SchemaRegistryClient(registry), an_order()
    for _ in range(2):
        record = emitted(registry, value, format={"type": "registry", "schema": PROTOS / "order.proto"})
    subjects = {subject: client.get_versions(subject) for subject in client.get_subjects()}
    assert subjects == {"out-value": [1], "shop/currency.proto": [1], "shop/money.proto": [1]}
    assert ProtobufDeserializer(type(order))(record.value, SerializationContext("out", "value")) == order
    assert consumed(registry, (None, record.value, ())) == ([(value, None)], [])


def test_records_are_read_after_their_subjects_were_deleted_softly(registry):
    client = SchemaRegistryClient(registry)
    serialize, _, own, value = avro(client, None)
    data = serialize(own, SerializationContext("orders", "value"))
    for subject in "orders-value", "money":
        client.delete_subject(subject)
    assert client.get_subjects() == []
    assert consumed(registry, (None, data, ())) == ([(value, None)], [])


def test_an_unknown_id_is_invalid_and_an_unknown_subject_is_refused(registry):
    seen, [by_id, by_guid] = consumed(registry, (None, b"\0\0\0\0\7", ()), (None, b"\1" + bytes(16), ()))
    assert not seen
    assert "has no schema 7." in by_id
    assert "has no schema 00000000-0000-0000-0000-000000000000." in by_guid
    with pytest.raises(ConfigError, match='has no subject "out-value"'):
        emitted(registry, {}, format="registry")


def test_a_refused_login_is_an_outage_and_the_right_one_reads(program):
    with serving(program, f"Basic {b64encode(b'reader:sesame').decode()}") as registry:
        client = SchemaRegistryClient(registry | {"basic.auth.user.info": "reader:sesame"})
        serialize, _, own, value = avro(client, None)
        data = serialize(own, SerializationContext("orders", "value"))
        login = {"type": "basic", "username": "reader", "password": "sesame"}
        assert consumed(registry | {"auth": login}, (None, data, ())) == ([(value, None)], [])
        for auth in None, login | {"password": "another"}:
            refused = Registry(Client(**registry, auth=auth))
            with pytest.raises(Unavailable, match="refused the login"):
                waited(lambda refused=refused: refused.codec(2))
