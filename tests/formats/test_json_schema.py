"""JSON Schema says whether a value is taken, and changes none."""

import json
import random
from datetime import UTC, datetime
from decimal import Decimal

import pydantic
import pytest

from semel.core.errors import ConfigError, Invalid
from semel.core.json import MAX_DEPTH, dumps
from semel.formats.codec import Reference
from semel.formats.json_schema import JsonSchema
from semel.formats.options import format_of
from tests.support.receiver import Receiver

LINE = {"type": "object", "properties": {"quantity": {"type": "integer", "minimum": 1}}, "required": ["quantity"]}
ORDER = {
    "type": "object",
    "properties": {
        "lines": {"type": "array", "items": {"oneOf": [{"type": "null"}, {"$ref": "#/definitions/line"}]}},
        "status": {"enum": ["paid"]},
        "code": {"pattern": "^[A-Z]+$"},
        "labels": {"additionalProperties": {"type": "string"}},
        "never": False,
    },
    "additionalProperties": False,
    "definitions": {"line": LINE},
}


def codec(schema, **references):
    return JsonSchema.from_registry(json.dumps(schema), [Reference(n, json.dumps(s)) for n, s in references.items()])


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("secret", 'the value: its "type" should be object.'),
        ({"lines": [None, {"quantity": -77}]}, 'lines[1].quantity: it fails the schema\'s "minimum".'),
        ({"lines": [{"note": "secret"}]}, 'lines[0].quantity: it is missing, and the schema has it as "required".'),
        ({"lines": ["secret"]}, 'lines[0]: it fails the schema\'s "oneOf".'),
        ({"status": "secret"}, 'status: it fails the schema\'s "enum".'),
        ({"code": "secret"}, 'code: it fails the schema\'s "pattern".'),
        ({"labels": {"secret": 77}}, 'labels.*: its "type" should be string.'),
        ({"never": "secret"}, "never: the schema allows nothing here."),
        ({"colour": "secret"}, 'the value: the schema has no field "colour", and "additionalProperties" is false.'),
    ],
)
def test_an_error_names_the_place_and_the_keyword_and_no_content(value, message):
    for attempt in (lambda: codec(ORDER).read(dumps(value)), lambda: codec(ORDER).write(value)):
        with pytest.raises(Invalid) as caught:
            attempt()
        assert str(caught.value) == message
        assert caught.value.__cause__ is caught.value.__context__ is None


def test_numbers_are_checked_and_delivered_with_all_their_digits():
    bounded = JsonSchema.from_registry('{"items": {"maximum": 0.10000000000000000001}}', [])
    assert repr(bounded.read(b"[0.10000000000000000001]")) == "[0.10000000000000000001]"
    with pytest.raises(Invalid, match="maximum"):
        bounded.read(b"[0.10000000000000000002]")
    assert codec({"multipleOf": 0.01}).read(b"19.99") == 19.99
    assert codec({"type": "integer"}).read(b"%d" % 10**40) == 10**40


def test_format_and_title_neither_check_nor_convert():
    assert codec({"type": "string", "format": "date-time"}).read(b'"yesterday"') == "yesterday"
    assert codec({"type": "integer", "title": "org.apache.kafka.connect.data.Date"}).read(b"20485") == 20485


class Payment(pydantic.BaseModel):
    total: Decimal
    at: datetime


@pytest.mark.parametrize("make", [dict, Payment])
@pytest.mark.parametrize(
    ("type", "total"), [("string", b'"0.10000000000000000010"'), ("number", b"0.10000000000000000010")]
)
def test_a_decimal_is_written_as_text_or_as_a_number_by_the_schema(make, type, total):
    value = make(total=Decimal("0.10000000000000000010"), at=datetime(2026, 1, 15, tzinfo=UTC))
    data = codec({"properties": {"total": {"type": type}, "at": {"type": "string"}}}).write(value)
    assert data == b'{"total":%b,"at":"2026-01-15T00:00:00Z"}' % total


