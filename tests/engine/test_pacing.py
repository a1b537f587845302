"""How often partitions commit a trickle."""

import asyncio

import pytest

from semel.log import TopicPartition
from semel.testing.log import _Writer
from semel_processors import Emit
from tests.engine.rig import receiver, run_until, simulate, step

SECONDS = 10


def commits_a_second(made, partitions, monkeypatch):
    """While each partition gets 50 events a second."""
    commit, commits = _Writer.commit, []

    async def trickle():
        world.machine.arm(None)
        for tick in range(50 * SECONDS):
            event = b'{"id": "%d-%d", "lane": %d}'
            world.log.write(
                {TopicPartition("orders", n): [(None, event % (n, tick, n), ())] for n in range(partitions)}
            )
            await asyncio.sleep(0.02)

    with simulate(made, partitions=partitions, partitioned=True) as sim:
        world = sim._world
        sim.run()
        monkeypatch.setattr(_Writer, "commit", lambda *args: commits.append(1) or commit(*args))
        world.wait(trickle())
        counted = len(commits)
        sim.run()
        assert sim.outcomes() == ["completed"] * 50 * SECONDS * partitions
    return counted / SECONDS


@pytest.mark.parametrize(("partitions", "expected"), [(1, 5), (2, 10), (8, 12), (20, 20)])
def test_many_partitions_share_a_rate_but_each_commits_once_a_second(partitions, expected, monkeypatch):
    assert commits_a_second(step("save", receiver()), partitions, monkeypatch) == pytest.approx(expected, rel=0.15)


def test_what_is_emitted_does_not_wait_for_that(monkeypatch):
    assert commits_a_second(("pass", Emit("paid"), {}), 8, monkeypatch) == pytest.approx(8 * 5, rel=0.15)


def test_nor_does_what_is_emitted_while_a_partition_waits():
    async def slow(event):
        await asyncio.sleep(0.3)

    with simulate(
        step("slow", slow, concurrency=12), ("pass", Emit("paid"), {}), partitions=12, partitioned=True
    ) as sim:
        sim.run()
        log = sim._world.log
        log.write({TopicPartition("orders", n): [(None, b'{"id": %d, "lane": %d}' % (n, n), ())] for n in range(12)})
        assert run_until(sim, lambda: sum(map(len, log.records("paid").values())) == 12) < 0.3 + 0.25


def test_nor_does_a_reader_whose_memory_is_full_of_events_that_wait_for_a_paused_step():
    saved = []

    async def save(event):
        saved.append(event.key)

    with simulate(step("save", save), step("mail", receiver(), tags=["mail"]), partitions=12, partitioned=True) as sim:
        sim.run()
        sim.pause(tag="mail")
        sim.run()
        event = b'{"id": "%d-%d", "lane": "%d-%d", "text": "' + b"x" * 4000 + b'"}'
        sim._world.log.write(
            {TopicPartition("orders", n): [(None, event % (n, i, n, i), ()) for i in range(400)] for n in range(12)}
        )
        assert run_until(sim, lambda: len(saved) == 12 * 400) < 1.5
