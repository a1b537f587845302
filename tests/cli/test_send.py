import json
from collections import defaultdict

import pytest


def lines(events):
    return "".join(json.dumps(event) + "\n" for event in events)


def test_each_lane_stays_in_order_on_the_partition_that_kafkas_own_producer_picks(project, kafka, name):
    project.configure(kafka.address, app="partitions = 3", pipeline='key = "id"\norder_by = "customer"')
    events = [{"id": n, "customer": f"kö{n % 20}", "note": "x" * 5000} for n in range(500)]
    done = project("send", "orders", "-", "--times", 2, input=lines([*events, {"no": "id"}]))
    assert f'Sent 501 events 2 times to the topic "{name}".\n1 of them will be invalid.' in done.stdout

    messages, lanes = kafka.read(name), defaultdict(list)
    for message in messages:
        lanes[message.key].append(message.json)
    assert lanes.pop(None) == [{"no": "id"}] * 2
    assert lanes == {f"kö{n}".encode(): events[n::20] * 2 for n in range(20)}
    theirs = kafka.create(f"{name}-theirs", 3)
    kafka.produce(theirs, list(lanes), key=lambda _, value: value, partitioner="murmur2")
    assert {(m.key, m.partition) for m in messages if m.key} == {(m.key, m.partition) for m in kafka.read(theirs)}


def test_no_kafka_key_is_made_up_for_a_pipeline_that_reads_it(project, kafka, name):
    project.configure(kafka.address, app="partitions = 1", pipeline='key = "kafka_key() || id"\norder_by = "customer"')
    project("send", "orders", project.write("orders.csv", "id;customer\n1;ann\n2;ann\n"))
    assert [(message.key, message.json["id"]) for message in kafka.read(name)] == [(None, "1"), (None, "2")]


@pytest.mark.parametrize(
    ("last", "settings", "message"),
    [
        ('{"id": 3,', {}, "orders.jsonl, line 3"),
        (json.dumps({"id": 3, "note": "x" * 2000}), {"max_message_bytes": 2000}, "event 3 needs 2,104 bytes"),
        ("{}", {"cleanup_policy": "compact"}, "event 3 has no Kafka key"),
    ],
    ids=["broken", "too large", "keyless"],
)
def test_a_fault_in_the_last_event_sends_nothing(project, kafka, name, last, settings, message):
    kafka.create(name, **settings)
    project.configure(kafka.address)
    file = project.write("orders.jsonl", lines([{"id": 1}, {"id": 2}]) + last)
    assert message in project("send", "orders", file, code=1).stderr
    assert kafka.read(name) == []


def test_an_empty_file_is_said_and_starts_no_broker(project):
    project.configure()
    assert "holds no events" in project("send", "orders", project.write("orders.jsonl", "\n")).stdout
    assert not (project.directory / ".semel" / "broker" / "data").exists()


def test_no_topic_is_made_where_that_is_forbidden(project, kafka, name):
    project.configure(kafka.address, app="create_topics = false")
    assert "create_topics is false" in project("send", "orders", "-", input='{"id": 1}', code=2).stderr
    assert name not in kafka.topics()
