"""A pipeline's `model`: what fits, what a misfit is told, and what it leaves as it was."""

import dataclasses
import enum
import json
import typing
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any, Literal, NotRequired
from unittest.mock import Mock
from uuid import UUID

import msgspec
import pydantic
import pytest
from click.testing import CliRunner
from pydantic_core import PydanticCustomError
from typing_extensions import TypeAliasType

import semel
from semel import cli
from semel.core.errors import Invalid
from semel.core.json import loads
from semel.core.models import Model
from semel.steps import Expression, columns
from semel.testing import Simulation
from semel_processors import Emit
from tests.engine.rig import app_of, said, simulate, step

LONG = "12345678901234567.89"
FIELDS = {"id": int, "total": Decimal, "at": datetime, "meta": dict[str, Any]}
KINDS = {
    "pydantic": pydantic.create_model("Order", **FIELDS),
    "strict": pydantic.create_model("Order", __config__={"strict": True}, **FIELDS),
    "dataclass": dataclasses.make_dataclass("Order", FIELDS.items()),
    "struct": msgspec.defstruct("Order", FIELDS.items()),
    "typed dict": typing.TypedDict("Order", FIELDS),
}
Order = KINDS["pydantic"]
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def order(id=1, total="19.5", meta="{}"):
    return f'{{"id":{id},"lane":"a","total":{total},"at":"2026-01-02T03:04:05Z","meta":{meta}}}'.encode()


def fields(model):
    return model if isinstance(model, dict) else {name: getattr(model, name) for name in FIELDS}


def validate(kind, event):
    data = event if isinstance(event, bytes) else json.dumps(event).encode()
    return Model(kind).validate(loads(data), data)


def misfit(kind, event):
    with pytest.raises(Invalid) as caught:
        validate(kind, event)
    assert "hunter" not in str(caught.value)
    return str(caught.value)


def run(*events, **options):
    """The values that a step was given, and the audit's reasons for invalid events."""
    got = []

    async def note(event):
        got.append(event.value)

    with simulate(step("note", note), **options) as sim:
        sim.send(*events)
        sim.run()
        return got, [each["reason"] for each in sim.audit() if each["outcome"] == "invalid"]


@every_kind
def test_a_step_gets_the_model_and_a_misfit_is_invalid_by_its_field(kind):
    got, [reason] = run(order(1, '"hunter2"'), b"\xef\xbb\xbf" + order(1), order(1), model=kind)
    at = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert list(map(fields, got)) == [{"id": 1, "total": Decimal("19.5"), "at": at, "meta": {}}]
    assert isinstance(got[0], dict if typing.is_typeddict(kind) else kind)
    assert '"total"' in reason and "hunter" not in reason


@every_kind
@pytest.mark.parametrize(
    "number", [LONG, "0.1", "0.10000000000000001", "1.00000000000000000001", "1e-400", str(10**40)]
)
def test_numbers_keep_every_digit(kind, number):
    got = fields(validate(kind, order(2**70 + 1, number, f'{{"n":{number}}}')))
    assert (got["id"], got["total"], Decimal(repr(got["meta"]["n"]))) == (2**70 + 1, Decimal(number), Decimal(number))


@every_kind
def test_an_int_field_takes_no_rounded_number(kind):
    assert '"id"' in misfit(kind, order(LONG))


def test_a_whole_number_with_a_point_is_an_exact_int():
    assert validate(Order, order("9007199254740993.0")).id == 9007199254740993


def test_a_strict_model_stays_strict_beside_a_long_number():
    assert '"id"' in misfit(KINDS["strict"], order('"1"', LONG))


@pytest.mark.parametrize("total", ["1.5", LONG])
@pytest.mark.parametrize("format", ["json", loads, lambda data: loads(data)], ids=["json", "loads", "function"])
def test_a_validator_runs_once_and_cannot_change_what_expressions_read(total, format):
    calls = []

    class Changing(Order):
        @pydantic.model_validator(mode="before")
        @classmethod
        def change(cls, given):
            calls.append(given["id"])
            given["meta"]["tags"].append("added")
            return given

    steps = [("whole", Emit("out"), {}), ("tags", Emit("out", body="meta.tags"), {"when": "lane == 'a'"})]
    steps.append(("model", Emit("out", body=lambda event: event.value.meta["tags"]), {}))
    event = order(1, total, '{"tags":["a"]}')
    with simulate(*steps, model=Changing, format=format) as sim:
        sim.send(event, event)
        sim.run()
        sim.send(event)
        sim.run()
        assert [each.value for each in sim.published("out")] == [event, b'["a"]', b'["a","added"]']
    assert calls == [1]


@every_kind
def test_items_of_a_split_are_validated_each(kind):
    got, [reason] = run(b"[%s]" % b",".join([order(1, LONG), order(2, "[]"), order(3)]), model=kind, split="@")
    assert [fields(each)["total"] for each in got] == [Decimal(LONG), Decimal("19.5")]
    assert '"total"' in reason


