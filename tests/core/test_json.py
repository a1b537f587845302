import enum
import json
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semel.core.errors import Invalid
from semel.core.json import dumps, loads

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**70), 2**70)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text('a"\\[]{}é😀\0'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=8,
)


def nested(depth, value=1):
    for level in range(depth):
        value = [value] if level % 2 else {"a": value}
    return value


@settings(derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_what_is_dumped_loads_the_same(value):
    assert repr(loads(dumps(value))) == repr(json.loads(dumps(value))) == repr(value)


@pytest.mark.parametrize("number", [2**53 + 1, 2**64 - 1, 2**64, 2**64 + 1, -(2**63), -(2**63) - 1, 10**400])
def test_integers_stay_exact(number):
    data = b'{"id":%d}' % number
    assert repr(loads(data)) == repr({"id": number})
    assert dumps({"id": number}) == data


def test_byte_order_mark_is_accepted():
    assert loads(b'\xef\xbb\xbf{"id":"w1"}') == {"id": "w1"}


@pytest.mark.parametrize("beside", [b"1", b"1" * 30], ids=["short", "long"])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"NaN", "NaN"),
        (b"-Infinity", "Infinity"),
        (b"1e400", "too large"),
        (rb'"\ud83d"', "surrogate"),
        (rb'{"\uDC00":1}', "surrogate"),
        (b'"\xff"', "not UTF-8"),
        (b'"\xed\xa0\xbd"', "not UTF-8"),
        (b'"hunter2', "line 1, column 2"),
        (b'"a\nb"', "control character"),
        (b"9" * 4301, "4300 digits"),
        (b"[" * 100_000, "128 deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json_is_invalid_whether_or_not_it_has_a_long_integer(data, cause, beside):
    with pytest.raises(Invalid, match=cause) as caught:
        loads(b"[" + data + b"," + beside + b"]")
    assert "hunter2" not in str(caught.value)


def test_empty_content_is_named():
    with pytest.raises(Invalid, match="empty"):
        loads(b" \n")


@pytest.mark.parametrize("leaf", [1, 2**70, '[{\\"' * 200 + "\\"], ids=["short", "long", "brackets"])
def test_nesting_of_128_is_the_limit_both_ways(leaf):
    assert loads(dumps(nested(128, leaf))) == nested(128, leaf)
    with pytest.raises(Invalid, match="128 deep"):
        loads(json.dumps(nested(129, leaf)).encode())
    with pytest.raises(Invalid, match="128 deep"):
        dumps(nested(129, leaf))


def test_many_shallow_objects_are_not_deep():
    assert loads(dumps([{"a": []}] * 1000)) == [{"a": []}] * 1000


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (object(), "type object"),
        (bytearray(b"x"), "type bytearray"),
        ({1, 2}, "type set"),
        (float("nan"), "nan"),
        (float("inf"), "inf"),
        ("\ud83d", "surrogate"),
        ({1: 2}, "key of type int"),
        ([10**4300], "4300 digits"),
    ],
    ids=lambda value: "",
)
def test_what_json_cannot_hold_is_named(value, cause):
    with pytest.raises(Invalid, match=cause):
        dumps({"a": value})


def test_value_that_holds_itself_is_too_deep():
    loop = []
    loop.append(loop)
    with pytest.raises(Invalid, match="128 deep"):
        dumps(loop)


@pytest.mark.parametrize("beside", [1, None, 2**70])
def test_tuples_uuids_and_enums_are_written_plainly(beside):
    color = enum.Enum("Color", {"RED": "red"})
    identifier = uuid.UUID(int=1)
    assert loads(dumps((color.RED, identifier, beside))) == ["red", str(identifier), beside]
