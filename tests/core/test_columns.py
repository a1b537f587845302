"""Whatever is worked out for many events at once is what they would give one by one."""

import json
from collections import UserDict
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semel.core import keys
from semel.core.columns import columns, look_up
from semel.core.errors import Invalid
from semel.core.expressions import Expression
from semel.core.json import loads, loads_ahead

quick = settings(derandomize=True, deadline=None, database=None)

SCALARS = st.sampled_from([None, True, 0, -7, 1.0, 2**64, -(10**20), "", " ", "a", "7", "é", "\ud83d", "x" * 2049])
VALUES = st.recursive(SCALARS, lambda v: st.lists(v, max_size=2) | st.dictionaries(st.sampled_from("ab"), v))
ROOTS = VALUES.filter(lambda value: not isinstance(value, str))  # an event that is text has no fields
SPECS = ["a", "b", "a.b", "a.a", "a.b.a", '"a"."b"', "a[0]", "a || b", "@", "a | b", "a.[b]"]


def events(values):
    return [SimpleNamespace(value=value) for value in values]


@quick
@given(st.lists(st.sampled_from(SPECS), min_size=1, max_size=3), st.lists(ROOTS, min_size=1, max_size=3))
def test_columns_hold_each_events_values(specs, values):
    expressions = list(map(Expression, specs))
    wanted = [[expression.evaluate(event) for event in events(values)] for expression in expressions]
    assert repr(list(map(list, columns(expressions)(events(values))))) == repr(wanted)


def test_only_plain_paths_through_plain_objects_are_looked_up():
    paths = [Expression("a.b"), Expression("c")]
    assert look_up(paths, [{"a": {"b": 1}, "c": 2}, {"a": {}}]) == [[1, None], [2, None]]
    assert look_up(paths, [{"a": UserDict(b=1)}]) is None
    assert look_up([Expression("a[0]")], [{"a": [1]}]) is None


@quick
@given(st.lists(st.tuples(SCALARS, SCALARS), min_size=1, max_size=2))
def test_plain_parts_are_the_parts_of_each_key(pairs):
    one_by_one = keys.Key([Expression("[0]"), Expression("[1]")], "key")
    if (found := keys.plain_parts(list(zip(*pairs, strict=True)))) is not None:
        assert found == [one_by_one(event) for event in events(map(list, pairs))]


def test_text_and_integers_are_plain_parts():
    assert keys.plain_parts([["a", "b"], [1, -2]]) == [("a", "1"), ("b", "-2")]


@pytest.mark.parametrize("odd", ["", " \n", "é", "x" * 4097, 1, None])
def test_one_odd_part_sends_its_column_the_long_way(odd):
    assert keys.plain_parts([["a", odd]]) is None


DOCUMENTS = [b"1" * 19, b"1" * 20, b"-" + b"9" * 19, b'{"a": [1.5]}', b"null", b"\xef\xbb\xbf1", b"1e999", b"[", b"1,2"]
DOCUMENTS += [b"[" * depth + b"]" * depth for depth in (128, 129)] + [json.dumps([{}] * 200).encode(), b'"\\ud83d"']


@quick
@given(st.lists(st.sampled_from(DOCUMENTS), max_size=4), st.sampled_from([0, 63, 130]))
def test_what_is_loaded_ahead_is_what_loads_gives(documents, plain):
    documents = [b"{}"] * plain + documents
    ahead = loads_ahead(documents)
    assert repr(ahead) == repr([loads(document) for document in documents[: len(ahead)]])


def test_loading_ahead_keeps_long_integers_and_stops_at_trouble():
    assert loads_ahead([b"1", b"%d" % (2**64 + 1), b"{", b"2"]) == [1, 2**64 + 1]
    with pytest.raises(Invalid):
        loads(b"{")
