"""Decimals, times, UUIDs, bytes and NaN in expressions, bodies, templates, guards and models."""

import dataclasses
import math
import re
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from types import SimpleNamespace
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import pydantic
import pytest
from typing_extensions import TypedDict

from semel import Skip
from semel.core import keys
from semel.core.columns import look_up
from semel.core.errors import Invalid
from semel.core.json import dumps_plain, loads
from semel.core.models import Model
from semel.steps import Change, Expression, dumps
from semel_processors import Emit, OnlyHigher
from semel_processors.http.forms import form_bytes
from semel_processors.templates import Template
from tests.engine.rig import order, receiver, simulate, step
from tests.steps.calling import event

LONG = Decimal("0.12345678901234567890")
AT = datetime(2026, 1, 2, 0, 30, tzinfo=timezone(timedelta(hours=1)))
ID = UUID(int=255)
ROW = {"total": Decimal("19.90"), "long": LONG, "zero": Decimal("0E-8"), "at": AT, "day": AT.date()}
ROW |= {"clock": time(3, 4, 5, 500000), "id": ID, "photo": b"\xfb\xff"}
TEXTS = [
    "19.90",
    str(LONG),
    "0.00000000",
    "2026-01-02T00:30:00+01:00",
    "2026-01-02",
    "03:04:05.500000",
    str(ID),
    "+/8=",
]


def evaluate(text, **more):
    value = Change(ROW | {"nan": math.nan, "endless": Decimal("Infinity")} | more)
    return Expression(text).evaluate(SimpleNamespace(value=value))


def test_bodies_forms_and_templates_have_one_text_for_each():
    assert list(loads(dumps(Change(ROW))).values()) == TEXTS
    assert loads(dumps([None, dataclasses.make_dataclass("Row", ROW)(**ROW)]))[1] == loads(dumps(ROW))
    assert Template("".join(f"{{{name}}}" for name in ROW), "text").values(event(Change(ROW))) == TEXTS
    assert form_bytes(ROW) == form_bytes(dict(zip(ROW, TEXTS, strict=True)))
    assert [evaluate(f"to_string({name})") for name in ROW] == TEXTS
    for value in (b"", Decimal(1), AT):
        with pytest.raises(Invalid):
            dumps_plain(value)


@pytest.mark.parametrize(
    "text",
    [
        "total == `19.9` && total > `19.89` && total != '19.9'",
        "long > `0.12345678901234567889` && long < `0.12345678901234567891`",
        "at == '2026-01-01T23:30:00Z' && at < '2026-01-01T23:30:00.000000001Z' && at < 'infinity'",
        "day(at) == '2026-01-01' && day(at, 'Europe/Paris') == day && day(day) == '2026-01-02'",
        "clock == '03:04:05.5' && clock > '03:04'",
        f"id == '{ID}' && lower(id) == id && contains([id], '{ID}')",
        "photo == from_base64('+/8=')",
        "sum([total, long, zero]) == `20.0234567890123456789` && avg([total, zero]) == `9.95`",
        "max([long, zero]) == long && ceil(total) == `20` && to_number(total) == total",
        "max(['2026-01-02T00:00:00Z', at, '-infinity']) == '2026-01-02T00:00:00Z'",
        "!(nan > total) && !(nan <= total) && nan != nan && endless > total",
        "to_string(sum([total, nan])) == 'NaN' && to_string(avg([total, endless])) == 'Infinity'",
        "zero && nan && time('00:00') && !from_base64('')",
        "type(total) == 'number' && type(at) == 'string' && length(keys(@)) == `10`",
        "fingerprint([nan, endless]) == fingerprint(['NaN', 'Infinity'])",
    ],
)
def test_it_holds(text):
    assert evaluate(text) is True


def test_the_hour_that_a_zone_has_twice_is_in_order():
    paris = ZoneInfo("Europe/Paris")
    first, second = datetime(2026, 10, 25, 2, 50, tzinfo=paris), datetime(2026, 10, 25, 2, 10, tzinfo=paris, fold=1)
    assert evaluate("a < b", a=first, b=second) is True


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max([total, nan])", "NaN"),
        ("at > `5`", "Use timestamp()"),
        ("photo == 'abc'", "Use from_base64()"),
        ("at > '2026-01-01'", "offset"),
        ("clock > 'noon'", "03:04:05"),
    ],
)
def test_what_has_no_order_is_refused(text, cause):
    with pytest.raises(Invalid, match=re.escape(cause)):
        evaluate(text)


