"""A replay through the command line, with a real worker."""

import json

from tests.operations.desk import open_desk
from tests.support.waiting import until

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
