"""Rows that a database refuses, and changes that come late, twice or in part. On PostgreSQL and on SQLite."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

import psycopg
import pytest

BODY = "a long text " * 1000
CASES = {
    "nul": [{"id": 1, "name": "a"}, {"id": 2, "name": "a\0b"}, {"id": 3, "name": "c"}],
    "type": [{"id": 1, "qty": 1}, {"id": 2, "qty": "many"}, {"id": 3, "qty": 3}],
    "nick": [{"id": 2, "nick": "z"}],
    "tombstone": [{"id": 1, "qty": 1}, None, {"id": 2, "qty": 2}],
    "batch": [{"id": 5, "qty": 1}, {"id": 5, "qty": 2}],
    "version": [{"id": 3, "qty": 8, "name": "new"}, {"id": 3, "qty": 6, "name": "old"}],
    "partial": [{"id": 1, "name": "renamed", "body": "__debezium_unavailable_value"}],
    "orphan": [{"id": 1, "name": "renamed", "body": "__debezium_unavailable_value"}],
}
COLUMNS = {"id": "integer PRIMARY KEY", "name": "text", "qty": "integer", "nick": "text UNIQUE", "body": "text"}


@pytest.fixture(scope="module")
def databases(module_rig, postgres):
    rig, file = module_rig, module_rig.directory / "shop.db"
    postgres.start()
    urls = {"postgres": postgres.create_database(), "sqlite": f"sqlite:///{file}"}
    with (
        psycopg.connect(urls["postgres"], autocommit=True) as server,
        closing(sqlite3.connect(file, isolation_level=None)) as local,
    ):
        connections = {"postgres": server, "sqlite": local}
        for database, connection in connections.items():
            for case, events in CASES.items():
                # Each table has only the columns of its case, as a second unique index changes how it is written.
                names = [name for name in COLUMNS if name in events[0]]
                connection.execute(f"CREATE TABLE t_{case} ({', '.join(f'{n} {COLUMNS[n]}' for n in names)})")
                step = {"name": "save", "type": "sql_upsert", "url": urls[database], "table": f"t_{case}"}
                step |= {"primary_key": ["id"], "columns": {name: name for name in names}}
                step |= {"version": "qty"} if case == "version" else {}
                rig.pipeline(f"{database}_{case}", step, key="fingerprint(@)", order_by="id", partitioned=True)
                rig.send(f"{database}_{case}", *events)
            connection.execute("INSERT INTO t_nick VALUES (1, 'z')")
            connection.execute(f"INSERT INTO t_partial VALUES (1, 'first', '{BODY}')")
        rig.run()
        yield connections


@pytest.fixture(params=["postgres", "sqlite"])
def result(request, module_rig, databases):
    def of(case):
        pipeline = f"{request.param}_{case}"
        return SimpleNamespace(
            rows=databases[request.param].execute(f"SELECT * FROM t_{case} ORDER BY id").fetchall(),
            audit=module_rig.audit(pipeline),
            committed=module_rig.committed(pipeline),
            parked=[letter.json for letter in module_rig.dead_letters(pipeline)],
        )

    return of


def only_error(found):
    """The one event that did not complete failed at once, with this error."""
    [record] = [record for record in found.audit if record["outcome"] not in ("completed", "step_done")]
    assert (record["outcome"], record["attempt"]) == ("failed", 1)
    return record["error"]


def test_a_row_with_a_nul_character_is_parked_alone(result):
    # confluentinc/kafka-connect-jdbc#1216
    found = result("nul")
    assert found.rows == [(1, "a"), (3, "c")]
    assert found.parked == [CASES["nul"][1]]
    assert "NUL" in only_error(found)


def test_text_for_an_integer_column_is_parked_alone(result):
    # robinhood/faust#586
    found = result("type")
    assert found.rows == [(1, 1), (3, 3)]
    assert found.parked == [CASES["type"][1]]
    assert "qty" in only_error(found)


def test_a_clash_on_another_unique_column_leaves_the_other_row_alone(result):
    # confluentinc/kafka-connect-jdbc#575
    found = result("nick")
    assert found.rows == [(1, "z")]
    assert "unique" in only_error(found).lower()


def test_a_tombstone_is_an_audited_skip(result):
    # robinhood/faust#439
    found = result("tombstone")
    assert found.rows == [(1, 1), (2, 2)]
    assert [record["source"]["offset"] for record in found.audit if record["outcome"] == "skipped"] == [1]
    assert found.committed == {0: 3}


def test_the_later_of_two_changes_in_one_batch_wins(result):
    # artiomchi/FlexLabs.Upsert#75
    found = result("batch")
    assert (found.rows, found.parked) == ([(5, 2)], [])


def test_an_older_version_does_not_overwrite_a_newer_one(result):
    # confluentinc/kafka-connect-jdbc#1016
    found = result("version")
    assert (found.rows, found.parked, found.committed) == ([(3, "new", 8)], [], {0: 2})


def test_the_stand_in_for_an_unchanged_column_keeps_its_value(result):
    # confluentinc/kafka-connect-jdbc#1242
    assert result("partial").rows == [(1, "renamed", BODY)]


def test_the_stand_in_is_not_stored_in_a_new_row(result):
    found = result("orphan")
    assert (found.rows, found.parked) == ([], CASES["orphan"])
