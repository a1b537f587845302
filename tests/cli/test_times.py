import pytest

from semel import ConfigError
from semel.cli.times import since_of, wait_of


@pytest.mark.parametrize(
    ("text", "length"), [("0s", 0), ("0", 0), ("0.0ms", 0), ("0.5s", 0.5), ("0m30s", 30), ("7", 7)]
)
def test_a_wait_may_be_zero(text, length):
    assert wait_of(text) == length


@pytest.mark.parametrize("text", ["12", "yesterday", "2026-03-01T09:00", "9999-12-31T23:59:59-10:00"])
def test_a_since_that_is_no_time_says_what_to_write(text):
    with pytest.raises(ConfigError, match="Write how long ago"):
        since_of(text)
