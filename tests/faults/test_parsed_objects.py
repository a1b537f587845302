"""Expressions read what a `format` function returns, or the event fails with the cause. Nothing turns to null."""

import dataclasses
import enum
import json
from datetime import datetime
from decimal import Decimal
from types import SimpleNamespace
from typing import NamedTuple

import msgspec
import pydantic
import pytest

import semel
from semel.steps import Expression, columns, dumps
from semel.testing import Simulation
from semel_processors import Emit


class Status(enum.Enum):
    PAID = "paid"
    OPEN = "open"


class Line(NamedTuple):
    sku: str
    price: Decimal


@dataclasses.dataclass
class Customer:
    name: str
    tags: frozenset[str]


class Order(pydantic.BaseModel):
    id: int
    status: Status
    total: Decimal
    at: datetime
    customer: Customer
    lines: tuple[Line, ...]
    note: str | None = pydantic.Field(None, alias="Note")
    password: pydantic.SecretStr = pydantic.SecretStr("hunter2")

    @property
    def large(self):
        return self.total > 10


FIELDS = [(name, Order.__annotations__[name]) for name in ("id", "status", "total", "at", "customer", "lines")]
SHAPES = {
    "pydantic": Order,
    "dataclass": dataclasses.make_dataclass("Order", FIELDS),
    "struct": msgspec.defstruct("Order", FIELDS),
    "named tuple": NamedTuple("Order", FIELDS),
    "object": SimpleNamespace,
    "dict": dict,
}


def order(id=1, status="paid"):
    customer = {"name": "Ann", "tags": ["vip", "b2b"]}
    more = {"customer": customer, "lines": [["a", "0.1"], ["b", "0.2"]], "Note": "hi", "dropped": 1}
    return json.dumps({"id": id, "status": status, "total": "19.90", "at": "2026-01-02T00:30:00+01:00"} | more).encode()


def shaped(shape):
    def parse(data):
        model = Order.model_validate_json(data)
        return SHAPES[shape](**{name: getattr(model, name) for name, _ in FIELDS})

    return Order.model_validate_json if shape == "pydantic" else parse


def pipeline(format, **options):
    app = semel.App("shop", broker="localhost:9092")
    options = {"key": "kafka_key()", "format": format} | options
    return app, app.pipeline("orders", topic="orders", remember="30d", start="earliest", **options)


def run(app, *events):
    """What was published, and the audit as text."""
    with Simulation(app) as sim:
        for number, event in enumerate(events):
            sim.send(event, key=f"k{number}")
        sim.run()
        return [each.value.decode() for each in sim.published("out")], str(sim.audit())


def evaluate(text, value):
    return Expression(text).evaluate(SimpleNamespace(value=value))


