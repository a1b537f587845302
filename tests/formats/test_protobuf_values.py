"""What each kind of field is read as, what writing takes, and what either refuses."""

import dataclasses
import enum
import math
import random
import struct
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import msgspec
import pydantic
import pytest
from google.protobuf import text_format
from hypothesis import given, settings
from hypothesis import strategies as st

from semel.core.errors import Invalid
from semel.core.json import loads
from semel.formats.protobuf.codec import Protobuf
from semel.formats.readable import readable_json
from tests.support.protobuf import PROTOS, field, generated

SECRET = "hunter2"
URL = "type.googleapis.com/"
AT = datetime(2026, 1, 2, 3, 4, 5, 6000, UTC)


@pytest.fixture(scope="module")
def codec():
    return Protobuf.from_registry((PROTOS / "kinds.proto").read_text(), [])


@pytest.fixture(scope="module")
def local():
    return Protobuf.from_options(schema=PROTOS / "kinds.proto")


@pytest.fixture(scope="module")
def old():
    return Protobuf.from_options(schema=PROTOS / "legacy.proto")


def encoded(text, name="kinds.All"):
    message = generated(name)()
    text_format.Parse(text, message, descriptor_pool=message.DESCRIPTOR.file.pool)
    return message.SerializePartialToString(deterministic=True)


def refusal(call, *args):
    with pytest.raises(Invalid) as caught:
        call(*args)
    assert SECRET not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("i32: -2147483648", -(2**31)),
        ("i64: -9007199254740993", -(2**53) - 1),
        ("u64: 18446744073709551615", 2**64 - 1),
        ("single: 0.1", 0.1),
        ("single: 16777216", 16777216.0),
        ("single: 3.4028235e38", 3.4028235e38),
        ("single: 1e-45", 1e-45),
        ("single: -inf", -math.inf),
        ("wide: -0.0", -0.0),
        ("wide: nan", math.nan),
        ("text: 'é\\0'", "é\0"),
        ("blob: '\\377'", b"\xff"),
        ("color: CRIMSON", "RED"),
        ("color: 7", 7),
        ("maybe: 0", 0),
        ("name: ''", ""),
        ("leaf {}", {"camelCase": "", "at": None}),
        ("numbers: [1, -1]", [1, -1]),
        ("colors: [RED, 9]", ["RED", 9]),
        ("by_name { key: 'a' value { camelCase: 'x' } }", {"a": {"camelCase": "x", "at": None}}),
        ("by_number [{ key: 10 value: 'a' }, { key: -2 value: 'b' }]", {"-2": "b", "10": "a"}),
        ("by_flag { key: true value: 0.3 }", {"true": 0.3}),
        ("at { seconds: 1767323045 nanos: 6000000 }", AT),
        ("at {}", datetime(1970, 1, 1, tzinfo=UTC)),
        ("at { seconds: -62135596800 nanos: 1 }", "0001-01-01T00:00:00.000000001Z"),
        ("took { seconds: 90 nanos: 500000000 }", "PT90.5S"),
        ("took { nanos: -1 }", "-PT0.000000001S"),
        ("took { seconds: 100 }", "PT100S"),
        ("count {}", 0),
        ("json { fields { key: 'a' value { list_value { values { number_value: 1.5 } } } } }", {"a": [1.5]}),
        ("json {}", {}),
        ("values [{ null_value: 0 }, { bool_value: false }, { struct_value {} }]", [None, False, {}]),
        ("any { [type.googleapis.com/kinds.Leaf] {} }", {"@type": f"{URL}kinds.Leaf", "camelCase": "", "at": None}),
        (
            "any { [type.googleapis.com/google.protobuf.Duration] { seconds: 1 } }",
            {"@type": f"{URL}google.protobuf.Duration", "value": "PT1S"},
        ),
        ("any { type_url: 'x/other.Type' value: '\\001' }", {"@type": "x/other.Type", "value": b"\1"}),
        ("day { year: 2026 month: 1 day: 2 }", date(2026, 1, 2)),
        ("day { month: 2 day: 29 }", {"year": 0, "month": 2, "day": 29}),
        ("clock { hours: 3 nanos: 1000 }", time(3, 0, 0, 1)),
        ("clock { hours: 3 nanos: 1 }", "03:00:00.000000001"),
        ("clock { hours: 24 }", "24:00:00"),
        ("price { value: '12.50' }", Decimal("12.50")),
        ("amount { value: '\\200' precision: 3 scale: 2 }", Decimal("-1.28")),
        ("amount { value: '\\000\\200' precision: 3 scale: -2 }", Decimal("1.28E+4")),
        ("from: 'a keyword'", "a keyword"),
    ],
)
def test_a_field_is_read_exactly_and_written_back_the_same(codec, text, value):
    data = encoded(text)
    read = codec.read(data)
    assert repr(read[text.split()[0].rstrip(":")]) == repr(value)
    assert codec.write(read) == data


