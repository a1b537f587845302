"""`sql_mirror` in the engine: holds, waits and bad values, and the contract of every step."""

import dataclasses
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import pytest

from semel import App, ConfigError
from semel.testing import Simulation, StepContract
from semel_processors import SqlMirror
from tests.mirror.source import Source
from tests.support.database import Database

ITEMS = "CREATE TABLE items (id bigint PRIMARY KEY, name text CHECK (name <> 'bad'), body text, notes text)"


@pytest.fixture
def target(tmp_path):
    target = Database(f"sqlite:///{tmp_path}/shop.db")
    target(ITEMS)
    return target


@pytest.fixture
def sim(target):
    app = App("shop", broker="embedded")
    items = app.pipeline("items", topic="items", envelope="debezium", remember="7d", start="earliest")
    items.step("mirror", SqlMirror(target.url, table="items"), attempts=2)
    with Simulation(app) as sim:
        yield sim


def send(sim, *records):
    for record in records:
        sim.send(record.value, key=record.key, headers=record.headers)


@pytest.mark.parametrize(("decision", "left"), [("release", [(2,)]), ("discard", [(1,), (2,)])])
def test_a_held_truncate_is_applied_by_a_release_that_outlasts_a_crash(sim, target, decision, left):
    source = Source()
    send(sim, source.insert(id=1), source.truncate(), source.insert(id=2))
    sim.run()
    [held] = sim.open_events()
    assert (held.status, target("SELECT id FROM items")) == ("held", [(1,), (2,)])
    sim.pause()
    getattr(sim, decision)(held.key)
    sim.run()
    sim.crash()
    sim.resume()
    sim.run()
    assert (sim.open_events(), target("SELECT id FROM items")) == ([], left)


@pytest.mark.parametrize("before", ["insert", "delete", "truncate"])
@pytest.mark.parametrize("after", ["insert", "delete"])
def test_a_change_from_a_log_that_has_started_again_fails_where_an_old_one_is_passed_over(sim, target, before, after):
    source, restarted = Source(), Source(lsn=10)
    old = source.insert(id=1)
    source.time, restarted.time = 1_000_000, 2_000_000
    send(
        sim,
        source.truncate() if before == "truncate" else source.delete(1) if before == "delete" else source.insert(id=1),
    )
    sim.run()
    for held in sim.open_events():
        sim.release(held.key)
    sim.run()
    rows = target("SELECT * FROM items")
    send(sim, old)
    sim.run()
    assert sim.open_events() == []

    made = restarted.insert(id=1, name="new")
    send(sim, made if after == "insert" else restarted.delete(1))
    sim.run()
    [failed] = sim.open_events()
    assert "that log has started again" in failed.error
    assert target("SELECT * FROM items") == rows


def test_a_new_key_waits_for_its_old_one_however_long_and_holds_up_no_other_row(sim, target):
    source = Source()
    made, (delete, create) = source.insert(id=1, body="large"), source.update(1, id=2)
    send(sim, create, source.update(2, name="b"), source.insert(id=3))
    sim.run(patience="3m")
    assert target("SELECT id FROM items") == [(3,)]
    assert "the delete of its old key has yet to come" in sim.open_events()[0].error
    assert "failed" not in sim.outcomes()
    assert sim.outcomes().count("retrying") == 1
    send(sim, made, delete)
    sim.advance("2m")
    assert (sim.open_events(), target("SELECT * FROM items ORDER BY id")) == ([], source.contents())


def test_a_wait_behind_a_failure_lets_the_worker_go_idle_and_ends_with_that_failure(sim, target):
    source = Source()
    send(sim, source.insert(id=1, body="large"), source.update(1, name="bad"), *source.update(1, id=2, name="good"))
    began = sim.now
    sim.run(patience="1h")
    assert sim.now - began < timedelta(seconds=10)
    [failed] = [event for event in sim.open_events() if event.status == "failed"]
    [waiting] = [event for event in sim.open_events() if event.error and event != failed]
    assert (waiting.step, waiting.status) == ("mirror", "processing")
    assert "`semel list` shows the failed" in waiting.error

    sim.advance("10m")
    sim.stop()
    sim.discard(failed.key)
    began = sim.now
    sim.run()
    assert (sim.open_events(), target("SELECT * FROM items")) == ([], source.contents())
    assert sim.now - began < timedelta(seconds=10)


