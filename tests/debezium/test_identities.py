"""Keys, lanes and positions, on what real Debezium sent."""

import json
from collections import defaultdict
from itertools import pairwise

import pytest

import semel
from semel.core.errors import ConfigError, Invalid
from semel.formats.debezium.envelope import Debezium
from semel.testing import Message, Simulation
from tests.debezium.recording import FORMATS, changes, load, reader

TABLES = [("postgres", "items"), ("postgres", "parts"), ("mysql", "items"), ("settings", "keyed")]


def in_order_sent(source, table, format="json"):
    recording = load(source)
    read = reader(recording, format)
    stages = (stage for title, stage in recording.stages.items() if title != "a compressed transaction")
    found = (read(record) for stage in stages for record in stage.records[table][format] if record.value)
    return sorted(found, key=lambda change: change["ts_ns"])


def run(*events, **options):
    """The events that reached a step, and the errors of those that did not."""
    app, seen = semel.App("shop", broker="localhost:9092"), []
    options = {"envelope": "debezium", "remember": "7d", "start": "earliest"} | options

    @app.pipeline("changes", topic="changes", **options).idempotent("see")
    async def see(event):
        seen.append((event.key, event.lane))

    with Simulation(app) as sim:
        sim.send(*events)
        sim.run()
        return seen, [record["reason"] for record in sim.audit() if record["outcome"] == "invalid"]


def messages(source, table, format="json"):
    return [Message(key, value, dict(headers)) for key, value, headers in load(source).records(table, format)]


@pytest.mark.parametrize(("source", "table"), TABLES)
def test_a_change_has_one_key_and_position_in_every_format(source, table):
    first, *others = ([(c.identity, c.position) for c in in_order_sent(source, table, each)] for each in FORMATS)
    assert first
    assert others == [first, first]


@pytest.mark.parametrize("source", ["postgres", "mysql"])
def test_records_share_a_key_only_if_debezium_sent_one_change_again(source):
    copies = defaultdict(list)
    for change in in_order_sent(source, "items"):
        copies[change.identity].append(change)
    again = [each for each in copies.values() if len(each) > 1]
    assert len(again) > 10
    for first, second in again:
        assert first["source"]["ts_ms"] == second["source"]["ts_ms"] and first["ts_ms"] + 500 < second["ts_ms"]
        assert (repr(first["after"]), first.position) == (repr(second["after"]), second.position)


def test_changes_that_share_an_lsn_reach_a_step_once_each():
    sent = in_order_sent("postgres", "items") + in_order_sent("postgres", "parts")
    ops = defaultdict(list)
    for change in {change.identity: change for change in sent}.values():
        ops[change["source"]["lsn"]].append(change["op"])
    assert {"rr", "cc", "dc", "tt"} <= {"".join(each[:2]) for each in ops.values()}
    seen, errors = run(*messages("postgres", "items"), *messages("postgres", "parts"))
    assert (len(seen), errors) == (sum(map(len, ops.values())), [])


@pytest.mark.parametrize(("source", "table"), TABLES[:3])
def test_positions_rise_with_each_change_of_a_row_and_each_truncate(source, table):
    stored, truncated, lifted = defaultdict(str), "", 0
    for change in {change.identity: change for change in in_order_sent(source, table)}.values():
        row = change.identity[1]
        position = change.position_over(stored[row])
        lifted += position != change.position
        assert position > max([truncated, *(stored.values() if change["op"] == "t" else [stored[row]])])
        stored[row] = position
        truncated = position if change["op"] == "t" else truncated
    assert truncated
    assert lifted == (6 if (source, table) == ("postgres", "items") else 0)


def test_a_transaction_open_across_one_snapshot_is_older_than_the_next():
    sent = in_order_sent("postgres", "items")
    first, second = (c for c in sent if c["source"]["snapshot"] == "first" and "null" in c["source"]["sequence"])
    change = next(change for change in sent if change["op"] == "u")
    assert change.position < first.position < change.position_over(first.position)
    assert change.position_over(second.position) == change.position
    assert second.position_over(change.position_over(first.position)) == second.position


def test_mysqls_file_numbers_gain_a_digit():
    sent = [change for change in in_order_sent("mysql", "items") if change["op"] == "u"]
    [(old, new)] = [(a, b) for a, b in pairwise(sent) if a["source"]["file"] != b["source"]["file"]]
    assert (old["source"]["file"], new["source"]["file"]) == ("binlog.999999", "binlog.1000000")
    assert old.position < new.position


def test_changes_in_a_compressed_mysql_transaction_share_keys_and_are_conflicts():
    records = load("mysql").stages["a compressed transaction"].records["items"]["json"]
    app = semel.App("shop", broker="localhost:9092")
    pipeline = app.pipeline("c", topic="c", envelope="debezium", remember="7d", start="earliest")
    pipeline.idempotent("see")(lambda event: None)
    with Simulation(app) as sim:
        sim.send(*(Message(key, value, {}) for key, value, _ in records))
        sim.run()
        assert sorted(sim.outcomes()) == ["completed"] * 3 + ["conflict"] * 6