def test_an_unset_field_is_its_default_or_with_presence_none(codec):
    value = codec.read(b"")
    assert list(value) == [each.name for each in generated("kinds.All").DESCRIPTOR.fields]
    expected = {"i64": 0, "wide": 0.0, "flag": False, "text": "", "blob": b"", "color": "NONE", "numbers": []}
    expected |= {"by_name": {}, "maybe": None, "name": None, "leaf": None, "at": None, "count": None}
    assert repr({name: value[name] for name in expected}) == repr(expected)
    value["numbers"].append(1)
    assert codec.read(b"")["numbers"] == []


def test_proto2_has_groups_extensions_and_required_fields(old):
    data = encoded("id: 'a' states: [SHUT] Extra { n: 1 } [legacy.note]: 'b' [legacy.marks]: [2]", "legacy.Old")
    value = {"id": "a", "size": None, "state": None, "states": ["SHUT"], "extra": {"n": 1}, "tags": {}}
    value |= {"[legacy.note]": "b", "[legacy.marks]": [2]}
    assert old.read(data) == old.read(data + field(50, 1)) == value
    assert generated("legacy.Old").FromString(old.write(value)) == generated("legacy.Old").FromString(data)
    assert refusal(old.read, b"") == "id: it is required, and missing."
    assert refusal(old.read, encoded("id: 'a' Extra {}", "legacy.Old")).startswith("extra.n: it is required")
    assert refusal(old.write, {"id": "a", "extra": {}}).startswith("extra.n: it is required")
    assert refusal(old.write, {"id": "a", "state": 3}).startswith("state: it is not in the enum State")


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (field(3, 3), "state: the number is not in its enum"),
        (field(4, b"\1\3"), "states: the number is not in its enum"),
        (field(1, b"\xff"), "not UTF-8"),
        (field(7, field(1, b"\xff")), "not UTF-8"),
        (field(7, field(1, b"a") + field(3, 1)), "tags: it has a field numbered 3"),
    ],
)
def test_what_the_library_lets_through_in_proto2_is_refused(old, data, problem):
    assert problem in refusal(old.read, field(1, b"a") + data)