@pytest.mark.parametrize("where", ["pipeline", "step"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_condition_on_a_parsed_object_holds(shape, where):
    when = {"when": "status == 'paid'"}
    app, orders = pipeline(shaped(shape), **when if where == "pipeline" else {})
    orders.step("emit", Emit("out", body="[kafka_key()]"), **when if where == "step" else {})
    assert run(app, order(1, "open"), order(2, "paid"))[0] == ['["k1"]']


def test_keys_split_and_bodies_read_a_model():
    app, orders = pipeline(Order.model_validate_json, key=["id", "status"], order_by="customer.name")
    orders.step("emit", Emit("out", body={"total": "total", "at": "at", "who": "customer", "note": "Note"}))
    expected = '{"total":19.90,"at":"2026-01-02T00:30:00+01:00","who":{"name":"Ann","tags":["b2b","vip"]},"note":"hi"}'
    assert run(app, order(), order())[0] == [expected]

    app, orders = pipeline(Order.model_validate_json, split="lines", key="sku", order_by="'all'")
    orders.step("emit", Emit("out"))
    assert run(app, order())[0] == ['{"sku":"a","price":0.1}', '{"sku":"b","price":0.2}']


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "condition",
    [
        "total == `19.9` && total > `19.89` && to_number(total) == `19.9` && to_string(total) == '19.90'",
        "status != 'open' && status.value == 'paid' && contains(`[\"paid\"]`, status) && starts_with(status, 'p')",
        "customer.name == 'Ann' && contains(customer.tags, 'vip') && length(customer.*) == `2`",
        "lines[0].sku == 'a' && lines[-1][0] == 'b' && lines[1:].sku == ['b'] && lines[].sku == ['a', 'b']",
        "lines[?price > `0.1`].sku == ['b'] && sum(lines[*].price) == `0.3`",
        "max_by(lines, &price).sku == 'b' && map(&sku, lines) == ['a', 'b'] && keys(customer) == ['name', 'tags']",
        "at == '2026-01-01T23:30:00Z' && at < '2026-01-01T23:45:00Z' && day(at) == '2026-01-01' && at.year == `2026`",
        "(id == `2` && refund.id) || id == `1`",
        "(refund_id || id) == `1`",
    ],
)
def test_every_kind_of_expression_reads_every_kind_of_object(shape, condition):
    assert evaluate(condition, shaped(shape)(order())) is True


def test_columns_read_a_model_with_its_properties():
    event = SimpleNamespace(value=Order.model_validate_json(order()))
    found = columns([Expression(text) for text in ("id", "customer.name", "status", "total", "large")])([event])
    assert dumps(found) == b'[[1],["Ann"],["paid"],[19.90],[true]]'


def test_a_model_that_keeps_any_field_gives_null_for_an_absent_one():
    loose = pydantic.create_model("Loose", __config__={"extra": "allow"}).model_validate({"a": 1})
    assert evaluate("[a, b]", loose) == [1, None]
    assert evaluate("[a, b]", pydantic.RootModel[dict]({"a": 1})) == [1, None]


@pytest.mark.parametrize("where", ["pipeline", "step"])
@pytest.mark.parametrize(
    ("format", "when", "cause"),
    [
        (Order.model_validate_json, "stauts == 'paid'", 'Did you mean "status"'),
        (Order.model_validate_json, "dropped == `1`", 'Order has no field "dropped"'),
        (Order.model_validate_json, "lines[?skew == 'a']", 'Line has no field "skew"'),
        (Order.model_validate_json, "password == 'x'", "SecretStr"),
        (Order.model_validate_json, "at > '2026-01-01'", "Give both an offset"),
        ("text", "status == 'paid'", "the event is text"),
        ("text", "(status || 'open') == 'paid'", "the event is text"),
        ("text", "[?status == 'paid']", "the event is text"),
        ("text", "*.status", "the event is text"),
        (bytes, "status == 'paid'", "the event is bytes"),
        (bytes, "@ == 'paid'", "type bytes"),
    ],
)
def test_what_cannot_be_read_fails_the_event_with_the_cause(format, when, cause, where):
    app, orders = pipeline(format, **{"when": when} if where == "pipeline" else {})
    orders.step("emit", Emit("out", body="'sent'"), **{"when": when} if where == "step" else {})
    published, audit = run(app, order())
    assert published == []
    assert cause in audit
    assert "'completed'" not in audit


def test_text_events_do_not_share_a_fingerprint_of_nulls():
    app, orders = pipeline("text", key="fingerprint([id, status])")
    orders.step("emit", Emit("out"))
    published, audit = run(app, order(1), order(2))
    assert (published, audit.count("the event is text")) == ([], 2)


def test_a_key_still_falls_back_from_a_field_of_text_to_the_record():
    app, orders = pipeline("text", key="id || kafka_key()", order_by="'all'")
    orders.step("emit", Emit("out"))
    assert run(app, b"a", b"b")[0] == ['"a"', '"b"']


@pytest.mark.parametrize(
    ("format", "hole"), [(bytearray, "@"), (shaped("dataclass"), "@"), (shaped("pydantic"), "password")]
)
def test_a_template_does_not_send_the_description_of_a_value(format, hole):
    app, orders = pipeline(format)
    orders.step("emit", Emit("out", body="'sent'", headers={"x": f"{{{hole}}}"}))
    published, audit = run(app, order())
    assert published == []
    assert "It should be text or a number" in audit
