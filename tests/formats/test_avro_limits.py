"""Bytes that do not fit are `Invalid`, and are refused before they cost memory or time."""

import tracemalloc
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pytest

from semel.core.errors import ConfigError, Invalid
from semel.core.json import MAX_DEPTH, dumps
from semel.formats.avro.reader import MAX_EMPTY
from semel.formats.avro.wire import varint
from tests.formats.avro_samples import AN_ORDER, ORDER, STATUS, array, avro, decimal, fixed, logical, mapping, record

HUGE = varint(2**60)
CHAIN = record("Link", next=["null", "Link"])
BIG_DECIMAL = logical("bytes", "big-decimal")


def sized(data):
    return varint(len(data)) + data


@contextmanager
def within_memory(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("type", "data", "message"),
    [
        ("int", b"\x02\x00", "the value ends after 1 of its 2 bytes"),
        ("int", b"", "field: the bytes end"),
        ("int", varint(2**31), "field: it has an int of more than 32 bits"),
        ("long", b"\xff" * 9 + b"\x02", "more than 64 bits"),
        ("long", b"\x80" * 100_000, "more than 64 bits"),
        ("boolean", b"\x02", "neither true nor false"),
        ("double", bytes(7), "the bytes end"),
        ("string", sized(b"\xff"), "field: it is not UTF-8"),
        ("string", sized(b"\xed\xa0\x80"), "not UTF-8"),
        ("string", varint(-1), "negative length"),
        ("string", b"\x04\xc3", "the bytes end"),
        ("string", HUGE, "the bytes end"),
        ("bytes", HUGE, "the bytes end"),
        (fixed(2**31 - 1), b"a", "the bytes end"),
        (STATUS, varint(-1), "none of the 2 choices"),
        (STATUS, varint(2), "none of the 2 choices"),
        (["null", "int"], varint(-2), "none of the 2 choices"),
        (["null", "int"], varint(2), "none of the 2 choices"),
        (array("null"), HUGE + b"\0", "take no bytes"),
        (array("null"), varint(-(2**60)) + b"\0\0", "take no bytes"),
        (array(record("Empty")), HUGE + b"\0", "take no bytes"),
        (array(record("Hollow", a="null", b=fixed(0))), HUGE + b"\0", "take no bytes"),
        (array("int"), HUGE + b"\0", "the bytes end"),
        (mapping("null"), HUGE + b"\0", "the bytes end"),
        (mapping("int"), b"\x04\x02a\x02\x02a\x04\0", "one key twice"),
        (mapping(array(record("Inner", ok="boolean"))), b"\x02\x06key\x02\x05\0\0", "field.*[*].ok: it is neither"),
        (decimal(9, 2), sized(b""), "no bytes"),
        (decimal(9, 2), sized(b"\x7f" * 100_000), "4300 digits"),
        (BIG_DECIMAL, sized(sized(b"\1") + varint(2**31 - 1)), "4300 digits"),
        (BIG_DECIMAL, sized(sized(b"\1") + varint(-(2**31))), "4300 digits"),
        (BIG_DECIMAL, sized(sized(b"\1") + b"\0\0"), "not a big-decimal"),
        (logical("string", "uuid"), sized(b"nobody"), "a UUID"),
        (logical("int", "time-millis"), varint(-1), "not a time of day"),
        (record("Endless", again="Endless"), b"", "128 deep"),
        (CHAIN, b"\x02" * 100_000, "128 deep"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bytes_that_do_not_fit_are_refused_with_little_memory(type, data, message):
    codec = avro(record(field=type))
    with within_memory(500_000), pytest.raises(Invalid) as caught:
        codec.read(data)
    assert message in str(caught.value)
    assert len(str(caught.value)) < 200


def test_every_prefix_of_a_record_is_refused_as_cut_off():
    codec = avro(ORDER)
    data = codec.write(AN_ORDER)
    for length in range(len(data)):
        with pytest.raises(Invalid, match="the bytes end"):
            codec.read(data[:length])


def test_values_that_take_no_bytes_are_counted_across_a_record():
    codec = avro(array(array("null")))
    assert codec.read(codec.write([[None] * MAX_EMPTY])) == [[None] * MAX_EMPTY]
    with within_memory(2_000_000), pytest.raises(Invalid, match="take no bytes"):
        codec.read(varint(1000) + (varint(MAX_EMPTY) + b"\0") * 1000 + b"\0")
    with pytest.raises(Invalid, match="take no bytes"):
        codec.write([[None] * MAX_EMPTY] * 2)


def test_a_schema_that_doubles_at_each_level_cannot_make_much_of_no_bytes():
    schema = record("Level0")
    for level in range(1, 40):
        schema = record(f"Level{level}", left=schema, right=f"Level{level - 1}")
    with pytest.raises(Invalid, match="take no bytes"):
        avro(schema).read(b"")


def test_nesting_is_limited_as_that_of_json_is():
    codec, data = avro(CHAIN), b"\x02" * (MAX_DEPTH - 1) + b"\0"
    deepest = codec.read(data)
    assert dumps(deepest).count(b"{") == MAX_DEPTH
    assert codec.write(deepest) == data
    with pytest.raises(Invalid, match="128 deep"):
        codec.read(b"\x02" + data)
    with pytest.raises(Invalid, match="128 deep"):
        codec.write({"next": deepest})
    deepest["next"] = deepest
    with pytest.raises(Invalid, match="128 deep"):
        codec.write(deepest)


@dataclass
class Link:
    next: Any
    mark: str


def test_writing_does_not_try_every_way_through_nested_unions():
    second = record("B", next=["null", "A", "B"], mark="string")
    codec, value, model = avro(record("A", next=["null", "A", second], mark="int")), None, None
    for _ in range(MAX_DEPTH - 1):
        value, model = {"next": value, "mark": "b"}, Link(model, "b")
    for each in (value, model):
        assert codec.read(codec.write({"next": each, "mark": 1})) == {"next": value, "mark": 1}


def test_a_decimals_scale_is_limited_in_the_schema():
    with pytest.raises(ConfigError, match="field: a decimal's scale"):
        avro(record(field=decimal(10**9, 10**9)))


def test_a_wide_record_and_a_wide_union_are_read():
    branches = [record(f"Event{number}", **{f"field{number}": "int"}) for number in range(300)]
    value = {f"column{number}": number for number in range(1000)}
    codec = avro(record(event=branches, **{name: ["null", "long"] for name in value}))
    value["event"] = {"field299": 1}
    assert codec.read(codec.write(value)) == value


def test_records_that_only_wrap_one_another_cannot_multiply_a_byte():
    def wrapped(times):
        return record(f"Wrap{times}", inner=wrapped(times - 1) if times else "boolean")

    many = varint(MAX_EMPTY) + bytes(MAX_EMPTY) + b"\0"
    assert len(avro(array(wrapped(1))).read(many)) == MAX_EMPTY
    with within_memory(40 << 20), pytest.raises(Invalid, match="take no bytes"):
        avro(array(wrapped(30))).read(many)
