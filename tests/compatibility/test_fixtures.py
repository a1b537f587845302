"""The real engine, on what an earlier release left behind. generate.py tells the story."""

import json
import shutil

import pytest

from semel.core.manifest import FORMAT
from semel.ledger import formats
from semel.operations.audit import Selection, read_audit
from semel.testing import views
from tests.compatibility.shop import FIXTURES, Shop, order
from tests.repartition.yard import set_partitions

FOLDERS = sorted(FIXTURES.iterdir())


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


@pytest.fixture
def facts(folder):
    return json.loads((folder / "facts.json").read_text())


@pytest.fixture(params=["changelogs", "rocksdb"])
def shop(request, folder, facts, tmp_path):
    with Shop(tmp_path / "disk", now=facts["now"] + 120) as shop:
        shop.load(folder / "topics.jsonl")
        set_partitions(shop, None)
        if request.param == "rocksdb":
            shutil.copytree(folder / "rocksdb", tmp_path / "disk")
            # With no changelog to fall back on, a copy that was wiped or misread shows.
            for pipeline in ("orders", "notes"):
                for records in shop.log.records(shop.settings.seen_topic(pipeline)).values():
                    records.clear()
        shop.run()
        yield shop


def called(shop, id):
    return [step for step, calls in shop.calls.items() for call in calls if call.key[-1] == id]


def call_of(shop, step, id):
    [call] = [call for call in shop.calls[step] if call.key[-1] == id]
    return call


def test_the_current_format_has_fixtures_with_every_kind_of_record(tmp_path):
    with Shop(tmp_path) as shop:
        shop.load(max(FIXTURES.glob(f"format-{FORMAT}*")) / "topics.jsonl")
        changelogs = [topic for topic in shop.log._topics if topic.endswith("-changelog")]
        kinds = {key[:1] for topic in changelogs for key in views.table(shop.log, topic)}
        statuses = {event.status for event in shop.open_events()}
    known = {value for value in vars(formats).values() if isinstance(value, bytes) and len(value) == 1}
    assert kinds == known | {*formats.SCRUB}
    assert statuses == {"received", "processing", "failed", "in_doubt", "held"}


def test_old_keys_are_duplicates_and_their_content_is_still_compared(shop):
    shop.send(order("done", "Zoë"), order("done", "Zoë", total=11), order("discarded"), pipeline="orders")
    shop.send({"id": "naïve ✓", "lane": "a"}, {"id": 7.5, "lane": 1}, pipeline="notes")
    shop.run()
    assert shop.outcomes("done")[-2:] in (["duplicate", "conflict"], ["conflict", "duplicate"])
    assert [shop.outcomes(key)[-1] for key in ("discarded", ("a", "naïve ✓"), (1, 7.5))] == ["duplicate"] * 3
    assert called(shop, "done") == called(shop, "discarded") == called(shop, "naïve ✓") == called(shop, "7.5") == []


def test_lane_state_and_once_per_are_remembered(shop):
    shop.send(order("lower", "Zoë", version=4), order("same", "Zoë", invoice="done", version=6), pipeline="orders")
    shop.send(order("twin", "Zoë", title="Storm damages northern tower, harbour bridge closes"), pipeline="orders")
    shop.run()
    assert called(shop, "lower") == []
    assert called(shop, "same") == ["save", "charge"]
    assert shop.status("twin", pipeline="orders") == "held"


def test_a_keyed_call_that_was_cut_off_is_made_again_with_its_key_and_results(shop, facts):
    assert called(shop, "charging") == ["charge", "email"]
    call = call_of(shop, "charge", "charging")
    assert call.idempotency_key == facts["idempotency_keys"]["charge"]["charging"]
    assert (call.results["save"], call.value) == ({"save": "charging"}, order("charging"))
    assert call.headers == {"trace": "t-1"}


