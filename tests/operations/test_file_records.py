"""Files of readable values, and dumps of topics, as the records of a pipeline with formats."""

import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pytest

import semel
from semel.core.errors import SemelError
from semel.log import Record
from semel.operations.file_records import read_checked
from semel.operations.send import Sender
from semel.steps import Step
from semel.testing import change
from tests.support.registry import RegistryServer

KEY = {"type": "record", "name": "Key", "fields": [{"name": "id", "type": "long"}]}
ORDER = {
    "type": "record",
    "name": "shop.Order",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "total", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
        {"name": "at", "type": ["null", {"type": "long", "logicalType": "timestamp-millis"}], "default": None},
    ],
}
AT = datetime(2026, 3, 1, 9, tzinfo=UTC)
TYPED = {"id": 1, "total": Decimal("19.99"), "at": AT}
PLAIN = '{"id": 1, "total": 19.99, "at": "2026-03-01T09:00:00Z"}'
AVRO_JSON = '{"id":1,"total":"\\u0007Ï","at":{"long":1772355600000}}'
BY_REGISTRY = {"format": "registry", "key_format": "registry"}


class Mirror(Step):
    kind, primary_key = "idempotent", ("id",)

    async def run(self, event):
        pass


class Files:
    def __init__(self, directory, registry):
        self.directory, self.registry = directory, registry
        self.pipeline_with()

    def pipeline_with(self, **options):
        self.app = semel.App("shop", broker="embedded", registry={"url": self.registry.url})
        self.pipeline = self.app.pipeline("orders", topic="orders", remember="1d", **{"key": "id"} | options)
        self.pipeline.step("mirror", Mirror())

    def records(self, name, text, **options):
        (self.directory / name).write_text(text)
        return list(read_checked(self.directory / name, self.app.settings, self.pipeline, **options))

    def read(self, *args, **options):
        """Each record's Kafka key and value, as the pipeline reads them."""
        records = [Record(0, 0, *each) for each in self.records(*args, **options)]
        return [(self.pipeline.format.read_key(each), self.pipeline.format.read(each)) for each in records]


@pytest.fixture
def files(tmp_path):
    with RegistryServer() as registry:
        registry.memory.register("orders-value", {"schema": json.dumps(ORDER)})
        registry.memory.register("orders-key", {"schema": json.dumps(KEY)})
        yield Files(tmp_path, registry)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.jsonl", PLAIN), ("a.json", f"[\n{PLAIN}\n]"), ("a.csv", "id;total;at\n1;19.99;2026-03-01T09:00:00Z\n")],
)
def test_values_are_written_by_the_subjects_latest_schema(files, name, text):
    files.pipeline_with(format="registry")
    [(key, value, _)] = files.records(name, text)
    assert (key, value[:5]) == (None, b"\0\0\0\0\1")
    assert fastavro.schemaless_reader(io.BytesIO(value[5:]), ORDER) == TYPED


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", f'{PLAIN}\n\n{{"id": 2, "total": 1.234}}', r"a\.jsonl, line 3: .*total.*scale of 2"),
        ("a.json", f'[\n{PLAIN},\n\n{{\n"id": "x", "total": 1}}]', r"a\.json, line 4: .*id"),
        ("a.csv", "id,Total\n1,5\n", r'a\.csv, line 2: .*no field "Total", but it has "total"'),
        ("a.csv", "id,total\n1001.0,5\n", r'line 2: "id" is 1001\.0'),
    ],
)
def test_a_value_that_does_not_fit_is_named_by_line_and_field(files, name, text, message):
    files.pipeline_with(format="registry")
    with pytest.raises(SemelError, match=message):
        files.records(name, text)


def test_lines_are_counted_across_a_large_document(files):
    files.pipeline_with(format="registry")
    padded = PLAIN + " " * 5000
    with pytest.raises(SemelError, match="line 2002: "):
        files.records("a.json", "[\n" + f"{padded},\n" * 2000 + "{}]")


def test_a_field_that_the_schema_spells_otherwise_is_warned_of(files, caplog):
    files.pipeline_with(format="registry", compare="Total")
    files.records("a.jsonl", PLAIN)
    assert 'reads "Total", and no event has it, but there is "total"' in caplog.text


