"""A peek that gives values gives those of a full parse, so that an event's lane never depends on its neighbours."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from semel.core.columns import look_up
from semel.core.errors import Invalid
from semel.core.expressions import Expression
from semel.core.json import loads
from semel.core.keys import plain_parts
from semel.core.peek import peeker

NAMES = st.sampled_from([b'"a"', b'"a"', b'"b"', b'"\\u0061"', b'"A"', b'"a\\u0000"'])
LEAVES = [b"1", b"-0", b"1.0", b"1e2", b"18446744073709551617", b"true", b"null", b'"x"', b'"\\u0078"', b'"\xff"']
LEAVES += [b'"\\ud83d"', b"[1]", b"01", b"9" * 5000]


def objects(values):
    members = st.tuples(NAMES, values).map(b" : ".join)
    return st.lists(members, min_size=1, max_size=3).map(lambda some: b"{%b}" % b",".join(some))


@settings(derandomize=True, deadline=None, database=None, max_examples=500)
@given(objects(st.sampled_from(LEAVES) | objects(st.sampled_from(LEAVES))), st.sampled_from(["a", "a.a", "b.a"]))
def test_a_peek_agrees_with_a_parse(document, spec):
    expression = Expression(spec)
    found = peeker([expression.path])([document])
    try:
        value = loads(document)
    except Invalid:
        return
    if found is not None and plain_parts(found):
        assert found == look_up([expression], [value])


def test_it_reads_several_paths_and_the_last_of_a_repeated_name():
    peek = peeker([("order", "id"), ("order", "the shop"), ("é",)])
    document = '{"order": {"id": 1, "the shop": "x", "\\u0069d": 2}, "rest": [{}], "é": 18446744073709551617}'
    assert peek([document.encode()]) == [[2], ["x"], [2**64 + 1]]


@pytest.mark.parametrize(
    "document", [b"{}", b'{"a": 1.0}', b'{"a": true}', b"[", b'{"b": %b, "a": 1}' % (b"[" * 10**6)], ids=range(5)
)
def test_anything_else_is_left_to_a_parse(document):
    assert peeker([("a",)])([b'{"a": 1}', document]) is None


@pytest.mark.parametrize("paths", [[()], [("a",), ("a", "b")], [('a"',)], [("\ud83d",)]])
def test_so_are_paths_that_it_cannot_follow(paths):
    assert peeker(paths)([b'{"a": {"b": 1}, "a\\"": 1}']) is None


def test_depth_does_not_overflow_the_stack_where_the_recursion_limit_was_raised():
    code = """
import sys
from semel.core.peek import peeker
sys.setrecursionlimit(10**7)
print(peeker([("a",)])([b'{"a": 1, "b": ' + b"[" * 10**6]))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "None\n"
