"""Which of the control topic's records a partition need not decode."""

from types import SimpleNamespace

import pytest

from semel.core.commands import Command
from semel.log.control import is_for_another


@pytest.mark.parametrize(
    ("value", "skipped"),
    [
        (Command("retry", "ada", 0, pipeline="orders", partition=3).encode(), False),
        (Command("retry", "ada", 0, pipeline="orders", partition=4).encode(), True),
        (Command("discard", "ada", 0, pipeline="refunds", partition=3).encode(), True),
        (Command("replay", "ada", 0, pipeline="orders").encode(), False),
        (Command("resume", "ada", 0, tag="outreach").encode(), False),
        (b'{"action": "\xff"}', False),
        (b"[]", False),
        (None, False),
    ],
)
def test_only_a_decision_for_another_partition_is_skipped(value, skipped):
    assert is_for_another(SimpleNamespace(value=value), "orders", 3) is skipped
