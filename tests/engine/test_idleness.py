"""A worker is idle only when it is done, although each of a commit's markers shows in its own time."""

import asyncio

import pytest

import semel
from semel.log import LATEST, TopicPartition
from semel.testing import Simulation
from semel.testing.log import MemoryLog, _Cursor, _Writer
from semel_processors import Emit
from tests.engine.rig import order, receiver, simulate, step


def slow_reads(monkeypatch):
    pieces = _Cursor.pieces

    async def slowly(self):
        await asyncio.sleep(2)
        return await pieces(self)

    monkeypatch.setattr(_Cursor, "pieces", slowly)


def test_a_position_that_went_back_counts_before_the_group_shows_it(monkeypatch):
    with simulate(step("save", receiver())) as sim:
        sim.send(order("o1"))
        sim.run()
        sim.stop()
        sim.replay()
        set_offsets = MemoryLog.set_offsets

        def late(*args, **options):
            asyncio.get_running_loop().call_later(1, lambda: set_offsets(*args, **options))

        monkeypatch.setattr(MemoryLog, "set_offsets", late)
        slow_reads(monkeypatch)
        sim.run()
        assert sim.outcomes("o1") == ["completed", "duplicate"]


def test_a_position_past_the_end_is_named_however_late_that_is_found(monkeypatch):
    with simulate(step("save", receiver()), partitioned=True) as sim:
        sim.send(order("o1"))
        sim.run()
        sim.stop()
        sim._world.log._partition(TopicPartition("orders", 0)).end = 0
        slow_reads(monkeypatch)
        with pytest.raises(semel.SemelError, match="read up to offset 1, but now ends at 0"):
            sim.run()


@pytest.mark.parametrize(("hidden_for", "calls"), [(3, ["o1"]), (86400, [])])
def test_what_one_pipeline_emitted_to_another_is_waited_for_but_not_without_end(hidden_for, calls, monkeypatch):
    app, mail, hop = semel.App("shop", broker="127.0.0.1:1"), receiver(), TopicPartition("paid", 0)
    usual = {"key": "id", "remember": "30d", "start": "earliest"}
    app.pipeline("orders", topic="orders", **usual).step("pass", Emit("paid"))
    app.pipeline("paid", topic="paid", **usual).idempotent("mail")(mail)
    commit = _Writer.commit

    async def with_a_late_marker(self, records, group, offsets):
        late = list(records.pop(hop, ()))
        ends = await commit(self, records, group, offsets)
        if late:
            ends[hop] = (await self._log.offsets([hop], LATEST))[hop] + len(late)
            asyncio.get_running_loop().call_later(hidden_for, self._log.write, {hop: late})
        return ends

    monkeypatch.setattr(_Writer, "commit", with_a_late_marker)
    with Simulation(app) as sim:
        sim.send(order("o1"), pipeline="orders")
        sim.run()
        assert mail.calls == calls
