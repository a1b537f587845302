"""The table of status changes."""

import pytest

from semel.core.commands import APPLIES_TO
from semel.core.event import Source
from semel.engine.state import TRANSITIONS, Input, apply
from semel.ledger.formats import Entry
from semel.log import Record


def test_a_pair_that_is_not_listed_raises_and_changes_nothing():
    entry = Entry(b"s", ("k",), ("k",), Source("t", 0, 0), Record(0, 0, None, b"{}", ()), b"", 0, 0, status="in_doubt")
    with pytest.raises(AssertionError, match="START cannot happen to an event that is in_doubt"):
        apply(entry, Input.START)
    assert entry.status == "in_doubt"


@pytest.mark.parametrize("decision", APPLIES_TO)
def test_every_decision_that_an_operator_may_make_is_listed(decision):
    input = {"discard": Input.DISCARD, "forget": Input.FORGET}.get(decision, Input.RESUME)
    assert [status for status in APPLIES_TO[decision] if input not in TRANSITIONS[status]] == []
