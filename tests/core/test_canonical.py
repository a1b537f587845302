import hashlib
import json
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from semel.core.canonical import canonical, canonical_rows, fingerprint
from semel.core.errors import Invalid
from semel.core.json import loads

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data in ../shared/data is missing")


@needs_data
@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_vectors_of_rfc_8785(name):
    value = loads((DATA / "rfc8785" / f"{name}.input.json").read_bytes())
    assert canonical(value) == (DATA / "rfc8785" / f"{name}.output.json").read_bytes()


@needs_data
def test_webhooks_have_137_fingerprints_whatever_their_order_or_spacing():
    bodies = [path.read_bytes() for path in (DATA / "github-webhooks").glob("*.json")]
    turned = [json.loads(body, object_pairs_hook=lambda pairs: dict(pairs[::-1])) for body in bodies]
    prints = [fingerprint(loads(body)) for body in bodies]
    assert prints == [fingerprint(loads(json.dumps(value).encode())) for value in turned]
    assert len(set(prints)) == 137


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (8.0, "8"),
        (-0.0, "0"),
        (1e16, "10000000000000000"),
        (1.5e20, "150000000000000000000"),
        (1e21, "1e+21"),
        (-1.5e-6, "-0.0000015"),
        (1e-7, "1e-7"),
        (5e-324, "5e-324"),
        (2**53 + 1, "9007199254740993"),
        (2**64 + 1, "18446744073709551617"),
    ],
)
def test_floats_are_written_as_in_ecmascript_and_integers_exactly(number, text):
    assert canonical(number).decode() == text
    assert canonical({"n": [number]}).decode() == f'{{"n":[{text}]}}'


_TEXT = st.text(alphabet='ab.0e-1]},"\\\n\x00\x7f\u2028\uff5e😀é', max_size=5)
_NUMBERS = st.integers(-(2**70), 2**70) | st.floats(allow_nan=False, allow_infinity=False) | st.integers().map(float)
_PARSED = st.recursive(
    st.none() | st.booleans() | _TEXT | _NUMBERS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TEXT, inner, max_size=4),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(_PARSED, _PARSED), max_size=3))
@example([({"\uff5e": 1, "😀": 2},), (8.0,), ([-0.0],), ({"n": 1e16},), (1e-6,), (1.25e-5,), (1.5e15,), (2**64 + 1,)])
@example([(loads(b"0.12345678901234567890"),), (1.0,)])
def test_rows_have_the_same_forms_together_as_alone(rows):
    assert canonical_rows(rows) == [canonical(row) for row in rows]


def test_members_are_sorted_by_utf16_units():
    assert canonical({"\uff5e": 1, "😀": 2, "a": (3.0,)}).decode() == '{"a":[3],"😀":2,"\uff5e":1}'


def test_fingerprint_is_the_sha256_of_the_canonical_form():
    assert fingerprint({"id": "h1", "hours": 8.0}) == hashlib.sha256(b'{"hours":8,"id":"h1"}').hexdigest()


@pytest.mark.parametrize("value", [object(), {1: 2}, {"\ud83d": 1}, [10**4300], json.loads("[" * 129 + "]" * 129)])
def test_what_json_cannot_hold_is_invalid(value):
    with pytest.raises(Invalid):
        canonical(value)
