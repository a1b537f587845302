import pytest

from semel.core.errors import ConfigError
from semel.log import LogError
from semel.operations import switches
from semel.testing.log import _Cursor
from tests.operations.simulated import Desk, names, shop


def throw(desk, operation, switch, **options):
    return desk.wait(operation(desk.log, desk.settings, [desk.pipeline], switch, **options))


def test_outreach_waits_while_upserts_go_on_and_the_pause_outlasts_restarts():
    with Desk(shop(order_by="user")) as desk:
        desk.pause(tag="outreach")
        desk.publish(*({"id": id, "user": id % 2} for id in range(6)))
        desk.run()
        desk.crash(keep_disk=False)
        desk.run()
        assert (sorted(set(desk.saved)), desk.emailed) == (names(range(6)), [])
        desk.resume(tag="outreach")
        desk.run()
        assert sorted(desk.emailed) == names(range(6))


def test_a_pause_before_the_first_run_holds_and_is_audited():
    with Desk(shop()) as desk:
        throw(desk, switches.pause, (None, "outreach"), by="ann", reason="a bad list")
        [record] = desk.audit()
        assert [record[name] for name in ("outcome", "tag", "by", "reason")] == [
            "pause",
            "outreach",
            "ann",
            "a bad list",
        ]
        desk.send({"id": 1})
        desk.run()
        assert (desk.saved, desk.emailed) == (["1"], [])


def test_a_worker_that_cannot_read_the_switches_runs_no_step(monkeypatch):
    with Desk(shop()) as desk:
        desk.run()
        read, control = _Cursor.read, desk.log._partitions["shop-control", 0]

        async def failing(cursor, **options):
            if cursor._partition() is control:
                raise LogError("no leader")
            return await read(cursor, **options)

        machine = desk.thaw()
        with monkeypatch.context() as patch:
            patch.setattr(_Cursor, "read", failing)
            desk.wait(machine.run_for(1))
            desk.send({"id": 1})
            desk.wait(machine.run_for(30))
            assert (desk.status(1), desk.saved) == ("received", [])
        desk.run()
        assert desk.emailed == ["1"]


def test_stale_events_are_dropped_whether_stored_or_still_unread():
    with Desk(shop()) as desk:
        desk.pause(tag="outreach")
        desk.send({"id": "stored"})
        desk.run()
        desk.stop()
        desk.send({"id": "unread"})
        desk.advance("13h")
        desk.send({"id": "fresh"})
        desk.resume(tag="outreach", discard_older="12h")
        desk.run()
        desk.replay()
        desk.run()
        assert (sorted(desk.saved), desk.emailed) == (["fresh", "stored", "unread"], ["fresh"])
        assert sorted(r["key"][0] for r in desk.audit() if r["outcome"] == "discard") == ["stored", "unread"]


def test_a_resume_names_the_wider_pause_that_it_leaves():
    with Desk(shop()) as desk:
        desk.pause()
        desk.pause(tag="outreach")
        lifted, standing = throw(desk, switches.resume, (None, "outreach"))
        assert ([each.tag for each in lifted], [each.tag for each in standing]) == (["outreach"], [None])
        desk.send({"id": 1})
        desk.run()
        assert desk.saved == []


@pytest.mark.parametrize("operation", [switches.pause, switches.resume])
@pytest.mark.parametrize("switch", [("order", None), (None, "outraech"), ("orders", ""), ("", None)])
def test_an_unknown_tag_or_pipeline_is_refused(operation, switch):
    with Desk(shop()) as desk, pytest.raises(ConfigError, match="there is no"):
        throw(desk, operation, switch)