# With no schema a decimal is base64 in the key and a number in the header.
@pytest.mark.parametrize(
    ("source", "table", "format"),
    [(*table, format) for table in TABLES[:3] for format in FORMATS if (table[1], format) != ("parts", "bare")],
)
def test_the_halves_of_a_changed_primary_key_name_each_other(source, table, format):
    moves = [(a, b) for a, b in pairwise(in_order_sent(source, table, format)) if a.moved_to or b.moved_from]
    assert moves
    for old, new in moves:
        assert (old.moved_to, new.moved_from, old.position) == (new.row_key, old.row_key, new.position)


def test_keys_lanes_positions_and_the_manifests_names_never_change():
    source = {"connector": "postgresql", "name": "pg", "schema": "public", "table": "t", "ts_ms": 255, "lsn": 16}
    binlog = {"connector": "mysql", "name": "my", "db": "shop", "table": "t", "file": "a.b.000010", "pos": 4, "row": 2}
    row = {"id": 7, "code": "a,b"}
    events = [
        {"op": "r", "after": row, "source": source | {"sequence": '[null,"16"]'}},
        {"op": "d", "before": row, "source": source | {"sequence": '["32","16"]'}},
        {"op": "t", "source": source},
        {"op": "u", "after": row, "source": binlog},
    ]
    options = {"primary_key": ["id", "code"]}
    assert sorted(run(*events, envelope={"type": "debezium", **options})[0]) == [
        (("public.t", "*", "t", "pg@16"), ("public.t", "*")),
        (("public.t", '7,"a,b"', "d", "pg@16"), ("public.t", '7,"a,b"')),
        (("public.t", '7,"a,b"', "r", "pg@16"), ("public.t", '7,"a,b"')),
        (("shop.t", '7,"a,b"', "u", "my@10:4:2"), ("shop.t", '7,"a,b"')),
    ]
    assert [Debezium(**options).open(event, None, None, None, ()).position for event in events] == [
        "0000000000000010.000000000ff.00000000000000000@000000000",
        "0000000000000020.~.00000000000000102@000000000",
        "0000000000000010.~.00000000000000101@000000000",
        "0000000a0000000000000004000000022@000000000",
    ]
    assert [each.definition for each in (*Debezium.key, *Debezium.order_by)] == ["<debezium change>", "<debezium row>"]


@pytest.mark.parametrize("format", FORMATS)
def test_primary_key_gives_what_the_kafka_key_does(format):
    recording = load("postgres")
    keyed, unkeyed = (
        reader(recording, format),
        reader(recording, format, primary_key=["token", "day", "price", "blob", "name"]),
    )
    for record in recording.records("parts", format):
        if record.value:
            one, other = keyed(record), unkeyed(record._replace(key=None))
            assert (one.identity, one.row_key) == (other.identity, other.row_key)


def test_a_long_primary_key_fits_in_a_key():
    value = json.loads(load("settings").records("keyless", "bare")[0].value)
    events = [value | {"after": {"code": "a" * 5000 + end}} for end in "xy"]
    seen, errors = run(*events, envelope={"type": "debezium", "primary_key": "code"})
    assert (len(seen), errors) == (2, [])


def test_a_table_with_no_key_needs_primary_key_or_a_key_of_the_pipelines_own():
    keyless = messages("settings", "keyless")
    [error] = run(*keyless)[1]
    assert 'primary_key = ["id"]' in error and "message.key.columns" in error
    assert "after.id is missing or null" in run(*keyless, envelope={"type": "debezium", "primary_key": "id"})[1][0]
    assert run(*keyless, key="after.code", order_by="source.table") == ([(("a",), ("keyless",))], [])
    with pytest.raises(ConfigError, match="primary_key: it is empty"):
        Debezium(primary_key=[])


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("source", "topic", "cause"),
    [
        ("settings", "heartbeat", "a heartbeat"),
        ("settings", "transaction", "a transaction's metadata"),
        ("settings", "message", "a logical decoding message"),
        ("mysql", "schema", "a change of schema"),
    ],
)
def test_a_record_that_is_no_change_is_named(source, topic, cause, format):
    with pytest.raises(Invalid, match=f"it is {cause}.* read only the tables'"):
        changes(load(source), topic, format)


def test_other_records_are_invalid_and_the_error_names_the_fix():
    good = json.loads(load("settings").records("keyless", "bare")[0].value)
    source = good["source"]
    for event, words in [
        ({"id": 1, "__op": "c", "__deleted": "false"}, "ExtractNewRecordState"),
        ([1], "not Debezium's envelope"),
        (good | {"op": ["c"]}, "not Debezium's envelope"),
        (good | {"op": "u", "before": {"code": "b"}}, 'the update changes "code"'),
        (good | {"after": None}, "not Debezium's envelope"),
        (good | {"source": source | {"connector": "oracle"}}, "PostgreSQL, MySQL or MariaDB"),
        (good | {"source": source | {"lsn": None, "sequence": None}}, "no position"),
        (good | {"source": source | {"lsn": "0/16"}}, "not as Debezium writes it"),
        (good | {"source": source | {"table": None}}, "not as Debezium writes it"),
        ({"schema": {"fields": [1]}, "payload": good}, "its schema is not"),
    ]:
        seen, [error] = run(event, envelope={"type": "debezium", "primary_key": "code"})
        assert not seen and words in error
