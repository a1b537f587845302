"""Two redrives of one lane that were planned at the same time."""

import pytest

from semel.log import TopicPartition
from tests.repair.test_redrive import bad, fixed_after, good


@pytest.mark.parametrize("letters", [(0, 1), (1, 0), (0, 0)])
@pytest.mark.parametrize("later", [0, 12])
@pytest.mark.timeout(60)
def test_they_end_with_the_latest_on_top(letters, later, monkeypatch):
    events = [bad("e0"), bad("e1"), *(good(f"e{2 + n}") for n in range(later))]
    with fixed_after(*events) as (sim, store):
        log, commands = sim._world.log, []

        async def append_late(records):
            return commands.append(records) if TopicPartition("shop-control", 0) in records else log.write(records)

        with monkeypatch.context() as patch:
            patch.setattr(log, "append", append_late)
            for offset in letters:
                sim.redrive(f"orders/0@{offset}")
        for records in commands:
            log.write(records)
        sim.run()
        assert [each["state"] for each in sim.repairs()] == ["finished"] * 2
        assert store.rows == {"o": f"e{1 + later if later else max(letters)}"}
        assert set(store.emails.values()) == {1}
