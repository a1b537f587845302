"""An owner uses the reports that it has yet to send, but what it has learnt since comes first."""

from semel.core.commands import Command, Target
from semel.log import LogError
from semel.testing.log import _Writer
from tests.engine.rig import order, simulate, step


def test_an_unsent_report_that_nothing_happened_does_not_undo_a_later_success(monkeypatch):
    calls, commit = [], _Writer.commit

    async def failing_once(*_):
        monkeypatch.setattr(_Writer, "commit", commit)
        raise LogError("no answer")

    async def charge(event):
        calls.append(event.key)
        if len(calls) == 1:
            claim = Target((), event.job.id.hex(), event.job.entry.claims["charge"].token)
            report = Command("report", "run", 0, partition=0, events=[claim], step="charge", done=False)
            sim._world.machine._worker.runners["orders"]._reporter.unsent.append(report)
            monkeypatch.setattr(_Writer, "commit", failing_once)

    with simulate(step("charge", charge, "keyed"), partitions=1) as sim:
        sim.send(order("a"))
        sim.run()
        assert (calls, sim.status("a"), _Writer.commit) == ([("a",)], "completed", commit)
