"""What is said of a likely mistake with a format, a registry or a file."""

import json
import socketserver
import threading

import pydantic
import pytest

import semel
from semel import ConfigError, SemelError
from semel.core.errors import Invalid
from semel.core.json import dumps
from semel.testing import Message, Simulation
from semel_processors import Emit
from tests.formats.test_registry_client import outage, reader, refusal
from tests.operations.test_file_records import files  # noqa: F401
from tests.support.registry import RegistryServer

# ruff: noqa: F811

NOTE = {
    "type": "record",
    "name": "Note",
    "fields": [
        {"name": "id", "type": "long"},
        {"name": "note", "type": ["null", "string"], "default": None},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}, "default": 0},
        {"name": "blob", "type": "bytes", "default": ""},
    ],
}


def shop(**options):
    app = semel.App("shop", broker="embedded", registry="http://127.0.0.1:1")
    return app, app.pipeline("orders", topic="orders", remember="1d", start="earliest", **{"key": "id"} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "debezium"}, 'Write envelope = "debezium"'),
        ({"key_format": {"type": "debezium"}}, 'Write envelope = "debezium"'),
        ({"key": None}, 'key is missing.*envelope = "debezium"'),
        ({"key": "kafka_key().id"}, "Set key_format"),
        ({"order_by": 'kafka_key().row."the id"'}, "Set key_format"),
    ],
)
def test_the_option_that_is_wanted_is_named(options, message):
    with pytest.raises(ConfigError, match=message):
        shop(**options)


def test_value_format_is_taken_for_format():
    with pytest.raises(ConfigError, match='Did you mean "format"'):
        Emit("out", value_format="registry")


def test_a_field_of_a_text_key_may_have_a_fallback():
    app, orders = shop(key="kafka_key().id || id")
    orders.step("copy", Emit("out"))
    with Simulation(app) as sim:
        sim.send(Message(b"text", b'{"id": 7}', {}))
        sim.run()
    assert [each.key for each in sim.published("out")] == [b"7"]


class Blob(pydantic.BaseModel):
    id: int
    blob: bytes


class Binary(Blob, ser_json_bytes="base64"):
    pass


def test_bytes_that_a_model_cannot_write_are_named_and_text_stays_text():
    class Outer(pydantic.BaseModel):
        parts: dict[str, list[Blob]]

    assert dumps(Blob(id=1, blob=b"AP8=")) == b'{"id":1,"blob":"AP8="}'
    with pytest.raises(Invalid, match=r'Outer\.parts\.\*\[\]\.blob holds bytes .*ser_json_bytes="base64"'):
        dumps(Outer(parts={"private": [Blob(id=1, blob=b"\0\xff")]}))


def test_bytes_stay_exact_from_avro_through_a_model_to_json_and_back():
    app, orders = shop(format="registry", model=Binary)
    orders.step("copy", Emit("out", body=lambda event: event.value))
    with Simulation(app, schemas={"orders": NOTE}) as sim:
        sim.send({"id": 1, "blob": b"\0\xff\xfe"})
        sim.run()
        [copy] = sim.published("out")
        assert copy.json == {"id": 1, "blob": "AP_-"}
        sim.send(copy.json)
        sim.run()
    assert sim.outcomes() == ["completed", "duplicate"]


@pytest.mark.parametrize("language", ["avsc", "proto"])
def test_a_member_of_a_body_that_the_schema_lacks_stops_the_start(tmp_path, language):
    proto = 'syntax = "proto3"; message Note { int64 id = 1; string note = 2; }'
    (schema := tmp_path / f"note.{language}").write_text(proto if language == "proto" else json.dumps(NOTE))
    app, orders = shop()
    orders.step("copy", Emit("out", body={"id": "id", "noet": "note"}, format={"type": "registry", "schema": schema}))
    with pytest.raises(ConfigError, match=r'body: .*no field "noet"\. Did you mean "note"'), Simulation(app) as sim:
        sim.run()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"key": 1, "value": {"id": 1}}', "pass --format records"),
        ('{"id": 1, "note": {"string": "x"}}', "Write the text alone.*--format console"),
        ('{"id": 1, "note": 5}', "Write it as text, in quotes"),
        ('{"id": 1, "at": 1772355600000}', "such as 2026-01-15T10:00:00Z. Write it in that form"),
    ],
)
def test_a_file_is_told_what_to_write(files, line, message):
    files.registry.memory.register("orders-value", {"schema": json.dumps(NOTE)})
    files.pipeline_with(format="registry")
    with pytest.raises(SemelError, match=message) as raised:
        files.records("a.jsonl", line)
    assert "()" not in str(raised.value)


def test_records_that_are_read_as_plain_json_are_warned_of(files, caplog):
    files.pipeline_with(key="key")
    files.records("a.jsonl", line := '{"key": 1, "value": {"id": 1}}')
    assert not caplog.text
    files.pipeline_with()
    files.records("a.jsonl", line)
    assert "pass --format records" in caplog.text


@pytest.mark.parametrize(("name", "text"), [("a.jsonl", '{"order_date": 1}'), ("a.csv", "order_date\n1\n")])
def test_a_misspelling_may_be_the_pipelines(files, name, text):
    files.pipeline_with(key="orderdate")
    with pytest.raises(SemelError, match="Correct the pipeline, or rename"):
        files.records(name, text)


def test_https_on_a_plain_port_is_not_blamed_on_a_certificate():
    with RegistryServer() as registry:
        said = outage(reader(registry.url.replace("http:", "https:")))
    assert "write http://" in said and "ca_file" not in said


@pytest.mark.parametrize(
    ("scheme", "read", "reply"),
    [("http", 9999, b""), ("http", 4, b""), ("http", 9999, b"\0\1\r\n\r\n"), ("https", 4, b"")],
)
def test_a_port_that_does_not_speak_http_may_be_kafkas(scheme, read, reply):
    class HangsUp(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(read)
            self.request.sendall(reply)

    with socketserver.TCPServer(("127.0.0.1", 0), HangsUp) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            assert "not Kafka's" in outage(reader(f"{scheme}://127.0.0.1:{server.server_address[1]}"))
        finally:
            server.shutdown()


def test_a_long_chain_of_references_is_invalid():
    with RegistryServer() as registry:
        for number in range(1000):
            references = [{"name": f"s{number + 1}", "subject": f"s{number + 1}", "version": 1}] * (number < 999)
            schema = json.dumps({"type": "fixed", "name": f"s{number}", "size": 1})
            registry.memory.register(f"s{number}", {"schema": schema, "references": references})
        assert "a chain of more than 100 references" in refusal(reader(registry.url))
