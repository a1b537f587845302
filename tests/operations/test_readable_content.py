"""What `show`, dead letters, a dry run and an adoption make of records that are not JSON."""

import asyncio
import json
import threading
from decimal import Decimal

import pytest

import semel
from semel.core.errors import SemelError
from semel.log import Record
from semel.operations.content import Content, content_of, fetch_schemas
from semel.sources import Cron, Webhook
from semel.testing import Keyed, Simulation, change
from tests.operations.simulated import Desk, shop, show
from tests.support.registry import RegistryServer

KEY = {"type": "record", "name": "Key", "fields": [{"name": "id", "type": "long"}]}
FIELDS = {
    "id": "long",
    "total": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2},
    "rate": "double",
    "raw": "bytes",
}
ORDER = {"type": "record", "name": "Order", "fields": [{"name": name, "type": type} for name, type in FIELDS.items()]}
TYPED = {"id": 1, "total": Decimal("1234567890123456789012.50"), "rate": float("nan"), "raw": b"\xff"}
SHOWN = '{"id":1,"total":"1234567890123456789012.50","rate":"NaN","raw":"/w=="}'
SCHEMAS = {"orders": ORDER, "orders-key": KEY}


def refuse(_):
    raise semel.Reject("no")


def app_with(url="http://127.0.0.1:1", app=None, **options):
    return shop(app={"registry": {"url": url}, **(app or {})}, **{"format": "registry"} | options)


def letters(app, *events, schemas=SCHEMAS):
    with Simulation(app, schemas=schemas) as sim:
        sim.replace("save", refuse)
        sim.send(*events)
        sim.run()
    return sim.dead_letters()


@pytest.fixture
def registry():
    with RegistryServer() as server:
        server.memory.register("orders-value", {"schema": json.dumps(ORDER)})
        server.memory.register("orders-key", {"schema": json.dumps(KEY)})
        yield server


@pytest.fixture(scope="module")
def record():
    [letter] = letters(app_with(key_format="registry"), Keyed({"id": 1}, TYPED))
    return Record(0, 0, letter.key, letter.value, ())


def test_a_dead_letter_keeps_its_bytes_and_gains_their_json(record):
    [letter] = letters(app_with(key_format="registry"), Keyed(record.key, record.value, {"from": "shop"}))
    assert (letter.key, letter.value) == (record.key, record.value)
    assert list(letter.headers) == ["from", "semel.timestamp", "semel.key", "semel.value", "semel.audit"]
    assert (letter.headers["semel.key"], letter.headers["semel.value"]) == (b'{"id":1}', SHOWN.encode())


def test_a_dead_letter_has_no_json_where_it_is_json_or_cannot_be_read_or_would_be_too_large(record):
    big = TYPED | {"raw": bytes(250_000)}
    batch = {"type": "record", "name": "Batch", "fields": [{"name": "items", "type": {"type": "array", "items": KEY}}]}
    found = [
        *letters(app_with(), record.value[:-1], big),
        *letters(app_with(format="json"), {"id": 1}),
        *letters(app_with(split="items"), {"items": [{"id": 1}]}, schemas={"orders": batch}),
    ]
    assert [{*each.headers} - {"semel.item"} for each in found] == [{"semel.timestamp", "semel.audit"}] * 4
    assert max(len(each.value) for each in found) > 250_000
    assert found[-1].value == b'{"id":1}' and found[-1].parsed == {"id": 1}


def test_a_record_that_cannot_be_split_has_its_json():
    [letter] = letters(app_with(split="id"), TYPED)
    assert letter.headers["semel.value"] == SHOWN.encode() and letter.json == json.loads(SHOWN)


async def test_content_is_exact_json_or_else_bytes_with_the_cause(registry, record):
    formats = app_with(registry.url, key_format="registry").pipelines["orders"].format
    assert await content_of(formats, record) == Content(SHOWN, '{"id":1}')
    assert await content_of(formats, record._replace(value=None)) == Content("", '{"id":1}', tombstone=True)
    cut = await content_of(formats, record._replace(value=b"\0\0\0\0\1\x1b[2J"))
    assert (cut.value, cut.kafka_key) == (r"\x00\x00\x00\x00\x01\x1b[2J", '{"id":1}')
    assert "does not fit schema 1" in cut.unreadable


async def test_with_the_registry_away_the_bytes_are_shown_and_a_dry_run_fails(record):
    formats = app_with(RegistryServer().url).pipelines["orders"].format
    content = await content_of(formats, record)
    assert content.value.startswith(r"\x00\x00\x00\x00\x01") and "cannot be reached" in content.unreadable
    with pytest.raises(SemelError, match="cannot be reached"):
        await fetch_schemas(formats, [record])


@pytest.mark.parametrize("read", [content_of, lambda formats, record: fetch_schemas(formats, [record])])
async def test_the_loop_goes_on_while_the_registry_is_slow(registry, record, read):
    asked, released = threading.Event(), threading.Event()

    async def slowly(request):
        asked.set()
        await asyncio.to_thread(released.wait, 30)
        return await registry.answer(request)

    registry.respond = slowly
    formats = app_with(registry.url).pipelines["orders"].format
    reading = asyncio.create_task(read(formats, record))
    await asyncio.to_thread(asked.wait, 30)
    assert not reading.done()
    released.set()
    await reading
    assert formats.read(record)["id"] == 1


def test_a_change_is_shown_as_steps_get_it():
    column = {"field": "day", "type": "int32", "name": "io.debezium.time.Date"}
    schema = {"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": [column]}]}
    with Desk(shop(key=None, envelope="debezium")) as desk:
        desk.replace("save", refuse)
        desk.send({"schema": schema, "payload": change("c", {"day": 20513}, primary_key="day")}, key={"day": 20513})
        desk.run()
        story = desk.wait(show(desk.log, desk.settings, desk.pipeline, desk.open_events()[0].key))
        assert json.loads(story.content.value)["after"] == {"day": "2026-03-01"}
        desk.stop()
        with pytest.raises(semel.ConfigError, match="would match no event"):
            desk.wait(desk.adoption().from_keys(lambda: [("1",)]))


def test_a_source_takes_a_json_schema_and_refuses_what_it_cannot_write():
    checked = {"type": "json_schema", "schema": {"required": ["at"]}}
    assert app_with(format=checked, key="at", source=Cron("* * * * *")).pipelines["orders"].source
    with pytest.raises(semel.ConfigError, match="it publishes JSON"):
        app_with(key="at", source=Cron("* * * * *"))
    with pytest.raises(semel.ConfigError, match="no schema id"):
        app_with(source=Webhook("/hook", signature="none"))
    with pytest.raises(semel.ConfigError, match="key_format or envelope"):
        app_with(format="json", envelope="debezium", source=Webhook("/hook", signature="none"))
