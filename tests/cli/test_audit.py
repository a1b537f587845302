import json
import subprocess
import time

import pytest

from semel.core import audit
from semel.core.event import Source
from semel.core.settings import Settings
from semel.kafka.connection import connect
from semel.operations.audit import Selection, read_audit
from tests.support.waiting import until
from tests.support.workers import SEMEL


def record(at, *key, outcome="completed", pipeline="orders", **details):
    return audit.record(at, pipeline, "run", outcome, key, Source("orders", 0, 7), **details)


@pytest.fixture
def topic(project, kafka, name):
    project.configure(kafka.address)
    return kafka.create(f"{name}-audit", 3)


def test_partitions_are_merged_by_time_and_strangers_are_named(project, kafka, topic):
    records = [record(n, str(n)) for n in range(3000)]
    kafka.produce(topic, [b"not ours", *records], partition=lambda n, _: n * n % 7 % 3, batch_size=10_000)
    done = project("audit", "--json")
    assert [json.loads(line)["key"] for line in done.stdout.splitlines()] == [[str(n)] for n in range(3000)]
    assert f"{topic}/0, offset 0, is not an audit record" in done.stderr


async def test_a_selection_takes_only_its_records(kafka, name, topic):
    now = time.time()
    records = [record(now - 7200, "a"), record(now - 2, "a", "b", outcome="failed"), record(now, "c", pipeline="other")]
    kafka.produce(topic, records)
    settings = Settings(name, kafka.address)
    async with connect(settings) as log:

        async def keys(**wanted):
            return ["".join(each["key"]) async for each in read_audit(log, settings, Selection(**wanted))]

        assert await keys(pipeline="other") == ["c"]
        assert await keys(outcomes=["failed", "held"]) == ["ab"]
        assert await keys(key="a") == ["a", "ab"]
        assert await keys(key='["a","b"]') == ["ab"]
        assert await keys(since=now - 3600) == ["ab", "c"]


def test_a_lane_is_selected_and_records_from_before_lanes_are_named(project, kafka, topic):
    laned = [record(1, key, lane=(lane,), pipeline="p") for key, lane in [("a", "4001"), ("4001", "4002")]]
    kafka.produce(topic, [record(0, "old", pipeline="p"), *laned], partition=0)
    done = project("audit", "--lane", "4001")
    assert done.stdout == "1970-01-01T00:00:01.000Z  p  completed  a  lane: 4001  orders/0@7\n"
    assert 'Up to 1970-01-01T00:00:00.000Z, records of "p" have no lane' in done.stderr
    assert "Did you mean --lane 4001?" in project("audit", "--lane", " 4001 ").stderr


def test_an_events_text_stays_text_on_one_line(project, kafka, topic):
    kafka.produce(topic, [record(0, "\x1b[2J[bold]x", outcome="failed", step="s", error="a\nb\x9b\u202e")])
    assert project("audit").stdout == (
        "1970-01-01T00:00:00.000Z  orders  failed     \\x1b[2J[bold]x  orders/0@7  step: s  error: a\\nb\\x9b\\u202e\n"
    )


def test_a_pause_shows_its_origin(project, kafka, topic):
    kafka.produce(topic, [record(0, outcome="pause", origin="a query")])
    assert "origin: a query" in project("audit").stdout


def test_follow_prints_records_as_they_come(kafka, topic, workers):
    kafka.produce(topic, [record(time.time() - 7200, "stale"), record(time.time(), "early")], partition=0)
    follower = workers(command=[*SEMEL, "audit", "--follow", "--since", "1h"], env={"PYTHONUNBUFFERED": ""})
    until(lambda: "early" in follower.log)
    kafka.produce(topic, [record(time.time(), "later")], partition=2)
    until(lambda: "later" in follower.log)
    follower.terminate()
    follower.wait()
    assert len(follower.log.splitlines()) == 2


def test_a_closed_pipe_ends_quietly(project, kafka, topic):
    kafka.produce(topic, [record(n, str(n)) for n in range(5000)])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*SEMEL, "audit"], cwd=project.directory, **pipes) as process:
        assert b"completed" in process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
