"""Decisions that are made while every worker is down."""

from collections import Counter

import pytest

from semel.core.errors import SemelError
from semel.operations.status import status
from tests.operations.desk import open_desk
from tests.support.waiting import until


def test_queued_decisions_are_applied_once_and_before_anything_runs(kafka, tmp_path):
    with open_desk(kafka, tmp_path, "blocking") as desk:
        worker = desk.start()
        desk.send("blocking", "twice", guard="reject|reject")
        desk.send("blocking", "doubt", mail="lost")
        desk.send("blocking", "finished")
        desk.reaches("blocking", "twice", "failed")
        desk.reaches("blocking", "doubt", "in_doubt")
        desk.send("blocking", "unwanted", "wanted", lane="doubt")
        desk.reaches("blocking", "wanted", "received")
        until(lambda: desk.audit("completed", "finished"))
        worker.kill()

        results = [
            *desk.decide("blocking", "retry", "twice", wait=0.1),
            *desk.decide("blocking", "retry", "twice", wait=0.1),  # by a second operator, who saw the same
            *desk.decide("blocking", "resolve", "doubt", done=True, wait=0.1),
            *desk.decide("blocking", "discard", "unwanted", wait=0.1),
            *desk.decide("blocking", "forget", "finished", allow_repeat=True, wait=0.1),
        ]
        assert [each.outcome for each in results] == ["queued"] * 5
        desk.send("blocking", "finished")

        worker = desk.start()
        until(lambda: len(desk.audit("failed", "twice")) == 2 and desk.audit("completed", "wanted"))
        until(lambda: len(desk.audit("completed", "finished")) == 2)
        worker.kill()
        desk.start()
        desk.send("blocking", "finished")
        desk.send("blocking", "last", lane="doubt")
        until(lambda: desk.audit("completed", "last") and desk.audit("duplicate", "finished"))

        assert len(desk.told("guard", "twice")) == 2
        assert Counter(desk.effects("mail")) == {"doubt": 1, "wanted": 1, "last": 1, "finished": 2}
        assert desk.effects("guard", "unwanted") == []
        assert len(desk.audit("passed_over", "twice")) == 1


def test_the_commands_tell_of_a_blocked_lane_and_a_queued_decision_and_replace_it(kafka, tmp_path):
    with open_desk(kafka, tmp_path, "blocking") as desk:
        worker = desk.start()
        desk.send("blocking", "paid", "packed", lane="4001", guard="reject:no stock")
        desk.reaches("blocking", "paid", "failed")
        until(lambda: desk.open("blocking", "packed"))
        worker.kill()

        desk.decide("blocking", "retry", "paid", wait=0, by="ann")
        refused = desk.semel("discard", "blocking", "--lane", "4001", "--wait", "0s")
        assert refused.returncode == 1 and '"retry" by ann is queued for it' in refused.stdout
        told = desk.semel("status").stdout
        assert 'blocked behind paid, failed at step "guard"; 1 event waits' in told
        assert "queued  retry for 1 event, by ann" in told
        listed = " ".join(desk.semel("list", "blocking", "--lane", " 4001 ").stdout.split())
        assert "queued: retry by ann" in listed and 'behind paid, which has failed at "guard": no stock' in listed
        replaced = desk.semel("discard", "blocking", "--lane", "4001", "--replace", "--wait", "0s")
        assert replaced.stdout.split() == ["queued", "paid"]

        desk.start()
        until(lambda: desk.effects("log"))
        assert desk.effects("guard") == desk.effects("mail") == ["packed"]


@pytest.mark.long
def test_ten_thousand_events_are_retried_once_each(kafka, tmp_path):
    ids = [f"event-{n:05}-{'x' * 80}" for n in range(10_000)]  # more than one record could hold
    with open_desk(kafka, tmp_path, "bulk") as desk:
        with pytest.raises(SemelError, match="no worker has run"):
            desk.decide("bulk", "retry", everything=True)
        assert desk.run(status, desk.pipelines.values())[0].source_lag is None
        assert [topic for topic in kafka.topics() if topic.startswith(desk.name)] == desk.pipelines["bulk"].topics

        desk.send("bulk", *ids, lane="none")
        worker = desk.start()
        until(lambda: len(desk.open("bulk", statuses=["failed"])) == 10_000, timeout=120)
        worker.terminate()
        worker.wait()
        desk.send("bulk", "late", "later")
        [report] = desk.run(status, desk.pipelines.values())
        assert (report.source_lag, report.lane_lag) == (2, 0)
        assert [(each.error, each.count) for each in report.open] == [("the table is locked", 10_000)]

        queued = desk.decide("bulk", "retry", *ids[:10], wait=0.1)
        desk.start(DESK_MENDED="1")
        until(lambda: len(desk.audit("completed")) == 12)
        applied = desk.decide("bulk", "retry", everything=True)
        assert Counter(each.outcome for each in queued + applied) == {"queued": 10, "applied": 9990}
        until(lambda: len(desk.calls) >= 10_002, timeout=120)
        until(lambda: not desk.open("bulk"))
        assert sorted(desk.effects("save")) == [*ids, "late", "later"]
