import json
import sqlite3
from contextlib import closing

import psycopg
import pytest

from semel.core.errors import ConfigError
from semel.operations.audit import Selection, read_audit
from semel.operations.decisions import Decision, decide
from semel.operations.selection import Selector
from semel.testing import Simulation
from tests.operations.simulated import Desk, shop, show
from tests.support.workers import ROOT

ANN, BOB, EVE = "ann@example.com", "bob@example.com", "eve@example.com"


def test_hashed_keys_never_reach_the_audit_and_commands_still_find_them():
    with Desk(shop(app={"hash_keys": "a secret of some length"})) as desk:
        arguments = desk.log, desk.settings, desk.pipeline
        desk.wait(desk.adoption().from_keys(lambda: [(EVE,)]))
        desk.broken = {BOB}
        desk.publish_ids([ANN, ANN, BOB, EVE])
        desk.run()
        desk.thaw()
        [answer] = desk.wait(decide(*arguments, Selector([(BOB,)]), Decision("discard")))
        assert (answer.key, answer.outcome) == ((BOB,), "applied")

        async def selected(key):
            return [r["outcome"] async for r in read_audit(desk.log, desk.settings, Selection(key=key))]

        story = desk.wait(show(*arguments, (BOB,))).records
        assert [record["outcome"] for record in story] == ["failed", "discard"] == desk.outcomes(BOB)
        assert desk.wait(selected(BOB)) == desk.wait(selected(story[0]["key"][0])) == ["failed", "discard"]
        assert {"adopted", "duplicate", "completed", "step_done"} < set(desk.outcomes())
        assert "example.com" not in json.dumps(desk.audit())


def test_a_mistyped_outcome_is_refused():
    with pytest.raises(ConfigError, match='Did you mean "in_doubt"'):
        Selection(outcomes=["replay", "retry", "indoubt"])


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_audit_to_sql_keeps_one_row_for_each_record_however_often_it_is_replayed(kind, request, tmp_path, monkeypatch):
    with Desk(shop()) as desk:
        desk.pause(tag="outreach")
        desk.publish({"id": 1}, {"id": "a\0b"}, b"{")
        desk.run()
        records = desk.audit() * 2  # equal content is no reason to share a row
    file = tmp_path / "audit.db"
    url = f"sqlite:///{file}" if kind == "sqlite" else request.getfixturevalue("database_url")
    monkeypatch.setenv("DATABASE_URL", url)
    with closing(sqlite3.connect(file) if kind == "sqlite" else psycopg.connect(url, autocommit=True)) as database:
        database.execute((ROOT / "config" / "audit-to-sql.sql").read_text())
        with Simulation(ROOT / "config" / "audit-to-sql.toml") as trail:
            trail.send(*records)
            trail.crash("after_effect", "keep", keep_disk=False)
            trail.run()
            trail.replay()
            trail.run()
        rows = database.execute("SELECT record, outcome, operator FROM audit ORDER BY audit_offset").fetchall()
    assert [(json.loads(text), *rest) for text, *rest in rows] == [(r, r["outcome"], r.get("by")) for r in records]