def test_a_row_that_changes_its_key_again_and_again_takes_a_few_calls_for_each(sim, target, monkeypatch):
    calls, edits = [], SqlMirror._edits
    monkeypatch.setattr(SqlMirror, "_edits", lambda step, events: calls.append(1) or edits(step, events))
    source = Source()
    source.insert(id=0, body="large")
    for n in range(100):
        source.update(n, id=n + 1)
    send(sim, *source.log[2:])
    sim.run()
    sim.advance("3m")
    calls.clear()
    began = sim.now
    send(sim, *source.log[:2])
    sim.run()
    assert (sim.open_events(), target("SELECT * FROM items")) == ([], source.contents())
    assert len(calls) < 400
    assert sim.now - began < timedelta(seconds=30)


def test_a_mirror_refuses_to_have_failures_set_aside(target):
    app = App("shop", broker="embedded")
    items = app.pipeline("items", topic="items", envelope="debezium", remember="7d", on_failure="continue")
    items.step("mirror", SqlMirror(target.url, table="items"))
    with pytest.raises(ConfigError, match="Remove on_failure"), Simulation(app) as sim:
        sim.run()


def test_a_tombstone_deletes_nothing_since_one_that_is_sent_again_looks_like_one_that_compaction_left(sim, target):
    source = Source()
    source.insert(id=1), source.insert(id=2)
    compacted, delete, again = source.delete(1), source.delete(2), source.insert(id=2)
    send(sim, *source.log[:2], compacted._replace(value=None))
    for _ in range(2):  # the connector restarts, and the ledger drops all but the tombstone
        send(sim, delete, delete._replace(value=None), again)
        sim.run()
    assert target("SELECT id FROM items ORDER BY id") == [(1,), (2,)]


def test_all_keys_change_at_once(sim, target):
    source = Source()
    for n in range(40):
        source.insert(id=n, body=f"large {n}")
    for n in reversed(range(40)):
        source.update(n, id=n + 1)
    send(sim, *source.log)
    sim.run()
    assert (sim.open_events(), target("SELECT * FROM items ORDER BY id")) == ([], source.contents())


def test_a_bad_value_fails_alone(sim, target):
    source = Source()
    send(sim, *(source.insert(id=n, name="bad" if n == 5 else "good") for n in range(20)))
    sim.run()
    assert [event.status for event in sim.open_events()] == ["failed"]
    assert target("SELECT count(*) FROM items") == [(19,)]


class Enveloped(SqlMirror):
    """The contract's pipeline has no envelope, so this makes a change of each event."""

    async def open(self, context):
        await super().open(dataclasses.replace(context, envelope="debezium"))

    async def run_batch(self, events):
        await super().run_batch(list(map(self._change, events)))

    def preview(self, event):
        return super().preview(self._change(event))

    def _change(self, event):
        return Source().insert(id=event.value["id"]).event(*event.owner)


class TestSqlMirror(StepContract):
    @pytest.fixture(autouse=True, params=["sqlite", "postgres"])
    def _serve(self, request, tmp_path):
        self.server = request.getfixturevalue("postgres") if request.param == "postgres" else None
        self.db = Database(request.getfixturevalue("database_url") if self.server else f"sqlite:///{tmp_path}/shop.db")
        self.db(ITEMS)

    def step(self):
        return Enveloped(self.db.url, table="items")

    def effects(self):
        return len(self.db("SELECT id FROM items"))

    def reset(self):
        self.db("DELETE FROM items")

    @contextmanager
    def receiver_down(self):
        if self.server:
            self.server.stop()
            yield
            self.server.start()
        else:
            moved = Path(self.db.path).rename(f"{self.db.path}.away")
            yield
            moved.rename(self.db.path)


def test_a_rerun_writes_each_row_again_and_revives_none(sim, target):
    source = Source()
    first = source.insert(id=1, name="old")
    send(sim, first, source.insert(id=2, name="two"), source.truncate(), source.insert(id=1, name="new"))
    sim.run()
    sim.release(sim.open_events()[0].key)
    sim.run()
    target("UPDATE items SET name = 'spoilt'")
    sim.rerun("mirror")
    sim.run()
    assert (target("SELECT id, name FROM items"), sim.open_events()) == ([(1, "new")], [])
