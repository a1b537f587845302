"""Targets that later events of the same step would not bring up to date."""

import asyncio
import json
import sqlite3
from contextlib import nullcontext

import pydantic
import pytest

from semel import ConfigError
from semel.testing import Simulation
from semel_processors import Emit, HttpDelete, HttpPut, Sql
from tests.engine.rig import app_of, step
from tests.repair.rig import Shop, delayed_rerun, order


class Counted(pydantic.BaseModel):
    count: int


def test_a_put_does_not_bring_back_what_another_step_has_deleted():
    with Shop() as shop:
        remove = step("remove", lambda event: shop.rows.pop(event.value["lane"], None), when="gone")
        shop.deploy(shop.app(("save", {"when": "!gone"}), remove))
        placed = shop.live(order("a0", gone=False))
        shop.live(order("a1", gone=True))
        with pytest.raises(ConfigError, match='"save" may undo what "remove" has written, without --step remove'):
            shop.rerun("save", until=placed)
        assert shop.rerun("save", "remove", until=placed) == {"save": 1, "remove": 1}
        shop.run()
        assert (shop.saves, shop.rows) == (["a0", "a0"], {})


def test_steps_with_different_targets_are_rerun_apart():
    put, delete = HttpPut("http://crm.test/{lane}"), HttpDelete("http://cache.test/{lane}")
    with Simulation(app_of(("put", put, {"when": "!gone"}), ("delete", delete, {"when": "gone"}))) as sim:
        sim.replace("put")
        sim.replace("delete")
        sim.send(order("a0", gone=False))
        sim.run()
        assert sim.rerun("put") == {"put": 1}


def test_a_statement_overwrites_a_later_event_only_with_leave(tmp_path):
    database = sqlite3.connect(path := tmp_path / "shop.db")
    database.executescript("CREATE TABLE latest (lane PRIMARY KEY, id)")
    statement, parameters = "INSERT OR REPLACE INTO latest VALUES (:lane, :id)", {"lane": "lane", "id": "id"}
    book = "book", Sql(f"sqlite:///{path}", statement=statement, parameters=parameters), {}
    with Simulation(app_of(book, model=Counted)) as sim:
        sim.send(order("a0", count="x"), order("a1", count=1), order("b0", "b", count="x"))
        sim.run()
        sim.deploy(app_of(book))
        overtaken, last = sim.redrive()
        assert (overtaken.verdict, last.verdict) == ("passed_over", "run")
        assert '"book" may overwrite' in overtaken.why
        with pytest.raises(ConfigError, match=r'"book" may overwrite.*--allow-overwrite'):
            sim.rerun("book", allow_repeat=True)
        sim.run()
        assert sorted(database.execute("SELECT id FROM latest")) == [("a1",), ("b0",)]
        sim.redrive(allow_overwrite=True)
        sim.run()
        assert sorted(database.execute("SELECT id FROM latest")) == [("a0",), ("b0",)]
    database.close()


@pytest.mark.parametrize("key", ["lane", lambda event: event.value["lane"]])
def test_a_redrive_leaves_a_compacted_topic_with_the_latest(key):
    emit = "emit", Emit("latest", key=key), {}
    with Simulation(app_of(emit, model=Counted)) as sim:
        sim.send(order("a0", count="x"), order("a1", count=1))
        sim.run()
        log = sim._world.log
        sim._world.wait(log.alter("latest", {"cleanup.policy": "compact"}))
        sim.deploy(app_of(emit))
        sim.redrive()
        sim.run()
        published = [json.loads(record.value)["id"] for records in log.records("latest").values() for record in records]
        assert published == ["a1", "a0", "a1"]


@pytest.mark.parametrize("meanwhile", [False, True])
def test_steps_that_share_a_target_get_a_lanes_events_one_at_a_time(meanwhile):
    async def remove(event):
        await asyncio.sleep(0.5)
        shop.rows.pop(event.value["lane"], None)

    with Shop(("save", {"when": "!gone"}), step("remove", remove, when="gone")) as shop:
        shop.live(order("a0", gone=False))
        with delayed_rerun(shop, "save", "remove") if meanwhile else nullcontext():
            shop.live(order("a1", gone=True))
            shop.live(order("a2", gone=False))
            shop.fix()
        if not meanwhile:
            shop.rerun("save", "remove")
        shop.run()
        assert shop.rows == {"a": ("a2", "fixed")}


def test_a_rerun_of_another_step_does_not_wait_at_those():
    put, delete = (step(name, lambda event: None, when="id", tags=[name]) for name in ("put", "delete"))
    with Shop(put, "save", delete) as shop:
        shop.pause(tag="delete")
        shop.live(order("a0"))
        shop.rerun("save")
        shop.run()
        assert shop.saves == ["a0", "a0"]