def test_cells_take_the_types_of_a_protobuf_message_and_of_a_json_schema(files):
    (proto := files.directory / "order.proto").write_text(
        'syntax = "proto3"; message Order { int64 id = 1; bool paid = 2; string zip = 3; optional double rate = 4; }'
    )
    files.pipeline_with(format={"type": "protobuf", "schema": str(proto)})
    table = "id,paid,zip,rate\n1,TRUE,01234,\n"
    assert files.read("a.csv", table) == [(None, {"id": 1, "paid": True, "zip": "01234", "rate": None})]

    fields = {"id": {"$ref": "#/$defs/id"}, "paid": {"type": "boolean"}, "zip": {"type": "string"}}
    schema = {"properties": fields | {"rate": {"type": "number"}}, "$defs": {"id": {"type": "integer"}}}
    files.pipeline_with(format={"type": "json_schema", "schema": schema})
    assert files.read("a.csv", table) == [(None, {"id": 1, "paid": True, "zip": "01234"})]
    with pytest.raises(SemelError, match=r"line 2: .*paid"):
        files.records("a.csv", "id,paid\n1,yes\n")


def test_a_spreadsheets_booleans_and_empty_cells_are_read_and_no_number_is_made_up(files):
    fields = {"id": "long", "paid": ["null", "boolean"], "note": "string", "tag": ["null", "string"]}
    schema = {"type": "record", "name": "Row", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
    (proto := files.directory / "row.proto").write_text(
        'syntax = "proto3"; message Row { int64 id = 1; bool paid = 2; string note = 3; optional string tag = 4; }'
    )
    for format in ({"type": "avro", "schema": schema}, {"type": "protobuf", "schema": str(proto)}):
        files.pipeline_with(format=format)
        [(_, row)] = files.read("a.csv", "id,paid,note,tag\n1,FALSE,,\n")
        assert row == {"id": 1, "paid": False, "note": "", "tag": None}
        with pytest.raises(SemelError, match=r"line 2: .*id.* null"):
            files.records("a.csv", "id,paid,note,tag\n,TRUE,,\n")


def test_a_misspelt_column_that_a_json_schema_lets_through_is_refused(files):
    files.registry.memory.register("orders-value", {"schemaType": "JSON", "schema": '{"type": "object"}'})
    files.pipeline_with(format="registry", compare="total")
    with pytest.raises(SemelError, match='reads "total", and no event has it, but there is "Total"'):
        files.records("a.csv", "id,Total\n1,5\n")


KCAT = '{"topic":"orders","partition":0,"offset":%d,"tstype":"create","ts":1,"broker":1,%s}\n'


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (f'{{"key": {{"id": 1}}, "value": {PLAIN}}}\n{{"key": {{"id": 1}}, "value": null}}', {"format": "records"}),
        (
            KCAT % (0, f'"key":{{"id": 1}},"key_schema_id":7,"payload":{AVRO_JSON},"value_schema_id":8')
            + KCAT % (1, '"key":{"id": 1},"key_schema_id":7,"payload":null'),
            {"format": "kcat"},
        ),
        (f'{{"id":1}}\t{AVRO_JSON}\n{{"id":1}}\tnull\nProcessed a total of 2 messages\n', {"format": "console"}),
        (f'{{"id":1}}:{AVRO_JSON}\r\n{{"id":1}}:null\r\n', {"format": "console", "delimiter": ":"}),
        (
            f'CreateTime:5\tOffset:0\t{{"id":1}}\t{AVRO_JSON}\nCreateTime:6\tOffset:1\t{{"id":1}}\tnull',
            {"format": "console"},
        ),
    ],
    ids=["records", "kcat", "console", "console with colons", "console with places"],
)
def test_keys_and_tombstones_are_written_in_their_formats(files, text, options):
    files.pipeline_with(**BY_REGISTRY)
    assert files.read("dump", text, **options) == [({"id": 1}, TYPED), ({"id": 1}, None)]


def test_avros_json_encoding_is_read_as_fastavro_writes_it(files):
    inner = {"type": "record", "name": "a.b.Inner", "fields": [{"name": "raw", "type": "bytes"}]}
    fields = {
        "id": "long",
        "either": {"type": "array", "items": ["null", "string", "int", inner]},
        "byName": {"type": "map", "values": ["null", {"type": "int", "logicalType": "date"}]},
    }
    schema = {"type": "record", "name": "Wide", "fields": [{"name": n, "type": t} for n, t in fields.items()]}
    value = {"id": 1, "either": [None, "5", 5, {"raw": b"AAAA"}, {"raw": b"\0\xff"}], "byName": {"a": AT.date()}}
    fastavro.json_writer(text := io.StringIO(), schema, [value])
    files.pipeline_with(format={"type": "avro", "schema": schema})
    assert files.read("dump", text.getvalue(), format="console") == [(None, value)]


