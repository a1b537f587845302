"""Avro and JSON Schema against Confluent's own serializers and deserializers, on one registry."""

import json
from decimal import Decimal

import pytest
from confluent_kafka import schema_registry as confluent
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.serialization import SerializationContext

import semel
from semel.engine.decode.decoder import Decoder
from semel.formats.options import format_of
from semel.formats.registry.client import Client
from semel.formats.registry.registry import Registry
from semel.formats.registry.waiting import waited
from semel.log import Record
from semel.testing import Simulation
from semel_processors import Emit
from tests.formats.avro_samples import AN_ORDER, ORDER, array, decimal, record
from tests.support.registry import RegistryServer

CUSTOMER = {"title": "Customer", "type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
TOPIC = {"subject.name.strategy": confluent.topic_subject_name_strategy}
IN_HEADER = {"schema.id.serializer": confluent.header_schema_id_serializer}


class Confluent:
    """Their side of the topic `orders`."""

    def __init__(self, url):
        self.url = url
        self.client = confluent.SchemaRegistryClient({"url": url})

    def schema(self, kind, schema, references=None):
        """Each of `references` is registered under its name."""
        named = []
        for name, each in (references or {}).items():
            self.client.register_schema(name, each)
            named.append(confluent.SchemaReference(name, name, 1))
        return confluent.Schema(json.dumps(schema), kind, named)

    def write(self, schema, value, part="value", id_in="prefix"):
        make = AvroSerializer if schema.schema_type == "AVRO" else JSONSerializer
        options = TOPIC | (IN_HEADER if id_in == "header" else {})
        if schema.schema_str.startswith('"'):  # their serializer takes a bare name only as text
            schema = schema.schema_str
        context = SerializationContext("orders", part, [])
        return make(schema_registry_client=self.client, schema_str=schema, conf=options)(
            value, context
        ), context.headers

    def read(self, kind, data, headers=(), part="value"):
        make = AvroDeserializer if kind == "AVRO" else JSONDeserializer
        client = confluent.SchemaRegistryClient({"url": self.url})
        deserializer = make(schema_registry_client=client, schema_str=None, conf=dict(TOPIC))
        return deserializer(data, SerializationContext("orders", part, list(headers)))


@pytest.fixture(scope="module")
def server():
    with RegistryServer() as server:
        yield server


@pytest.fixture
def theirs(server):
    server.memory.schemas.clear()
    server.memory.subjects.clear()
    return Confluent(server.url)


def ours(theirs, part="value", **options):
    format = format_of({"type": "registry", **options}, part)
    format.bind(Registry(Client(url=theirs.url)))
    return format


def both_ways(theirs, schema, value, part="value", id_in="prefix"):
    data, headers = theirs.write(schema, value, part, id_in)
    assert bool(headers) == (id_in == "header")
    format = ours(theirs, part, id_in=id_in)
    assert repr(waited(lambda: format.read(data, headers))) == repr(value)
    writer = waited(lambda: format.writer("orders"))
    assert (writer.write(value), list(writer.headers)) == (data, headers)
    assert theirs.read(schema.schema_type, writer.write(value), writer.headers, part) == value


def orders_of(theirs, **options):
    app = semel.App("shop", broker="localhost:9092", registry={"url": theirs.url})
    options = {"key": "id", "remember": "1d", "start": "earliest", "format": "registry", **options}
    return app, app.pipeline("orders", topic="orders", **options)


@pytest.mark.parametrize("id_in", ["prefix", "header"])
@pytest.mark.parametrize("part", ["value", "key"])
@pytest.mark.parametrize(("kind", "schema", "value"), [("AVRO", ORDER, AN_ORDER), ("JSON", CUSTOMER, {"id": 2**60})])
def test_each_side_reads_what_the_other_writes(theirs, kind, schema, value, part, id_in):
    both_ways(theirs, theirs.schema(kind, schema), value, part, id_in)


@pytest.mark.parametrize(
    ("schema", "value"),
    [("string", "o1"), ("long", -5), ({"type": "double"}, 0.5), ("bytes", b"\x02ab"), (array("int"), [1, 2])],
)
def test_a_key_may_be_no_record(theirs, schema, value):
    both_ways(theirs, theirs.schema("AVRO", schema), value, "key")


def test_avro_references_are_followed_through_several_subjects(theirs):
    money = {"common.Money": theirs.schema("AVRO", record("common.Money", amount=decimal(9, 2)))}
    line = {"shop.Line": theirs.schema("AVRO", record("shop.Line", price="common.Money"), money)}
    order = theirs.schema("AVRO", record("shop.Order", lines=array("shop.Line"), total="common.Money"), line | money)
    price = {"amount": Decimal("1.50")}
    both_ways(theirs, order, {"lines": [{"price": price}], "total": price})


def test_json_schema_references_are_followed(theirs):
    order = {"title": "Order", "type": "object", "properties": {"customer": {"$ref": "customer.json"}}}
    schema = theirs.schema("JSON", order, {"customer.json": theirs.schema("JSON", CUSTOMER)})
    both_ways(theirs, schema, {"customer": {"id": 1}})


@pytest.mark.parametrize(
    ("kind", "name", "schema", "value"), [("AVRO", "a.avsc", ORDER, AN_ORDER), ("JSON", "a.json", CUSTOMER, {"id": 1})]
)
def test_they_read_by_a_schema_that_semel_registered(theirs, tmp_path, kind, name, schema, value):
    (tmp_path / name).write_text(json.dumps(schema, indent=2))
    format = ours(theirs, schema=tmp_path / name)
    assert theirs.read(kind, waited(lambda: format.writer("orders")).write(value)) == value


def test_each_version_is_read_by_its_own_schema_and_emitted_in_the_latest(theirs):
    first, second = record(id="int"), record(total=decimal(9, 2), id="long")
    second["fields"][0]["default"] = "\0"
    sent = [(first, {"id": 1}), (second, {"total": Decimal("1.50"), "id": 2}), (second, {"total": Decimal(9), "id": 1})]
    datas = [theirs.write(theirs.schema("AVRO", schema), value)[0] for schema, value in sent]
    theirs.client.register_schema("copies-value", theirs.schema("AVRO", second))
    theirs.client.register_schema("copies-key", theirs.schema("AVRO", "long"))
    app, orders = orders_of(theirs)
    orders.step("copy", Emit("copies", key="id", format="registry", key_format="registry"))
    with Simulation(app, schemas="real") as sim:
        sim.send(*datas)
        sim.run()
        assert sim.outcomes("1").count("duplicate") == 1
        copies = {theirs.read("AVRO", each.key, part="key"): each.value for each in sim.published("copies")}
        assert len(sim.published("copies")) == 2
    assert theirs.read("AVRO", copies[1]) == {"total": Decimal("0.00"), "id": 1}
    assert theirs.read("AVRO", copies[2]) == {"total": Decimal("1.50"), "id": 2}


@pytest.mark.parametrize("id_in", ["prefix", "header"])
def test_the_router_sends_a_lane_where_its_json_goes_and_reads_no_further(theirs, id_in):
    versions = [record(id="long", note="string"), record(total=decimal(9, 2), id="int", note="string")]
    schemas, records, plain = [theirs.schema("AVRO", each) for each in versions], [], []
    for id in range(20):
        data, headers = theirs.write(schemas[id % 2], {"id": id, "note": "a", "total": Decimal(1)}, id_in=id_in)
        records.append(Record(id, 0, None, data, headers))
        plain.append(Record(id, 0, None, b'{"id": %d}' % id, ()))

    def routed(format, records):
        decoder = Decoder(orders_of(theirs, format=format)[1], 1000)
        decoder.events(records[:2])  # which fetches the schemas
        homes, refusals = decoder.route(decoder.origin, records, 4)
        return [[each.offset for each in home] for home in homes], [each.record.offset for each in refusals]

    assert routed("registry", records) == routed("json", plain)
    records[19] = records[19]._replace(value=records[19].value[:-1] + b"\xff")
    assert routed("registry", records) == routed("json", plain)
    [refusal] = Decoder(orders_of(theirs)[1], 1000).events(records)[1]
    assert "note: it is not UTF-8" in refusal.reason
    records[18] = records[18]._replace(value=records[18].value[:-3] + b"\x80")
    assert routed("registry", records)[1] == [18, 19]
