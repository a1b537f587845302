"""`tombstones = "deliver"`, and `key_format`."""

import sqlite3
from contextlib import closing

import pydantic
import pytest

from semel import Unavailable
from semel.log import TopicPartition
from semel.steps import is_tombstone
from semel_processors import Emit, SqlUpsert
from tests.engine.rig import said, simulate, step

OPTIONS = {"key": ["kafka_key()", "position().offset"], "order_by": "kafka_key()", "tombstones": "deliver"}
PARSED = {"key": ["kafka_key().id", "position().offset"], "order_by": "kafka_key().id", "key_format": "json"}


def write(sim, *records):
    sim._world.log.write({TopicPartition("orders", 0): [(key, value, []) for key, value in records]})


def noting(*errors):
    async def call(event):
        if call.errors:
            raise call.errors.pop()
        call.seen.append((event.kafka_key, event.value, is_tombstone(event)))

    call.errors, call.seen = list(errors), []
    return call


def test_by_default_a_tombstone_is_skipped():
    with simulate(step("note", call := noting()), **OPTIONS | {"tombstones": "skip"}) as sim:
        write(sim, (b"a", None))
        sim.run()
        assert (call.seen, sim.outcomes()) == ([], ["skipped"])


@pytest.mark.parametrize("partitioned", [False, True])
def test_a_tombstone_reaches_the_steps_with_its_key(partitioned):
    with simulate(step("note", call := noting()), partitioned=partitioned, **OPTIONS) as sim:
        write(sim, (b"a", b'{"n": 1}'), (b"a", None), (b"a", b"null"))
        sim.run()
        assert call.seen == [("a", {"n": 1}, False), ("a", None, True), ("a", None, False)]


def test_a_stored_tombstone_is_not_taken_for_an_empty_value():
    call = noting(*[Unavailable("down")] * 10_000)
    with simulate(step("note", call), format="text", **OPTIONS) as sim:
        write(sim, (b"a", None), (b"a", b""))
        sim.run()
        assert len(sim.open_events()) == 2
        sim.crash(keep_disk=False)
        call.errors.clear()
        sim.run()
        assert call.seen == [("a", None, True), ("a", "", False)]


def test_a_tombstone_is_not_held_to_the_model():
    class Row(pydantic.BaseModel):
        n: int

    with simulate(step("note", call := noting()), model=Row, **OPTIONS) as sim:
        write(sim, (b"a", b'{"n": 1}'), (b"a", None), (b"a", b"null"))
        sim.run()
        assert [value for _, value, _ in call.seen] == [Row(n=1), None]
        assert sim.outcomes().count("invalid") == 1


def test_a_tombstone_deletes_its_row_and_is_emitted_as_one(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "rows.db")) as database:
        database.execute("CREATE TABLE rows (id INTEGER PRIMARY KEY, n INTEGER)")
        columns = {"id": "kafka_key().id", "n": "n"}
        save = SqlUpsert(
            f"sqlite:///{path}", table="rows", primary_key="id", columns=columns, delete_when="@ == `null`"
        )
        with simulate(("save", save, {}), ("copy", Emit("copy"), {}), **OPTIONS | PARSED) as sim:
            write(sim, (b'{"id": 1}', b'{"n":5}'), (b'{"id": 2}', b'{"n":6}'), (b'{ "id":1 }', None))
            sim.run()
            assert database.execute("SELECT * FROM rows").fetchall() == [(2, 6)]
            assert [each.value for each in sim.published("copy") if each.key == b"1"] == [b'{"n":5}', None]


def test_a_kafka_key_that_does_not_fit_its_format_is_invalid():
    with simulate(step("note", call := noting()), key_format="json") as sim:
        value = b'{"id": 1, "lane": "a"}'
        write(sim, (b"\0\0\0\0\1\2", value), (b"{", value), (None, value))
        sim.run()
        framed, broken = (each["reason"] for each in sim.audit() if each["outcome"] == "invalid")
        assert framed.startswith("its Kafka key: ") and 'Set key_format = "registry"' in framed
        assert broken.startswith("its Kafka key: it is not JSON")
        assert [key for key, *_ in call.seen] == [None]


def test_a_tombstone_with_no_key_of_its_own_is_invalid():
    with simulate(step("note", noting()), tombstones="deliver") as sim:
        write(sim, (b"a", None))
        sim.run()
        assert "a tombstone has no fields" in said(sim, None, "invalid")
