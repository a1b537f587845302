"""What makes two deliveries one event: missing keys, unstable ones, conflicts, and whose keys they are."""

import pytest

from tests.faults.rig import once

HANDLER = "from tests.faults.handlers import deliver as {}\n"


@pytest.fixture(scope="module")
def app(module_rig):
    """Two runs, the second on an empty disk."""
    rig = module_rig

    def case(name, key, *values, **options):
        rig.pipeline(name, rig.unsafe(name, "any"), key=key, **options)
        rig.send(name, *values)

    case("missing", "order_id", {"sku": "a"}, {"sku": "b"})
    case("header", "header('X-Delivery')", {"body": "a"}, {"body": "b"})
    rig.send("header", {"body": "c"}, headers={"X-Delivery": "d1"})
    case("zero", ["shop", "n"], {"shop": "x", "n": 0}, {"shop": "x"})
    case("part", ["msg_id", "ts"], {"ts": 5, "text": "a"}, {"ts": 5, "text": "b"})
    case("order", "fingerprint(@)", '{"a":1,"b":{"x":2,"y":3}}', '{"b":{"y":3,"x":2},"a":1}')
    case("spacing", "fingerprint(@)", '{"a":[1,2]}', '{\n  "a": [\n    1,\n    2\n  ]\n}\n', compare="@")
    case("large", "id", {"id": 2**53}, {"id": 2**53 + 1}, {"id": 2**70}, {"id": 2**70 + 1})
    case("seven", "id", '{"id":7}', '{"id":"7"}')
    case("hours", "id", '{"id":"h1","hours":8}', '{"id":"h1","hours":8.0}', compare="@")
    case("amount", "id", {"id": "o-9", "amount": 10}, {"id": "o-9", "amount": 12}, compare="amount")
    case("joined", ["a", "b"], {"a": "a1", "b": "23"}, {"a": "a12", "b": "3"})
    case("many", "id", *({"id": id} for id in range(5)))
    for name in ("mail", "bill"):
        rig.pipeline(name, rig.keyed(name))
        rig.send_ids(name, ["k1", "k1"])
    (rig.directory / "old_module.py").write_text(HANDLER.format("old_name"))
    step = {"name": "call", "type": "python", "kind": "unsafe", "function": "old_module:old_name"}
    rig.pipeline("renamed", step)
    k1 = {"id": "k1", "url": f"{rig.sink.url}/renamed/k1"}
    rig.send("renamed", k1)
    rig.run()

    rig.lose()
    (rig.directory / "old_module.py").unlink()
    (rig.directory / "new_module.py").write_text(HANDLER.format("new_name"))
    step["function"] = "new_module:new_name"
    rig.send("renamed", k1)
    rig.send("seven", '{"id":7.0}', '{"id":"7"}', '{"id":7}')
    rig.send("hours", '{"hours":8e0,"id":"h1"}')
    rig.send("amount", {"id": "o-9", "amount": 13}, {"id": "o-9", "amount": 10})
    rig.send_ids("many", range(8))
    rig.run()
    return rig


def bodies(app, pipeline):
    return [call.json for call in app.calls(pipeline)]


def reasons(app, pipeline):
    return [record["reason"] for record in app.audit(pipeline, "invalid")]


@pytest.mark.parametrize(
    ("pipeline", "part"),
    [
        ("missing", "order_id"),  # aws-powertools/powertools-lambda-python#2465
        ("part", "msg_id"),  # elastic/integrations#9048
    ],
)
def test_events_that_lack_a_part_of_the_key_are_each_refused(app, pipeline, part):
    assert app.calls(pipeline) == []
    assert app.outcomes(pipeline) == {"invalid": 2}
    assert all(part in reason for reason in reasons(app, pipeline))


def test_events_without_their_id_header_do_not_share_a_key(app):
    # aws-powertools/powertools-lambda-typescript#1501
    assert bodies(app, "header") == [{"body": "c"}]
    assert app.outcomes("header") == {"invalid": 2, "completed": 1}
    assert all("X-Delivery" in reason for reason in reasons(app, "header"))


def test_zero_is_a_part_and_a_missing_one_is_named(app):
    # aws-powertools/powertools-lambda-java#1419
    assert bodies(app, "zero") == [{"shop": "x", "n": 0}]
    [reason] = reasons(app, "zero")
    assert '"n"' in reason


@pytest.mark.parametrize(
    "pipeline",
    [
        "order",  # aws-powertools/powertools-lambda-python#638
        "spacing",  # aws-powertools/powertools-lambda-python#657
    ],
)
def test_one_object_written_in_two_ways_is_one_event(app, pipeline):
    assert len(app.calls(pipeline)) == 1
    assert app.outcomes(pipeline) == {"completed": 1, "duplicate": 1}


def test_large_ids_keep_every_digit(app):
    # redpanda-data/connect#530
    assert sorted(body["id"] for body in bodies(app, "large")) == [2**53, 2**53 + 1, 2**70, 2**70 + 1]


def test_a_number_and_its_text_are_one_key_before_and_after_recovery(app):
    # mkuklis/depot.js#7
    assert bodies(app, "seven") == [{"id": 7}]
    assert app.outcomes("seven") == {"completed": 1, "duplicate": 4}


def test_eight_and_eight_point_zero_are_no_conflict(app):
    # erpipe-org/mcp-odoo#48
    assert len(app.calls("hours")) == 1
    assert app.outcomes("hours") == {"completed": 1, "duplicate": 2}


def test_other_content_under_one_key_is_a_conflict_and_is_kept(app):
    # stripe/stripe-ruby#503
    assert bodies(app, "amount") == [{"id": "o-9", "amount": 10}]
    assert app.outcomes("amount") == {"completed": 1, "conflict": 2, "duplicate": 1}
    assert [letter.json["amount"] for letter in app.dead_letters("amount")] == [12, 13]


def test_parts_do_not_run_together(app):
    # dlt-hub/dlt#4274
    assert sorted(body["a"] for body in bodies(app, "joined")) == ["a1", "a12"]


def test_new_keys_neither_push_out_old_ones_nor_stop_the_pipeline(app):
    # n8n-io/n8n#38475
    assert sorted(body["id"] for body in bodies(app, "many")) == list(range(8))
    assert app.outcomes("many") == {"completed": 8, "duplicate": 5}


def test_renaming_a_handler_and_its_module_keeps_the_keys(app):
    # aws-powertools/powertools-lambda-python#5897
    assert app.effects("renamed") == once(["k1"])
    assert app.outcomes("renamed") == {"completed": 1, "duplicate": 1}


def test_two_pipelines_each_apply_the_same_key_once(app):
    # aws-powertools/powertools-lambda-typescript#5707. The sink would drop the second if they shared its header.
    assert app.effects("mail") == app.effects("bill") == once(["k1"])
    assert len(app.calls("mail")) == len(app.calls("bill")) == 1
