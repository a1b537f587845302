"""The audit record's time."""

import pytest

from semel.core.audit import timestamp


@pytest.mark.parametrize(
    ("now", "shown"),
    [
        (0, "1970-01-01T00:00:00.000Z"),
        (1_800_000_000.007, "2027-01-15T08:00:00.007Z"),
        (1_800_000_000.9994, "2027-01-15T08:00:00.999Z"),
        (1_800_000_000.9999997, "2027-01-15T08:00:01.000Z"),
    ],
)
def test_a_time_is_in_utc_to_the_millisecond(now, shown):
    assert timestamp(now) == shown