def test_the_draft_is_7_unless_the_schema_names_one():
    newer = {"$schema": "https://json-schema.org/draft/2020-12/schema", "prefixItems": [{"type": "string"}]}
    for schema in ({"items": [{"type": "string"}]}, newer):
        with pytest.raises(Invalid, match=r"^\[0\]: "):
            codec(schema).read(b"[1]")


@pytest.mark.parametrize(
    ("own", "ref", "name"),
    [
        ({}, "line.json", "line.json"),
        ({}, "./common/line.json", "./common/line.json"),
        ({}, "../line.json#", "../line.json"),
        ({"$id": "https://example.com/schemas/order.json"}, "line.json", "line.json"),
        ({}, "https://example.com/line.json", "https://example.com/line.json"),
    ],
)
def test_a_reference_is_found_by_its_name_in_the_registry(own, ref, name):
    references = {"ine.json": False, "count.json": {"minimum": 1}, name: {"items": {"$ref": "count.json"}}}
    schema = codec(own | {"items": {"$ref": ref}}, **references)
    assert schema.read(b"[[1]]") == [[1]]
    with pytest.raises(Invalid, match="minimum"):
        schema.read(b"[[0]]")


def test_no_file_or_url_is_fetched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "line.json").write_text("{}")
    with Receiver() as receiver:
        for schema in [*({"$ref": ref} for ref in (receiver.url, file.as_uri(), file.name)), {"$schema": receiver.url}]:
            with pytest.raises(ConfigError):
                codec(schema)
        with pytest.raises(ConfigError, match=r'refers to "line\.json", and no file or URL is fetched'):
            codec({"$ref": "line.json"})
        assert receiver.requests == []


@pytest.mark.parametrize("schema", [{"type": "record"}, [], {"pattern": "("}, {"$ref": "#/absent"}, {"$schema": 5}])
def test_a_wrong_schema_is_refused(schema):
    with pytest.raises(ConfigError, match="not a JSON Schema"):
        codec(schema)


def test_a_file_serves_records_with_no_framing(tmp_path):
    (tmp_path / "line.json").write_text(json.dumps(LINE), "utf-8-sig")
    format = format_of({"type": "json_schema", "schema": str(tmp_path / "line.json")}, "value")
    assert format.read(b'{"quantity": 1}') == {"quantity": 1}
    with pytest.raises(Invalid, match="not JSON"):
        format.read(b"{")


@pytest.mark.parametrize(
    "more", [{}, {"$schema": "https://json-schema.org/draft/2020-12/schema", "unevaluatedProperties": False}]
)
def test_a_fault_deep_in_recursive_choices_is_not_explained_for_every_way_there(more):
    branches = [{"type": "object", "properties": {"a": {"$ref": "#"}, name: {}}} for name in "xyz"]
    depth = MAX_DEPTH - 1
    with pytest.raises(Invalid, match="anyOf"):
        codec({"anyOf": branches, **more}).read(b'{"a":' * depth + b"1" + b"}" * depth)


def test_damaged_bytes_raise_nothing_but_invalid():
    chance, schema, outcomes = random.Random(0), codec(ORDER), set()
    data = b'{"lines":[null,{"quantity":12}],"status":"paid","code":"AB","labels":{"a":"b"}}'
    for _ in range(3000):
        at = chance.randrange(len(data))
        patch = chance.choice([chance.randbytes(1), b"1", b"e-400", b"." + b"1" * 30, b"9" * 400, b"\\ud800", b"["])
        try:
            outcomes.add(type(schema.read(data[:at] + patch + data[at + chance.randrange(2) :])))
        except Invalid:
            outcomes.add(Invalid)
    assert outcomes == {dict, Invalid}


def test_a_large_value_that_fails_a_choice_is_not_explained_item_by_item():
    """The library would make an error of some kilobytes for each item in each branch."""
    either = codec({"properties": {"ids": {"anyOf": [{"items": {"type": "string"}}, {"items": {"type": "null"}}]}}})
    with pytest.raises(Invalid, match=r'^ids\[0\]: its "type"'):
        either.read(dumps({"ids": [1] * 10}))
    with pytest.raises(Invalid, match=r"""^ids: it fails the schema's "anyOf"\.$"""):
        either.read(dumps({"ids": [1] * 20_000}))