def test_whole_columns_are_read_and_keyed_at_once():
    class Lenient(dict):
        def get(self, name):
            return super().get(name.lower())

    paths = [Expression(f"after.{name}") for name in ROW]
    columns = look_up(paths, [Change(after=ROW)] * 2)
    assert keys.plain_parts(columns) == [keys.Key(paths, "key")(event(Change(after=ROW)))] * 2
    times = [datetime(44, 3, 15), datetime(2026, 1, 2, 3, 4, 5, 60, UTC), datetime(2026, 1, 2, tzinfo=UTC)]
    assert keys.plain_parts([times]) == [keys.Key(paths[:1], "key").parts([each]) for each in times]
    assert keys.plain_parts([[Decimal("NaN")]]) is keys.plain_parts([[b"x" * 4000]]) is None
    assert look_up(paths, [Lenient(after=ROW)]) is None


@pytest.mark.parametrize(
    ("low", "high"),
    [(LONG, LONG + Decimal("1e-20")), (AT, datetime(2026, 1, 1, 23, 30, 0, 1, UTC)), (date.min, date.max)],
)
async def test_a_guard_compares_them(low, high):
    guard, state = OnlyHigher("v"), {}
    await guard.run(event({"v": low}, "a", state=state))
    await guard.run(event({"v": high}, "b", state=state))
    with pytest.raises(Skip):
        await guard.run(event({"v": low}, "c", state=state))


def test_a_later_step_reads_them_back_from_a_result():
    read = "result('make') | from_base64(photo) == from_base64('+/8=') && decimal(long) == `0.1234567890123456789`"
    with simulate(step("make", receiver(a=[ROW])), ("emit", Emit("out", body="result('make')"), {"when": read})) as sim:
        sim.send(order("a"))
        sim.run()
        assert [list(loads(each.value).values()) for each in sim.published("out")] == [TEXTS]


def kinds(fields):
    return [
        pydantic.create_model("Row", **{name: (kind, ...) for name, kind in fields.items()}),
        dataclasses.make_dataclass("Row", fields.items()),
        msgspec.defstruct("Row", list(fields.items())),
        TypedDict("Row", fields),
    ]


def member(model, name):
    return model[name] if isinstance(model, dict) else getattr(model, name)


@pytest.mark.parametrize("kind", kinds({name: type(value) for name, value in ROW.items()} | {"nan": float}))
def test_a_model_gets_them_as_they_are(kind):
    model = Model(kind).validate(Change(ROW, nan=math.nan), None)
    assert [str(member(model, name)) for name in ROW] == list(map(str, ROW.values()))
    assert math.isnan(member(model, "nan"))


@pytest.mark.parametrize("kind", kinds({"a": Decimal, "b": float, "c": Any}))
def test_a_long_json_number_in_a_change_keeps_its_digits(kind):
    model = Model(kind).validate(Change(loads(f'{{"a": {LONG}, "b": {LONG}, "c": {LONG}}}'.encode())), None)
    assert (member(model, "a"), member(model, "b"), str(member(model, "c"))) == (LONG, float(LONG), str(LONG))


@pytest.mark.parametrize("kind", kinds({"a": int}))
def test_an_int_field_is_not_rounded(kind):
    for value in (Decimal("7.5"), loads(b"7.00000000000000000001")):
        with pytest.raises(Invalid, match='"a"'):
            Model(kind).validate(Change(a=value), None)


def test_a_validator_cannot_alter_the_change():
    class Meddling(pydantic.BaseModel):
        op: str

        @pydantic.model_validator(mode="before")
        @classmethod
        def meddle(cls, given):
            given["after"]["tags"].clear()
            given["op"] = "x"
            return given

    change = Change(op="c", after={"tags": [ID]})
    assert Model(Meddling).validate(change, None).op == "x"
    assert change == {"op": "c", "after": {"tags": [ID]}}
