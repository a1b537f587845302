"""Models, decimals, times and UUIDs as results, state, bodies, columns and test input."""

import dataclasses
import enum
import json
import math
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Annotated, Any
from urllib.parse import parse_qsl
from uuid import UUID

import msgspec
import pydantic
import pytest

import semel
from semel.core.canonical import canonical
from semel.core.errors import Invalid
from semel.core.json import dumps, loads
from semel.steps import Expression
from semel_processors import Emit, HttpPost, Sql
from tests.engine.rig import order, said, simulate, step
from tests.steps import calling
from tests.steps.test_sql_steps import db, events  # noqa: F401

LONG = "12345678901234567.89"
AT = datetime(2026, 1, 2, 3, 4, 5, 6, timezone(timedelta(hours=1)))


class Colour(enum.Enum):
    RED = "red"


VALUES = {
    "id": 2**70,
    "total": Decimal(LONG),
    "at": AT,
    "day": date(2026, 1, 2),
    "clock": time(3, 4),
    "span": timedelta(days=400, seconds=1.5),
    "token": UUID(int=1),
    "colour": Colour.RED,
    "tags": frozenset("cab"),
    "stock": {7: Decimal("0.10")},
}
FIELDS = {name: type(value) for name, value in VALUES.items()} | {"tags": frozenset[str], "stock": dict[int, Decimal]}
KINDS = {
    "pydantic": pydantic.create_model("Order", **FIELDS),
    "dataclass": dataclasses.make_dataclass("Order", FIELDS.items()),
    "pydantic dataclass": pydantic.dataclasses.dataclass(dataclasses.make_dataclass("Order", FIELDS.items())),
    "struct": msgspec.defstruct("Order", FIELDS.items(), rename="pascal"),
}
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def read(kind, value):
    if issubclass(kind, msgspec.Struct):
        return msgspec.convert(value, kind, str_keys=True)
    return pydantic.TypeAdapter(kind).validate_python(value)


def model(hint, value, **config):
    return pydantic.create_model("Holder", __config__=config, x=hint)(x=value)


@every_kind
def test_a_model_goes_in_as_test_input_and_comes_back_from_results_and_state(kind):
    sent, got = kind(**VALUES), []

    async def first(event):
        got.append(event.value)
        got.extend(read(kind, each) for each in event.state.values())
        event.state["last"] = event.value
        return event.value

    async def second(event):
        assert type(event.results["first"]) is dict
        got.append(read(kind, event.results["first"]))

    with simulate(step("first", first), step("second", second), model=kind, key="kafka_key()", order_by="'all'") as sim:
        for key in "ab":
            sim.send(sent, key=key)
            sim.run()
    assert got == [sent] * 5


def test_a_result_is_the_same_json_wherever_the_worker_crashes():
    got = []

    async def first(event):
        return KINDS["dataclass"](**VALUES)

    async def second(event):
        got.append(repr(event.results["first"]))

    with simulate(step("first", first, "keyed"), step("second", second)) as sim:
        report = sim.crash_everywhere(order("o1"), observe=lambda: sorted(set(got)), reset=got.clear)
    assert report.faults == []
    assert set(got) == {repr(loads(dumps(KINDS["dataclass"](**VALUES))))}


@pytest.mark.parametrize(
    ("value", "written"),
    [
        (Decimal("19.90"), "19.90"),
        (AT, "2026-01-02T03:04:05.000006+01:00"),
        (datetime(2026, 1, 2, tzinfo=UTC), "2026-01-02T00:00:00Z"),
        (datetime(2026, 1, 2), "2026-01-02T00:00:00"),
        (date(2026, 1, 2), "2026-01-02"),
        (time(3, 4), "03:04:00"),
        (timedelta(seconds=-1.5), "-PT1.5S"),
        (pydantic.HttpUrl("https://example.com/a"), "https://example.com/a"),
    ],
)
def test_a_value_that_json_has_no_type_for_is_text(value, written):
    assert loads(dumps({"x": [value]})) == {"x": [written]}


@every_kind
def test_a_set_is_written_in_order(kind):
    assert b'["a","b","c"]' in dumps(kind(**VALUES))


