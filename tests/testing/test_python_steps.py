"""Models, batches, waits and transactions in a simulation."""

import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from decimal import Decimal

import pydantic
import pytest

import semel
from semel.testing import Simulation
from tests.testing.shop import order, shop


class Order(pydantic.BaseModel):
    id: str
    user: str
    total: Decimal


def test_a_model_is_sent_and_arrives_as_one():
    app, orders = shop(model=Order)
    orders.idempotent("act")(print)
    with Simulation(app) as sim:
        calls = sim.replace("act")
        sim.send(sent := Order(id="a", user="ann", total=Decimal("0.10")), times=2)
        sim.run()
    assert [call.value for call in calls] == [sent]


@pytest.mark.parametrize("options", [{"kind": "idempotent"}, {"kind": "unsafe"}, {"kind": "keyed", "window": "1d"}])
def test_a_replaced_batch_step_is_still_one(options):
    (app, orders), sizes = shop(), []
    orders.batch("index", size=3, **options)(print)
    orders.idempotent("next")(print)

    def index(events):
        sizes.append(len(events))
        return [semel.Reject("no") if each.key == ("b",) else 1 for each in events]

    with Simulation(app) as sim:
        calls, later = sim.replace("index", index), sim.replace("next")
        sim.send(*map(order, "abcde"))
        sim.run()
        assert (sorted(sizes), len(calls), sim.status("b")) == ([2, 3], 5, "failed")
        sim.replace("index", returns=[2])
        sim.retry("b")
        sim.run()
    assert [call.results["index"] for call in later] == [1, 1, 1, 1, [2]]


@pytest.mark.parametrize("kind", ["unsafe", "idempotent"])
def test_crashes_fall_around_a_batch_of_several_partitions_and_each_event_keeps_its_result(kind):
    (app, orders), mails, notes = shop(partitions=2), [], set()

    @orders.batch("mail", kind=kind)
    async def mail(events):
        mails.extend(each.key[0] for each in events if each.key != ("c",))
        return [semel.Skip() if each.key == ("c",) else each.key[0] for each in events]

    orders.idempotent("note")(lambda event: notes.add((event.key[0], event.results["mail"])))
    with Simulation(app) as sim:
        report = sim.crash_everywhere(
            *map(order, "abd"), observe=lambda: [*mails, *notes], reset=lambda: (mails.clear(), notes.clear())
        )
    assert {"before_call", "after_effect"} <= {
        crash.point.name for crash in report.crashes if crash.point.step == "mail"
    }
    assert (bool(report), bool(report.in_doubt)) == (kind == "unsafe", kind == "unsafe"), report


@pytest.mark.parametrize("wait", ["delay", "debounce"])
@pytest.mark.parametrize("beside", [None, semel.Unavailable(), semel.Retry(after="30h")], ids=repr)
def test_advance_ends_each_wait_on_time(wait, beside):
    (app, orders), late = shop(), {}

    @orders.idempotent("first", when="id == 'odd'", attempts=2)
    async def first(event):
        raise beside

    @orders.unsafe_to_repeat("nudge", **{wait: "1d"})
    async def nudge(event):
        late[event.key] = sim.now.timestamp() - event.time - 86400

    with Simulation(app) as sim:
        began = sim.now
        for hour in range(4):
            sim.send(order(f"o{hour}"), at=began - timedelta(hours=hour))
        sim.run()
        assert (late, len(sim.open_events())) == ({}, 4)
        if beside:
            sim.send(order("odd"))
        sim.advance("40d")
        assert abs(sim.now - began - timedelta(days=40)) < timedelta(seconds=10)
    assert len(late) == 4 and all(0 <= each < 2 for each in late.values()), late


def test_a_backlog_is_debounced_by_its_records_times():
    app, orders = shop()
    orders.unsafe_to_repeat("nudge", debounce="10m")(print)
    with Simulation(app) as sim:
        calls = sim.replace("nudge")
        for id, ago in (("a", 60), ("b", 55), ("c", 30), ("d", 5)):
            sim.send(order(id, "ann"), at=sim.now - timedelta(minutes=ago))
        sim.run()
        assert [call.key[0] for call in calls] == ["b", "c"]
        sim.crash("after_effect", "nudge")
        assert calls[-1].key == ("d",)
        with pytest.raises(semel.ConfigError, match=r"^at: .*with its zone"):
            sim.send(order("e"), at=datetime(2026, 1, 1))


@pytest.mark.parametrize("kind", ["idempotent", "unsafe_to_repeat"])
def test_crash_everywhere_runs_through_the_waits(kind):
    (app, orders), nudged = shop(), []
    orders.idempotent("wait", delay="1d")(lambda event: None)
    getattr(orders, kind)("nudge", debounce="7d")(lambda event: nudged.append(event.key[0]))
    with Simulation(app) as sim:
        report = sim.crash_everywhere(order("a", "ann"), order("b", "ann"), observe=lambda: nudged, reset=nudged.clear)
    assert {each for crash in report.faults for each in crash.doubled} == ({"'b'"} if kind == "idempotent" else set())
    assert bool(report) == (kind != "idempotent")


async def test_a_transaction_and_its_traceback_in_an_async_test(tmp_path):
    (app, orders), file = shop(), tmp_path / "books.db"
    with closing(sqlite3.connect(file, isolation_level=None)) as books:
        books.execute("create table books (id)")

        @orders.transactional("book", url=f"sqlite:///{file}", attempts=1)
        def book(event, connection):
            connection.execute("insert into books values (?)", [event.value["id"]])
            assert event.value["id"] != "bad"

        async with Simulation(app) as sim:
            await sim.send(order("a"))
            await sim.crash("after_effect", "book")
            await sim.send(order("bad"))
            await sim.run()
            assert sim.open_events()[0].traceback.splitlines()[1].endswith("in book")
        assert books.execute("select id from books").fetchall() == [("a",)]
