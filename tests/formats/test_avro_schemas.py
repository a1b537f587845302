"""Avro schemas from files, from dicts and from a registry."""

import json

import fastavro
import pytest

from semel.core.errors import ConfigError
from semel.formats.avro.codec import Avro
from semel.formats.codec import Reference
from semel.formats.options import format_of
from tests.formats.avro_samples import STATUS, array, avro, fixed, record

EDITED = """/* A licence. */
{
  "type": "record", "name": "Row", // a remark
  "doc": "Zoë's, see https://example.com/* and \\" //",
  "fields": [{"name": "id", "type": "int"}]
}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_editors_save_it(encoding, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "row.avsc").write_text(EDITED, encoding, newline="\r\n")
    codec = format_of({"type": "avro", "schema": "row.avsc"}, "value").codec_of(b"")
    assert codec.read(b"\x02") == {"id": 1}
    assert (
        codec.schema
        == json.loads(codec.text)
        == record(id="int") | {"doc": "Zoë's, see https://example.com/* and \" //"}
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schema": "absent.avsc"}, "schema: absent.avsc cannot be read: No such file"),
        ({"schema": "broken.avsc"}, "schema: it is not JSON at line 3"),
        ({"schema": "latin.avsc"}, "Save it as UTF-8"),
        ({"schema": '{"type": "int"}'}, "taken as a file's path"),
        ({"schema": 5}, "schema: it should be"),
        ({"shema": "row.avsc"}, 'Did you mean "schema"'),
        ({"schema": {"type": "object"}}, 'there is no type "object"'),
        ({"schema": {"type": "record", "name": "Row"}}, 'a record lacks "fields"'),
        ({"schema": record(a=record("Inner", b="Absent"))}, 'a: b: there is no type "Absent"'),
        ({"schema": record(a=STATUS, b=STATUS)}, "defined twice"),
        ({"schema": record(a=["int", {"type": "int"}])}, "one type twice"),
        ({"schema": fixed(-1)}, "a number of bytes"),
        ({"schema": {"type": "bytes"}}, "Use a record"),
    ],
)
def test_a_wrong_schema_says_what_is_wrong(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.avsc").write_text("/* one\ntwo */\n{,}")
    (tmp_path / "latin.avsc").write_text(EDITED, "latin-1")
    with pytest.raises(ConfigError, match=message):
        Avro.from_options(**options)


def test_the_schema_keeps_its_properties_and_defines_what_it_refers_to():
    money = record("Money", status=STATUS) | {"namespace": "common", "connect.parameters": {"scale": "2"}}
    bare = fixed(1, "Bare")
    text = json.dumps(
        record("shop.Order", status="common.Status", net="common.Money", all=array("common.Money"), b="Bare")
    )
    codec = Avro.from_registry(
        text, [Reference("common.Money", json.dumps(money)), Reference("Bare", json.dumps(bare))]
    )
    value = {"status": "paid", "net": {"status": "placed"}, "all": [{"status": "paid"}], "b": b"b"}
    assert codec.text == text
    assert codec.schema["fields"][1]["type"]["connect.parameters"] == {"scale": "2"}
    assert avro(codec.schema).read(codec.write(value)) == value
    assert fastavro.validate(value, codec.schema)


def test_a_long_chain_of_references_is_refused():
    references = [Reference("", json.dumps(record(f"T{n}", next=f"T{n - 1}" if n else "int"))) for n in range(1000)]
    with pytest.raises(ConfigError, match="too deeply"):
        Avro.from_registry('"T999"', references)


def test_any_text_serves_as_a_name():
    value = dict.fromkeys(("it's", 'a"b', "{0}", "a\nb", "\\", "größe", ""), "a'\n{0}")
    codec = avro(record("a-b c", **dict.fromkeys(value, "string")))
    assert codec.read(codec.write(value)) == value