def test_pydantics_aliases_and_serializers_are_honoured():
    class Login(pydantic.BaseModel):
        user_name: str = pydantic.Field(alias="userName")
        at: Annotated[datetime, pydantic.PlainSerializer(lambda at: at.isoformat(" "), when_used="json")]
        token: Annotated[pydantic.SecretStr, pydantic.PlainSerializer(lambda it: it.get_secret_value())]
        password: pydantic.SecretStr = pydantic.Field("x", exclude=True)

        @pydantic.computed_field
        def initial(self) -> str:
            return self.user_name[0]

    class Closed(Login, extra="forbid"):
        raw: pydantic.Json

    given = {"userName": "ann", "at": "2026-01-02 03:04:05", "token": "t"}
    assert loads(dumps(Login(**given))) == given | {"initial": "a"}
    closed = Closed(**given, raw="[1]")
    assert Closed.model_validate(loads(dumps(closed))) == closed


def holders(value):
    return [
        model(Any, [value]),
        model(dict[str, Any], {"a": model(Any, value)}),
        dataclasses.make_dataclass("Holder", ["x"])([value]),
        msgspec.defstruct("Holder", ["x"])({"a": value}),
        msgspec.defstruct("Holder", ["x"])(model(Any, value)),
        model(Any, msgspec.defstruct("Holder", ["x"])(value)),
    ]


@pytest.mark.parametrize("holder", holders(loads(LONG.encode())))
def test_a_long_number_in_a_model_keeps_its_digits(holder):
    assert LONG.encode() in dumps(holder)


@pytest.mark.parametrize(
    "holder", [*holders(math.nan), model(float, math.nan), model(set[float], {math.nan}), Decimal("nan")]
)
def test_nan_is_not_turned_to_null(holder):
    with pytest.raises(Invalid, match=r"(?i)the number nan"):
        dumps(holder)


class Frozen(pydantic.BaseModel, frozen=True):
    key: pydantic.SecretStr


@pytest.mark.parametrize(
    "holder",
    [
        *holders(pydantic.SecretStr("hunter2")),
        model(pydantic.SecretStr, "hunter2"),
        model(pydantic.SecretBytes, b"hunter2"),
        model(pydantic.Secret[int], 2),
        model(set[pydantic.SecretStr], {"hunter2"}),
        model(set[Frozen], {Frozen(key="hunter2")}),
    ],
)
def test_a_secret_is_neither_masked_nor_shown(holder):
    with pytest.raises(Invalid, match=r"(?i)secret") as caught:
        dumps(holder)
    assert "hunter2" not in str(caught.value)


def test_text_that_looks_like_a_mask_is_text():
    assert dumps(model(set[str], {"*" * 10})) == dumps(model(list[str], ["*" * 10])) == b'{"x":["**********"]}'


def test_a_dataclass_that_holds_itself_is_refused():
    holder = dataclasses.make_dataclass("Holder", ["x"])(None)
    holder.x = holder
    with pytest.raises(Invalid, match="holds itself"):
        dumps(holder)


@pytest.mark.parametrize("error", [ValueError, SystemExit])
def test_a_serializer_that_raises_fails_its_event_alone(error):
    def failing(value):
        raise error(value)

    async def result(event):
        return model(Annotated[str, pydantic.PlainSerializer(failing)], "hunter2") if event.key == ("o1",) else None

    with simulate(step("result", result)) as sim:
        sim.send(order("o1"), order("o2", "b"))
        sim.run()
        assert f"serializer raised {error.__name__}" in said(sim, "o1", "failed")
        assert "hunter2" not in str(sim.audit()) and "completed" in str(sim.audit("o2"))


def test_what_ledgers_remember_is_not_written_as_a_body_is():
    value = {"total": Decimal("19.90"), "inner": model(Annotated[int, pydantic.Field(serialization_alias="y")], 1)}
    fingerprint = Expression("fingerprint(@)").evaluate
    assert fingerprint(calling.event(value)) == fingerprint(calling.event({"total": 19.9, "inner": {"x": 1}}))
    assert canonical(value) == b'{"inner":{"x":1},"total":19.9}'
    with simulate(("emit", Emit("out"), {}), split=lambda event: [value], key="total", order_by=None) as sim:
        sim.send({})
        sim.run()
        assert [each.value for each in sim.published("out")] == [b'{"total":19.9,"inner":{"x":1}}']


