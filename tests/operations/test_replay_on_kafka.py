"""A replay through the command line, with a real worker."""

import json
import sys

import pytest

from tests.operations.desk import APP, open_desk
from tests.support.waiting import until
from tests.support.workers import Worker

STEPS = ["guard", "charge", "mail", "log"]


def test_replays_make_the_calls_that_they_foretell(kafka, tmp_path):
    with open_desk(kafka, tmp_path, "blocking") as desk:

        def replay(*options):
            done = desk.semel("replay", "blocking", "--from", "earliest", "--wait", "60s", *options)
            assert done.returncode == 0, done.stderr
            return done.stdout

        def received():
            return [len(desk.effects(step)) for step in STEPS]

        desk.start()
        for lane in "abcdefg":
            desk.send("blocking", f"{lane}1", f"{lane}2", guard="reject")
        desk.send("blocking", "h1", "h2", guard="hold")
        until(lambda: len(desk.open("blocking")) == 16 and len(desk.open("blocking", statuses=["received"])) == 8)

        foretold = json.loads(replay("--dry-run", "--json"))
        assert [(step["calls"], step["resumed"], step["behind"]) for step in foretold["steps"]] == [(14, 7, 7)] * 4
        assert (foretold["would"]["resumed"], foretold["blocked"], received()) == (7, {"held": 1}, [0] * 4)

        unmoved = json.loads(replay("--no-resume", "--no-preview", "--json"))
        assert (unmoved["state"], unmoved["happened"]["verdicts"]["duplicate"], received()) == ("finished", 16, [0] * 4)

        some = json.loads(replay("--to", "0@6", "--where", "lane != 'b1'", "--rate", "20/s", "--json"))
        assert some["happened"]["verdicts"] == some["would"]
        assert [step["done"] for step in some["happened"]["steps"]] == received() == [4] * 4
        assert sorted(desk.effects("mail")) == ["a1", "a2", "c1", "c2"]

        rows = [line.split() for line in replay().splitlines()]
        assert received() == [14] * 4
        assert ["resumed", "5", "5"] in rows and ["step", '"mail"', "10", "10"] in rows


@pytest.mark.long
def test_neither_a_loss_nor_a_full_disk_keeps_a_replay_from_starting(kafka, tmp_path):
    with open_desk(kafka, tmp_path, "pairs") as desk:
        assert desk.semel("run", "--until-idle").returncode == 0
        desk.send("pairs", "lost", "kept")
        kafka.delete_records(desk.pipelines["pairs"].topics[0], 0, 1)
        assert (
            json.loads(desk.semel("replay", "pairs", "--from", "latest", "--dry-run", "--json").stdout)["would"]["run"]
            == 1
        )

        (tmp_path / "full").touch()
        program = "import tests.faults.small_disk, runpy; runpy.run_module('semel', run_name='__main__')"
        command = [sys.executable, "-c", program, "-A", APP, "replay", "pairs", "--from", "latest"]
        on_a_full_disk = Worker(command=command, output=tmp_path / "said", env=desk.env, cwd=tmp_path)
        assert on_a_full_disk.wait() == 0
        assert "give TMPDIR a larger disk" in on_a_full_disk.log and "Offsets 0 to 0" in on_a_full_disk.log

        assert desk.semel("run", "--until-idle").returncode == 0
        assert desk.effects("log") == ["kept"]