@pytest.mark.parametrize("padding", [b"", field(13, bytes(100_000))], ids=["small", "large"])
def test_a_new_field_is_passed_over_only_with_a_local_schema(codec, local, padding):
    data = padding + field(17, field(1, b"x") + field(9, SECRET.encode()))
    assert local.read(data)["leaf"] == {"camelCase": "x", "at": None}
    assert refusal(codec.read, data).startswith("leaf: it has a field numbered 9, which the schema lacks")


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (field(1, SECRET.encode()), "i32: it was written as another type"),
        (field(17, field(1, 5)), "leaf.camelCase: it was written as another type"),
        (field(22, field(1, 1) + field(2, 1)), "by_number.value: it was written as another type"),
        (field(1, 2**32 + 2**30), "i32: the number does not fit its type"),
        (field(11, 2), "flag: the number does not fit its type"),
        (field(18, b"\xff\xff\xff\xff\x7f"), "numbers: the number does not fit its type"),
        (field(12, SECRET.encode())[:-1], "text: it is cut off"),
        (b"\x62\xff\xff\xff\xff\x07", "text: it is cut off"),
        (field(12, b"\xff"), "it is cut off or damaged, or has text that is not UTF-8"),
        (b"\0\0\0\0\1\0", "it is cut off or damaged"),
        (field(19, b"") + field(19, field(2, field(1, 2**40))), "leaves[1].at: it is outside what a Timestamp"),
        (field(21, field(1, SECRET.encode()) + field(2, field(2, field(2, -1)))), "by_name.*.at: it is outside"),
        (field(25, field(1, 1) + field(2, -1)), "took: it is outside what a Duration"),
        (field(30, field(1, 2026) + field(2, 2) + field(3, 29)), "day: it is outside what a Date"),
        (field(31, field(1, 24) + field(2, 1)), "clock: it is outside what a TimeOfDay"),
        (field(32, field(1, SECRET.encode())), "price: the text is no decimal number"),
        (field(32, field(1, b"1e999999999")), "price: a number has more than 4300 digits"),
        (field(33, field(1, b"\1" * 1_000_000)), "amount: a number has more than 4300 digits"),
        (field(33, field(1, b"\1") + field(3, 2**31 - 1)), "amount: a number has more than 4300 digits"),
        (field(29, field(1, b"/kinds.Leaf") + field(2, field(1, 1))), "any.camelCase: it was written as another"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bytes_that_do_not_fit_name_the_field(codec, local, data, problem):
    assert refusal(codec.read, data).startswith(problem)
    assert refusal(local.read, data).startswith(problem)


def test_fields_may_come_in_any_order_and_unpacked(codec):
    value = codec.read(field(18, 2) + field(12, b"a") + field(18, b"\4") + field(1, 0))
    assert (value["numbers"], value["text"]) == ([1, 2], "a")


def test_nesting_has_one_limit_both_ways(codec):
    data = b""
    for _ in range(100):
        data = field(34, data)
    value = codec.read(data)
    assert codec.write(value) == data
    assert "nested more than 100 deep" in refusal(codec.read, field(34, data))
    assert "nested more than 100 deep" in refusal(codec.write, {"child": value})
    for name in "child", "json":
        circle = {}
        circle[name] = circle
        assert "nested more than 100 deep" in refusal(codec.write, circle)


def test_anys_inside_one_another_have_a_limit(codec):
    data = field(1, 1)
    for _ in range(4):
        data = field(29, field(1, b"/kinds.All") + field(2, data))
    value = codec.read(data)
    assert codec.write(value) == data
    assert "inside 4 others" in refusal(codec.read, field(29, field(1, b"/kinds.All") + field(2, data)))
    assert "inside 4 others" in refusal(codec.write, {"any": {"@type": "/kinds.All", **value}})


@pytest.mark.parametrize("wrap", ["data", "field(2, field(1, b'/Many') + field(2, data))"], ids=["plain", "in an Any"])
def test_many_empty_messages_are_refused_before_they_take_memory(wrap):
    program = f"""if True:
        import resource
        from semel.core.errors import Invalid
        from semel.formats.protobuf.codec import Protobuf
        from tests.support.protobuf import field

        fields = " ".join(f"string f{{n}} = {{n}};" for n in range(1, 201))
        text = 'syntax = "proto3"; import "google/protobuf/any.proto";'
        text += "message Many {{ repeated Wide all = 1; google.protobuf.Any any = 2; }} message Wide {{ %s }}" % fields
        codec, data = Protobuf.from_registry(text, []), field(1, b"") * 2**19
        assert len(codec.read(data[:800])["all"]) == 400
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for call, given in (codec.read, {wrap}), (codec.write, {{"all": [{{}}] * 2**19}}):
            try:
                call(given)
            except Invalid as error:
                print(error)
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=PROTOS.parents[2])
    assert not done.stderr
    reading, writing, grown = done.stdout.splitlines()
    assert "more than 100,000 fields" in reading
    assert "more than 5,000,000 fields" in writing
    assert int(grown) < 200 * (2**20 if sys.platform == "darwin" else 2**10)


class Shade(enum.Enum):
    DARK = "RED"


@pytest.mark.parametrize(
    ("name", "given", "read"),
    [
        ("i64", Decimal("2.0"), 2),
        ("i32", 3.0, 3),
        ("wide", 2**60, float(2**60)),
        ("wide", Decimal("0.1"), 0.1),
        ("wide", "-Infinity", -math.inf),
        ("single", 0.10000000149011612, 0.1),
        ("text", UUID(int=1), str(UUID(int=1))),
        ("text", Decimal("1.50"), "1.50"),
        ("blob", "/w==", b"\xff"),
        ("color", 1, "RED"),
        ("color", Shade.DARK, "RED"),
        ("by_number", {1: "a"}, {"1": "a"}),
        ("at", "2026-01-02T04:04:05.006+01:00", AT),
        ("at", AT.astimezone(timezone(timedelta(hours=-5))), AT),
        ("took", timedelta(milliseconds=-1500), "-PT1.5S"),
        ("took", "P1DT1H1M1S", "PT90061S"),
        ("day", "2026-01-02", date(2026, 1, 2)),
        ("clock", "03:04", time(3, 4)),
        ("price", "1.10", Decimal("1.10")),
        ("amount", 0.1, Decimal("0.1")),
        ("amount", loads(b"1234567890.12345678901234567890123"), Decimal("1234567890.12345678901234567890123")),
        ("json", {"price": Decimal("1.50"), "n": (1,)}, {"n": [1.0], "price": "1.50"}),
    ],
)
def test_writing_takes_other_forms_of_a_value(codec, name, given, read):
    assert repr(codec.read(codec.write({name: given}))[name]) == repr(read)


def test_writing_takes_models(codec):
    @dataclasses.dataclass
    class Leaf:
        at: datetime

    class Model(pydantic.BaseModel):
        sender: str = pydantic.Field(alias="from")
        blob: bytes
        leaves: list[Leaf]

    class Struct(msgspec.Struct):
        child: Model
        i32: int | msgspec.UnsetType = msgspec.UNSET

    model = Model(**{"from": "a"}, blob=b"abcd", leaves=[Leaf(AT)])
    expected = "child { from: 'a' blob: 'abcd' leaves { at { seconds: 1767323045 nanos: 6000000 } } }"
    assert codec.write(Struct(model)) == encoded(expected)


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (SECRET, "it should be an object, and is text"),
        ({"leaves": [{}, {"other": SECRET}]}, "leaves[1].other: Leaf has no such field"),
        ({"by_name": {SECRET: {"at": SECRET}}}, "by_name.*.at: it should be a date and a time"),
        ({"i32": 2**31}, "i32: it should be from -2147483648 to 2147483647"),
        ({"u64": -1}, "u64: it should be from 0 to"),
        ({"i64": Decimal("1e999999999")}, "i64: a number has more than 4300 digits"),
        ({"i32": 1.5}, "i32: it should be a whole number"),
        ({"i32": True}, "i32: it should be a number, and is a boolean"),
        ({"i32": None}, "i32: it cannot be null"),
        ({"numbers": [None]}, "numbers[0]: it should be a number, and is null"),
        ({"numbers": SECRET}, "numbers: it should be a list"),
        ({"flag": 1}, "flag: it should be true or false"),
        ({"single": 0.123456789}, "single: a 32-bit float would round it"),
        ({"single": 1e39}, "single: a 32-bit float would round it"),
        ({"wide": 2**53 + 1}, "wide: a 64-bit float would round it"),
        ({"wide": 10**400}, "wide: a 64-bit float would round it"),
        ({"wide": loads(b"0.12345678901234567890123")}, "wide: a 64-bit float would round it"),
        ({"json": {SECRET: 2**53 + 1}}, "json.*: a 64-bit float would round it"),
        ({"text": 1}, "text: it should be text"),
        ({"text": b"a"}, "text: it should be text"),
        ({"text": "\ud800"}, "text: the text holds half of a surrogate pair"),
        ({"blob": SECRET}, "blob: the text is not base64"),
        ({"color": SECRET}, "color: it is not in the enum Color"),
        ({"name": SECRET, "leaf": {}}, "name and leaf are in one oneof"),
        ({"by_number": {1: "a", "1": "b"}}, "by_number: two keys are the same"),
        ({"by_number": {"01": "a"}}, "by_number.*: it should be a number"),
        ({"at": datetime(2026, 1, 2)}, "at: it has no offset"),
        ({"at": "2026-01-02T03:04:05.0000000001Z"}, "at: it should have a time of day"),
        ({"at": 1767323045}, "at: it should be a date and a time"),
        ({"day": AT}, "day: it should be a date with no time of day"),
        ({"clock": time(3, tzinfo=UTC)}, "clock: it should be a time of day with no offset"),
        ({"took": "P1M"}, "took: it should be a timedelta"),
        ({"amount": math.nan}, "amount: it should be a finite number"),
        ({"any": {"@type": "x/other.Type", "a": SECRET}}, "any: its type is not in the schema"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_writing_neither_rounds_nor_drops(codec, value, problem):
    assert refusal(codec.write, value).startswith(problem)


def integers(bits, signed=True):
    return st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else st.integers(0, 2**bits - 1)


INSTANTS = st.datetimes(timezones=st.just(UTC))
LEAVES = st.fixed_dictionaries({"camelCase": st.text(), "at": st.none() | INSTANTS})
DECIMALS = st.builds(lambda digits, exponent: Decimal(f"{digits}e{exponent}"), integers(200), st.integers(-40, 40))
JSON = st.recursive(
    st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)
FIELDS = {
    "i32": integers(32), "i64": integers(64), "u32": integers(32, False), "u64": integers(64, False),
    "s32": integers(32), "s64": integers(64), "f32": integers(32, False), "f64": integers(64),
    "wide": st.floats(allow_nan=False), "flag": st.booleans(), "text": st.text(), "blob": st.binary(),
    "color": st.sampled_from(["NONE", "RED", -1, 7]), "maybe": st.none() | integers(32), "leaf": LEAVES,
    "numbers": st.lists(integers(32)), "leaves": st.lists(LEAVES), "by_name": st.dictionaries(st.text(), LEAVES),
    "by_number": st.dictionaries(integers(64).map(str), st.text()), "at": INSTANTS, "count": integers(64),
    "json": st.dictionaries(st.text(), JSON), "values": st.lists(JSON), "day": st.dates(), "clock": st.times(),
    "price": DECIMALS, "amount": DECIMALS, "any": LEAVES.map(lambda leaf: {"@type": f"{URL}kinds.Leaf", **leaf}),
}  # fmt: skip


@settings(max_examples=120, derandomize=True, database=None, deadline=None)
@given(st.fixed_dictionaries({}, optional=FIELDS))
def test_any_value_comes_back_as_it_was_and_so_does_its_json(codec, value):
    data = codec.write(value)
    read = codec.read(data)
    assert read == codec.read(b"") | value
    assert [str(read[name]) for name in ("price", "amount")] == [str(value.get(name)) for name in ("price", "amount")]
    assert codec.write(loads(readable_json(read))) == data


def test_every_32_bit_float_has_the_fewest_digits_that_read_back(codec):
    rng = random.Random(1)
    for bits in (rng.randbytes(4) for _ in range(3000)):
        if math.isfinite(number := codec.read(b"\x4d" + bits)["single"]):
            assert codec.write({"single": number}) == b"\x4d" + bits
            if (digits := len(Decimal(repr(number)).normalize().as_tuple().digits)) > 1:
                assert struct.pack("<f", float(f"{number:.{digits - 1}g}")) != bits


def test_damaged_bytes_are_invalid_or_give_a_value_that_can_be_written(codec, local, old):
    rng, outcomes = random.Random(1), {"read": 0, "invalid": 0}
    value = {"i32": -1, "text": "abc", "single": 0.5, "numbers": [1, 300], "by_name": {"a": {"at": AT}}, "took": "PT1S"}
    value |= {"json": {"a": [1, None]}, "day": "2026-01-02", "clock": "03:04", "price": "1.5", "amount": "-1.5"}
    whole = codec.write({"child": value, "any": {"@type": "/kinds.All", **value}, "by_flag": {"true": 1}})
    legacy = encoded("id: 'a' states: [SHUT] Extra { n: 1 } tags { key: 'k' } [legacy.marks]: [2]", "legacy.Old")
    for _ in range(6000):
        each, data = rng.choice([(codec, whole), (local, whole), (old, legacy)])
        for _ in range(rng.randint(1, 2)):
            at, cut = rng.randrange(len(data) + 1), rng.choice([0, 1, 1, 1, 1, 3, 999])
            data = data[:at] + rng.randbytes(rng.choice([0, 1, 1, 1, 1, 2])) + data[at + cut :]
        try:
            read = each.read(data)
        except Invalid:
            outcomes["invalid"] += 1
        else:
            outcomes["read"] += 1
            assert repr(each.read(each.write(read))) == repr(read)
    assert min(outcomes.values()) > 300, outcomes


def test_any_value_in_any_field_is_written_or_invalid(codec):
    values = [
        None,
        True,
        -1,
        2**64,
        10**5000,
        0.1,
        math.nan,
        Decimal("sNaN"),
        Decimal("1e-9999"),
        "",
        "\ud800",
        "1",
        b"\xff",
    ]
    values += [
        AT,
        datetime.min.replace(tzinfo=timezone.max),
        date.max,
        time.max,
        timedelta.min,
        object(),
        {1},
        Shade.DARK,
    ]
    values += [*([each] for each in values), *({"value": each, "@type": "/x"} for each in values)]
    values += [{key: 1} for key in (None, 1, 0.5, "\ud800", "year", (1,))]
    written = 0
    for name in codec.read(b""):
        for value in values:
            try:
                data = codec.write({name: value})
            except Invalid:
                continue
            written += name in codec.read(data)
    assert written > 100