def test_stuck_events_stay_so_and_an_unsafe_call_that_was_cut_off_is_in_doubt(shop):
    left = {event.key[-1]: (event.status, event.step) for event in shop.open_events() if event.pipeline != "carts"}
    assert left.pop("paused")[0] in ("received", "processing")
    assert left == {
        "failed": ("failed", "charge"),
        "queued": ("received", None),
        "held": ("held", "charge"),
        "doubted": ("in_doubt", "email"),
        "mailing": ("in_doubt", "email"),
        "aside": ("failed", "file"),
    }
    assert [called(shop, id) for id in [*left, "paused"]] == [[]] * 7


def test_decisions_resume_each_event_at_its_step(shop, facts):
    shop.retry("failed", pipeline="orders")
    shop.retry(("a", "aside"), pipeline="notes")
    shop.release("held", pipeline="orders")
    shop.resolve("doubted", done=True, pipeline="orders")
    shop.resolve("mailing", done=False, pipeline="orders")
    shop.resume(tag="fax")
    shop.run()
    assert [event for event in shop.open_events() if event.pipeline != "carts"] == []
    assert {id: called(shop, id) for id in ("failed", "queued", "held", "doubted", "mailing", "paused", "aside")} == {
        "failed": ["charge", "email"],
        "queued": ["save", "charge", "email"],
        "held": ["email"],
        "doubted": [],
        "mailing": ["email"],
        "paused": ["fax"],
        "aside": ["file"],
    }
    assert [call.key[-1] for call in shop.calls["email"] if call.value["lane"] == "failed"] == ["failed", "queued"]
    mail = call_of(shop, "email", "mailing")
    assert mail.results["charge"] == {"charge": "mailing"}
    assert mail.idempotency_key == facts["idempotency_keys"]["email"]["mailing"]


def test_a_waiting_decision_and_a_waiting_lane_record_are_carried_out(shop):
    assert called(shop, "released") == ["email"]
    assert called(shop, "routed") == ["save", "charge", "email"]
    assert call_of(shop, "save", "routed").headers == {"trace": "t-2"}


def test_an_event_that_waited_for_an_outage_runs(shop, facts):
    assert called(shop, "waiting") == ["file"] * ("waiting" in facts["idempotency_keys"]["file"])


def test_a_parked_event_runs_at_the_end_of_its_burst(shop, facts):
    shop.advance("10m")
    assert shop.calls["nudge"] == []
    shop.advance("10m")
    assert [call.key for call in shop.calls["nudge"]] == [("cart-2",)] * ("nudge" in facts["idempotency_keys"])


def test_a_rerun_goes_on_and_an_erasure_and_a_dismissal_hold(shop, facts):
    repaired = "count" in facts["idempotency_keys"]
    shop.resume(pipeline="stock")
    shop.send({"id": "private", "lane": "ann"}, pipeline="stock")
    shop.run()
    assert [call.key[0] for call in shop.calls["count"]] == (["s1", "s2", "s3"] if repaired else ["private"])
    assert shop.list_letters(pipeline="stock") == []


def test_a_schedule_goes_on_from_its_mark(shop):
    shop.serve("ticks", 1)
    shop.run()
    assert [call.key[0] for call in shop.calls["tick"]][:2] == ["2026-01-01T00:02:00Z", "2026-01-01T00:03:00Z"]


def test_a_feed_goes_on_from_its_mark(shop):
    shop.serve("news", 1, ["urn:backlog", "urn:new"])
    shop.run()
    assert [call.key for call in shop.calls["post"]] == [("urn:new",)]


def test_old_audit_records_are_read_and_new_ones_have_their_fields(shop):
    async def story(key):
        return [record async for record in read_audit(shop.log, shop.settings, Selection(key=key))]

    old, new = shop.wait(story("done")), shop.wait(story("routed"))
    assert old[-1]["outcome"] == new[-1]["outcome"] == "completed"
    assert {name: type(new[-1].get(name)) for name in old[-1]} == {name: type(each) for name, each in old[-1].items()}