@pytest.mark.parametrize("kind", ["pydantic", "dataclass", "struct", "typed dict"])
def test_what_a_format_function_gives_is_validated(kind):
    def parse(data):
        id, total = data.decode().split(",")
        return loads(order(id)) | {"total": total}

    got, [reason] = run(b"1,0.10", b"2,hunter2", model=KINDS[kind], format=parse)
    assert [str(fields(each)["total"]) for each in got] == ["0.10"]
    assert '"total"' in reason and "hunter" not in reason


def test_adding_a_model_leaves_keys_as_they_were():
    class Renamed(pydantic.BaseModel):
        number: Annotated[int, pydantic.Field(alias="id"), pydantic.AfterValidator(lambda id: id + 1)]

    keys = []
    for model in (None, Renamed):
        with simulate(
            ("emit", Emit("out"), {}), model=model, key=["id", "fingerprint(@)", lambda event: event.value["total"]]
        ) as sim:
            sim.send(order())
            sim.run()
            keys.append([each["key"] for each in sim.audit() if each["outcome"] == "completed"])
    assert keys[0] == keys[1] != []
    assert validate(Renamed, order(1)).number == 2


def test_a_pipelines_function_that_expects_the_model_is_told_why_it_has_none():
    _, [reason] = run(order(), model=Order, key=lambda event: event.value.id)
    assert "before the model" in reason and 'write ["id"]' in reason
    _, [reason] = run(order(), key=lambda event: event.value.id)
    assert "model" not in reason


def test_expressions_read_a_users_own_event_by_its_value():
    class Proxy:
        def __init__(self, event):
            self.event, self.value = event, {"id": 2}

        def __getattr__(self, name):
            return getattr(self.event, name)

    events = [Mock(value={"id": 1}), Proxy(Mock(parsed={"id": 0})), Mock(value=None, parsed={"id": 3})]
    assert [Expression("id").evaluate(event) for event in events] == [1, 2, 3]
    assert columns([Expression("id")])(events) == [[1, 2, 3]]


class Paid(pydantic.BaseModel):
    kind: Literal["paid"]
    total: Decimal


class Refunded(pydantic.BaseModel):
    kind: Literal["refunded"]
    reason: str


class Opened(msgspec.Struct, tag=True, rename="camel", forbid_unknown_fields=True):
    ticket_id: int


class Closed(msgspec.Struct, tag=True):
    by: dict[str, enum.Enum("Who", {"BOT": "bot"})]

    def __post_init__(self):
        if not self.by:
            raise ValueError("nobody closed it")
        int("hunter2" if "x" in self.by else 0)


def test_a_union_gives_the_class_that_fits():
    tagged = Annotated[Paid | Refunded, pydantic.Field(discriminator="kind")]
    assert validate(tagged, {"kind": "refunded", "reason": "x"}) == Refunded(kind="refunded", reason="x")
    assert "'kind' should be one of 'paid', 'refunded'" in misfit(tagged, {"kind": "hunter2"})
    assert '"paid.total": Field required' in misfit(tagged, {"kind": "paid"})
    assert '"Refunded.reason"' in misfit(Paid | Refunded, {"kind": "refunded"})
    assert run({"id": 1, "lane": 1, "kind": "paid", "total": 1}, model=Paid | Refunded)[0] == [
        Paid(kind="paid", total=1)
    ]
    assert validate(list[TypeAliasType("Either", tagged)], [{"kind": "paid", "total": 1}])[0].total == 1
    assert validate(Opened | Closed, {"type": "Opened", "ticketId": 1}) == Opened(1)


class Line(typing.TypedDict):
    quantity: Annotated[int, pydantic.Field(gt=0)]
    parts: NotRequired[list["Line"] | None]


def test_typed_dicts_may_hold_each_other():
    assert validate(Line, {"quantity": 1, "parts": [{"quantity": 2}]}) == {"quantity": 1, "parts": [{"quantity": 2}]}
    assert '"parts[0].quantity": Input should be greater than 0' in misfit(
        Line, {"quantity": 1, "parts": [{"quantity": 0}]}
    )


def refusing(value):
    raise ValueError("it is not for sale")


def quoting(value):
    raise ValueError(f"{value} is not for sale")


def custom(value):
    raise PydanticCustomError("not_for_sale", "{it} is not for sale", {"it": value})


@pytest.mark.parametrize(
    ("hint", "value", "told"),
    [
        (dict[str, int], {"hunter2": "hunter2"}, '"x.*": Input should be a valid integer'),
        (dict[int, int], {"hunter2": 1}, '"x.*": Input should be a valid integer'),
        (UUID, "hunter2", '"x": Input should be a valid UUID.'),
        (Annotated[int, pydantic.Field(validation_alias=pydantic.AliasPath("x", "y"))], {}, '"x.y": Field required'),
        (list[int], ["hunter2"] * 100, "; and 95 more"),
        (Annotated[str, pydantic.AfterValidator(refusing)], "hunter2", "in refusing(): it is not for sale"),
        (
            Annotated[str, pydantic.AfterValidator(quoting)],
            "hunter2",
            '"x": a validator raised ValueError in quoting().',
        ),
        (Annotated[str, pydantic.AfterValidator(int)], "hunter2", '"x": a validator raised ValueError'),
        (Annotated[str, pydantic.AfterValidator(custom)], "hunter2", "not_for_sale"),
        (Annotated[str, pydantic.AfterValidator(lambda name: {}[name])], "hunter2", "KeyError"),
    ],
)
def test_a_misfit_is_told_with_none_of_its_content(hint, value, told):
    assert told in misfit(pydantic.create_model("M", x=hint), {"x": value})


