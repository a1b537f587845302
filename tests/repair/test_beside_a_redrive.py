"""A redrive, and another repair of its lane that was planned before it ran."""

from contextlib import contextmanager
from dataclasses import make_dataclass

import pytest

import semel
from semel.log import TopicPartition
from semel.testing import Simulation
from tests.repair.test_redrive import bad, fixed_after, good


@contextmanager
def held_back(sim, monkeypatch):
    """The commands that are sent meanwhile."""
    log, commands = sim._world.log, []

    async def append(records):
        return commands.append(records) if TopicPartition("shop-control", 0) in records else log.write(records)

    with monkeypatch.context() as patch:
        patch.setattr(log, "append", append)
        yield commands


@pytest.mark.parametrize("letters", [(0, 1), (1, 0), (0, 0)])
@pytest.mark.parametrize("later", [0, 12])
@pytest.mark.timeout(60)
def test_two_redrives_end_with_the_latest_on_top(letters, later, monkeypatch):
    events = [bad("e0"), bad("e1"), *(good(f"e{2 + n}") for n in range(later))]
    with fixed_after(*events) as (sim, store):
        with held_back(sim, monkeypatch) as commands:
            for offset in letters:
                sim.redrive(f"orders/0@{offset}")
        for records in commands:
            sim._world.log.write(records)
        sim.run()
        assert [each["state"] for each in sim.repairs()] == ["finished"] * 2
        assert store.rows == {"o": f"e{1 + later if later else max(letters)}"}
        assert set(store.emails.values()) == {1}


def test_a_rerun_that_starts_after_a_redrive_follows_its_batch_in_order(monkeypatch):
    written = []

    def app(fixed):
        app = semel.App("shop", broker="127.0.0.1:1", partitions=1)
        model = make_dataclass("Order", [("id", str), ("v", int | str if fixed else int)])
        options = {"topic": "orders", "key": "id", "order_by": "order", "remember": "1d", "start": "earliest"}

        @app.pipeline("orders", model=model, **options).batch("save", kind="idempotent", size=10, linger="2s")
        async def save(events):
            written.extend(event.key[0] for event in events)

        return app

    with Simulation(app(fixed=False)) as sim:
        sim.send(good("a"), bad("b"), good("c"))
        sim.run()
        sim.deploy(app(fixed=True))
        with held_back(sim, monkeypatch) as commands:
            sim.rerun("save")
        sim.redrive()
        sim.run()
        sim._world.log.write(*commands)
        sim.run()
        assert (written[:4], written[-1]) == (["a", "c", "b", "c"], "c")
