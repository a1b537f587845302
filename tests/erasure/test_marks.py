"""Which events an erasure's marks cover."""

import pytest

from semel.core.keys import digest
from semel.ledger.erasures import CLOCK_MARGIN, Erased, Erasure, record_digest
from semel.log import Record

AT = 10 * CLOCK_MARGIN


def record(time=AT + 1, value=b"{}"):
    return Record(0, time, None, value, [])


ERASURE = Erasure(AT, 1, digest(("e1",)), record_digest(record(value=b"broken")), digest(("ann",)), digest(("bob",)))


@pytest.mark.parametrize(
    ("version", "key", "lane", "copy", "covered"),
    [
        (1, ("e1",), ("any",), record(), True),
        (2, ("e1",), ("any",), record(), False),
        (2, ("e1",), ("any",), record(AT), True),
        (1, ("e2",), ("ann",), record(), False),
        (1, ("e2",), ("ann",), record(AT - 60_000), False),
        (1, ("e2",), ("ann",), record(-1), False),
        (1, ("e2",), ("ann",), record(AT - 2 * CLOCK_MARGIN), True),
        (1, ("e2",), ("bob",), record(AT - 2 * CLOCK_MARGIN), False),
        (1, (), (), record(value=b"broken"), True),
        (1, (), (), record(value=b"broken too"), False),
    ],
)
def test_what_is_covered(version, key, lane, copy, covered):
    assert Erased(version, [(b"x1", ERASURE.encode())]).covers(key, lane, copy) is covered
    assert not Erased(version).covers(key, lane, copy)


def test_the_stored_form_stays():
    stored = b'{"at":7,"key_version":2,"keys":"AQ==","records":"Ag==","lanes":"Aw==","homes":"BA==","homeless":true}'
    assert Erasure.decode(stored) == Erasure(7, 2, b"\1", b"\2", b"\3", b"\4", homeless=True)
    assert Erasure.decode(stored).encode() == stored