def test_an_unknown_field_is_named_if_it_looks_like_a_name():
    closed = pydantic.create_model("M", __config__={"extra": "forbid"})
    assert '"colour": Extra inputs' in misfit(closed, {"colour": 1, "hunter@example.com": 1})


@pytest.mark.parametrize(
    ("event", "told"),
    [
        ({"type": "hunter2"}, '"type": Invalid value.'),
        ({"type": "Opened"}, "missing required field `ticketId`"),
        ({"type": "Opened", "colour": 1}, "unknown field `colour`"),
        ({"type": "Opened", "hunter@example.com": 1}, "unknown field."),
        ({"type": "Closed", "by": {"hunter2": "hunter2 - at `$.hunter2`"}}, '"by[...]": Invalid enum value.'),
        ({"type": "Closed", "by": {}}, "nobody closed it"),
        ({"type": "Closed", "by": {"x": "bot"}}, "ValueError in __post_init__()."),
    ],
)
def test_a_structs_misfit_is_told_with_none_of_its_content(event, told):
    assert told in misfit(Opened | Closed, event)


def raising(errors):
    class Raising(Order):
        @pydantic.model_validator(mode="after")
        def check(self):
            if self.id == 1 and errors:
                raise errors.pop()
            return self

    return Raising


@pytest.mark.parametrize("error", [SystemExit(3), GeneratorExit(), RecursionError(), RuntimeError("hunter" + str(2))])
def test_whatever_a_validator_raises_is_its_events_trouble_alone(error):
    got, [reason] = run(order(1), order(2), model=raising([error]))
    assert [each.id for each in got] == [2]
    assert type(error).__name__ in reason and "hunter" not in reason


def test_a_validator_that_meets_an_outage_makes_its_event_wait():
    got, reasons = run(order(1), order(2), model=raising([semel.Unavailable("the rates are away")] * 3))
    assert ([each.id for each in got], reasons) == ([1, 2], [])


def test_a_validator_that_returns_nothing_is_no_pass():
    class Forgetful(Order):
        @pydantic.model_validator(mode="wrap")
        @classmethod
        def check(cls, given, handler):
            handler(given)

    assert "should return" in misfit(Forgetful, order())


@dataclasses.dataclass
class Unfinished:
    other: "Nowhere"  # noqa: F821


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (dict, "declares no fields"),
        (Simulation, "declares no fields"),
        (Opened(1), "not a class"),
        (Order.model_validate_json, "not a class"),
        ("Order", '"module:Class"'),
        ("nowhere:Order", "No module named"),
        ("json:Order", "no attribute"),
        (Unfinished, "Nowhere"),
        (dataclasses.make_dataclass("M", [("x", Simulation)]), "Simulation"),
        (Opened | msgspec.defstruct("Untagged", []), "tag"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_model_is_refused_at_load(model, cause):
    with pytest.raises(semel.ConfigError, match=f'pipeline "orders": model: .*{cause}'):
        app_of(model=model)


TOML = """
[app]
name = "shop"
broker = "127.0.0.1:1"

[pipelines.orders]
topic = "orders"
model = "toml_shop_models:Order"
key = "id"
remember = "1d"

[[pipelines.orders.steps]]
name = "emit"
type = "emit"
topic = "out"
when = "lane == 'a'"
"""


def test_check_reports_a_misfit_among_the_samples_of_a_toml_app(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "semel.toml").write_text(TOML)
    (tmp_path / "toml_shop_models.py").write_text("import msgspec\nclass Order(msgspec.Struct):\n    total: float\n")
    (tmp_path / "events.jsonl").write_bytes(b"\n".join([order(1, '"x"'), order(1), order(1, '"x"')]))
    arguments = ["check", "--offline", "--sample", "events.jsonl", "--json"]
    output = CliRunner().invoke(cli.main, arguments).stdout
    told = [each for each in map(json.loads, output.splitlines()) if "outcome" in each]
    assert [each["outcome"] for each in told] == ["invalid", "new", "duplicate"], output
    assert '"total"' in told[0]["reason"] and "would publish" in told[1]["steps"]["emit"]


def test_a_stored_event_is_its_model_again_after_a_restart():
    got = []

    async def flaky(event):
        got.append(event.value)
        if len(got) == 1:
            raise semel.Reject("not yet")

    with simulate(step("flaky", flaky), model=Order) as sim:
        sim.send(order(1, LONG))
        sim.run()
        assert said(sim, "1", "failed") == "not yet"
        sim.stop()
        sim.retry("1")
        sim.run()
    assert [each.total for each in got] == [Decimal(LONG)] * 2
