"""A real worker, Kafka and PostgreSQL, with effects counted at the receiver."""

import json
import time

from click.testing import CliRunner

from semel.cli import main
from tests.support.database import Database
from tests.support.waiting import until

EVERY = 0.5


def test_one_update_stops_the_step_and_so_does_an_outage_through_a_kill(
    kafka, name, postgres, database_url, receiver, workers, tmp_path
):
    database = Database(database_url)
    database("CREATE TABLE control (paused boolean)", "INSERT INTO control VALUES (false)")
    (file := tmp_path / "app.toml").write_text(f"""
        [app]
        name = "{name}"
        broker = "{kafka.address}"
        partitions = 1
        session_timeout = "6s"
        instance = "only"
        [[app.pause_when]]
        url = "{database_url.replace("postgres@", "postgres:hunter22@")}"
        query = "SELECT paused FROM control"
        every = {EVERY}
        tag = "outreach"
        [pipelines.p]
        topic = "{name}"
        key = "id"
        order_by = "lane"
        remember = "1d"
        start = "earliest"
        [[pipelines.p.steps]]
        name = "post"
        type = "http_post"
        url = "{receiver.url}/mail"
        tags = ["outreach"]
        rate = "20/s"
    """)

    def command(*arguments):
        return CliRunner().invoke(main, ["-A", str(file), *arguments])

    def reasons():
        return [each["reason"] for each in json.loads(command("status", "--json").stdout)["pauses"]]

    def audited():
        return [each for each in kafka.json(f"{name}-audit") if each["outcome"] in ("pause", "resume")]

    kafka.create(name, 1)
    kafka.produce(name, [{"id": id, "lane": "a"} for id in range(50)])
    first = workers(file)
    until(lambda: receiver.requests)
    database("UPDATE control SET paused = true")
    updated = time.time()
    until(lambda: reasons() == ["the query gave true"])
    resumed = command("resume")
    assert (resumed.exit_code, 'That ends when the query "SELECT paused FROM control"' in resumed.output) == (1, True)

    postgres.stop()
    try:
        until(lambda: ["cannot be read" in each for each in reasons()] == [True])
        until(lambda: "cannot be read" in audited()[-1]["reason"])
        first.kill()
        second = workers(file)
        until(lambda: "cannot be read" in second.log)
        # By then it has had the partition for the length of a roll call.
        until(lambda: "absent" in [each["action"] for each in kafka.json(f"{name}-control")])
        # At its rate, no more calls than these fit into two polls.
        assert sum(each.at > updated for each in receiver.requests) <= 20 * 2 * EVERY + 2
        assert len(receiver.requests) < 50
    finally:
        postgres.start()
    database("UPDATE control SET paused = false")
    until(lambda: len(receiver.requests) >= 50 and not reasons() and audited()[-1]["outcome"] == "resume")
    assert [each.json["id"] for each in receiver.requests] == list(range(50))
    assert [each["outcome"] for each in audited()][-3:] == ["pause", "pause", "resume"]
    assert {each["origin"].rpartition("/")[2] for each in audited()} == {database_url.rpartition("/")[2]}
    assert "hunter22" not in json.dumps([first.log, second.log, audited(), kafka.json(f"{name}-control")])
