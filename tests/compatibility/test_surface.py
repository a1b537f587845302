"""The public names, signatures, options, commands and routes."""

from tests.compatibility.surface import PINS, surface


def test_nothing_public_is_removed_or_changed():
    pinned = PINS.read_text().splitlines()
    assert {line.split()[0] for line in pinned} == {"command", "http", "python", "toml"}
    gone = sorted(set(pinned) - surface())
    assert not gone, "Users rely on these. See docs/compatibility.md.\n" + "\n".join(gone)