def test_a_dump_of_json_is_sent_byte_for_byte(files):
    dump = KCAT % (0, '"headers":["a","1","a",null],"key":"k 1","payload":"{\\"id\\":  1.50}"')
    assert files.records("a.jsonl", dump, format="kcat") == [(b"k 1", b'{"id":  1.50}', [("a", b"1"), ("a", None)])]
    assert files.records("a", 'k 1\t{"id":  1.50}\nnull\t{}', format="console") == [
        (b"k 1", b'{"id":  1.50}', []),
        (None, b"{}", []),
    ]


@pytest.mark.parametrize(("key_format", "key"), [(None, b"a"), ("text", b"a"), ("json", b'"a"')])
def test_a_records_text_key_is_quoted_only_as_json(files, key_format, key):
    files.pipeline_with(key_format=key_format)
    record = '{"key": "a", "value": {"id": 12345678901234567890.5}, "headers": {"h": "v"}}'
    assert files.records("a", record, format="records") == [(key, b'{"id":12345678901234567890.5}', [("h", b"v")])]


@pytest.mark.parametrize(
    ("text", "format", "message"),
    [
        ('{"key": {"id": 1}}', "records", 'a record has "value"'),
        (f'{{"Key": {{"id": 1}}, "value": {PLAIN}}}', "records", 'only "key" and "headers"'),
        (f'{{"key": {{"id": "x"}}, "value": {PLAIN}}}', "records", "its Kafka key: .*id"),
        (PLAIN, "kcat", 'no "payload"'),
        (KCAT % (0, '"key":null,"payload":null,"payload_error":"bad"'), "kcat", "could not read this record's payload"),
        (KCAT % (0, '"key":null,"payload":"\\u0000\\u0000\\u0000\\u0000\\u0001a"'), "kcat", "raw bytes.*-s avro"),
        (f'{{"id":1}}:{AVRO_JSON}', "console", "no tab after a key"),
        (f'{{"id":1}}\t{PLAIN}', "console", "total: .*--format records"),
    ],
)
def test_a_doubtful_record_is_refused(files, text, format, message):
    files.pipeline_with(**BY_REGISTRY)
    with pytest.raises(SemelError, match=f"line 1: .*{message}"):
        files.records("dump", text, format=format)


def test_kcats_output_is_not_taken_for_it_unasked(files, caplog):
    [(key, value, _)] = files.records("a.jsonl", dump := KCAT % (0, '"key":"k","payload":"{}"'))
    assert (key, value) == (None, dump.strip().encode()) and "pass --format kcat" in caplog.text


def test_a_change_with_no_key_gets_the_one_that_debezium_gives(files):
    files.pipeline_with(key=None, envelope="debezium")
    changes = [change("c", {"id": 1, "n": 1}), change("d", {"id": 2}), change("t")]
    found = files.read("a.jsonl", "\n".join(map(json.dumps, changes)))
    assert [(key, value.row_key) for key, value in found] == [({"id": 1},) * 2, ({"id": 2},) * 2, (None, None)]

    column = {"field": "id", "type": "int32", "name": "io.debezium.time.Date"}
    rows = [{"field": side, "type": "struct", "fields": [column]} for side in ("before", "after")]
    wrapped = {"schema": {"type": "struct", "fields": rows}, "payload": change("c", {"id": 20513})}
    assert files.read("a.jsonl", json.dumps(wrapped))[0][1].row_key == {"id": AT.date()}
    with pytest.raises(SemelError, match=r'line 1: .*no "id"'):
        files.records("a.jsonl", json.dumps(change("c", {"no": 1}, primary_key="no")))


@pytest.mark.parametrize("options", [{"key_format": "json"}, {}])
def test_a_lane_is_no_kafka_key_where_that_has_a_format_or_the_file_has_keys(files, options):
    files.pipeline_with(**options)
    survey = Sender(files.app.settings, files.pipeline, has_keys=not options).survey([(None, b'{"id": 1}', ())])
    assert (survey.first_keyless, survey.refused) == (1, {})