@every_kind
async def test_a_model_is_a_body_of_json(kind, receiver):
    sent = kind(**VALUES)
    for options in ({}, {"key_window": "1h"}):
        await calling.call(HttpPost(receiver.url, body=lambda event: sent, **options))
    plain, keyed = (request.json for request in receiver.requests)
    assert read(kind, plain) == read(kind, keyed) == sent
    assert list(keyed) == sorted(keyed)


async def test_a_model_is_a_form(receiver):
    inner = model(list[Decimal], ["0.10"])
    await calling.call(HttpPost(receiver.url, form=lambda event: model(Any, inner)))
    await calling.call(HttpPost(receiver.url, form={"at": lambda event: AT, "in": lambda event: inner}))
    assert [dict(parse_qsl(request.body.decode())) for request in receiver.requests] == [
        {"x[x][0]": "0.10"},
        {"at": AT.isoformat(), "in[x][0]": "0.10"},
    ]


async def test_a_body_with_a_secret_is_rejected_before_it_is_sent(receiver):
    step = HttpPost(receiver.url, key_window="1h", body=lambda event: model(pydantic.SecretStr, "hunter2"))
    assert (await calling.ending(calling.call(step)), receiver.requests) == ("reject", [])


async def stored(db, type, value, query="v"):  # noqa: F811
    """What an upsert and a statement each leave in a column."""
    db("DROP TABLE IF EXISTS t", f"CREATE TABLE t (id integer PRIMARY KEY, v {type})")
    upsert = await db.upsert({"id": "id", "v": lambda event: value}, table="t")
    await upsert.run_batch(events({"id": 1}))
    statement = Sql(db.url, statement="INSERT INTO t VALUES (2, :v)", parameters={"v": lambda event: value})
    await (await db.open(statement)).run_batch(events({}))
    for each in (upsert, statement):
        await each.close()
    [(first,), (second,)] = db(f"SELECT {query} FROM t")
    assert first == second
    return first


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
async def test_values_arrive_in_postgres(db):  # noqa: F811
    for type, value in [
        ("numeric", Decimal(LONG)),
        ("bigint", Decimal("7")),
        ("timestamptz", AT),
        ("timestamp", AT.replace(tzinfo=None)),
        ("date", AT.date()),
        ("time", AT.time()),
        ("timetz", AT.timetz()),
        ("interval", timedelta(days=400, microseconds=1)),
        ("interval", -timedelta(days=1, seconds=1.5)),
        ("uuid", UUID(int=1)),
        ("bytea", b"\xff"),
    ]:
        assert await stored(db, type, value) == value
    for kind in KINDS.values():
        assert read(kind, await stored(db, "jsonb", kind(**VALUES))) == kind(**VALUES)
    assert await stored(db, "numeric", Decimal("19.90"), "v::text") == "19.90"


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
async def test_values_arrive_in_sqlite(db):  # noqa: F811
    for type, value, held in [
        ("text", Decimal(LONG), LONG),
        ("text", Decimal("19.90"), "19.90"),
        ("numeric", Decimal("19.90"), 19.9),
        ("", Decimal("7"), 7),
        ("datetime", AT, AT.isoformat()),
        ("text", UUID(int=1), str(UUID(int=1))),
        ("text", Colour.RED, "red"),
    ]:
        assert await stored(db, type, value) == held
    for kind in KINDS.values():
        assert read(kind, json.loads(await stored(db, "json", kind(**VALUES)))) == kind(**VALUES)


async def test_a_column_refuses_what_it_would_change(db):  # noqa: F811
    for type, value, cause in [
        ("double precision", Decimal(LONG), "more digits"),
        ("integer", Decimal("7.5"), "not an integer"),
        ("json", Decimal("nan"), "NaN"),
        ("text", model(pydantic.SecretStr, "hunter2"), "secret"),
        *([] if db.path else [("date", AT, "time of day")]),
    ]:
        with pytest.raises(semel.Reject, match=f'"v".*{cause}'):
            await stored(db, type, value)
        assert db("SELECT * FROM t") == []
