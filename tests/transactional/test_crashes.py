"""The whole engine, crashed at every point in a simulation."""

import itertools

import pytest

import semel
from semel.testing import Simulation
from tests.transactional.drivers import DRIVERS, book, sql

LONG = 10**30
QUICK = ("sqlite3", "psycopg-async")


def shop(db, seen, name="book", **options):
    app = semel.App("shop", broker="localhost:9092")
    orders = app.pipeline("orders", topic="orders", key="id", order_by="lane", remember="1d", start="earliest")
    calls = itertools.count(LONG)

    async def work(event, connection):
        await book(event, connection)
        number = next(calls)
        await sql(connection, f"INSERT INTO numbers VALUES ('{number}')")
        return {"number": number}

    orders.transactional(name, **db.target(), **options)(db.function(work))

    @orders.idempotent("tell")
    async def tell(event):
        seen.add(event.results[name]["number"])

    db("CREATE TABLE IF NOT EXISTS numbers (n text)")
    return app


@pytest.mark.parametrize(
    "database", [pytest.param(name, marks=() if name in QUICK else pytest.mark.long) for name in DRIVERS], indirect=True
)
def test_no_crash_doubles_a_row_or_changes_a_result(database):
    db, seen = database, set()

    def reset():
        seen.clear()
        db("DROP TABLE IF EXISTS semel_inbox", "DELETE FROM bookings", "DELETE FROM numbers")

    def observe():
        # Each call makes a new number, so a later step has the committed ones only if it is given the stored results.
        assert seen == {int(number) for (number,) in db("SELECT n FROM numbers")}
        return db.booked()

    with Simulation(shop(db, seen)) as sim:
        events = [{"id": id, "lane": 1} for id in "aba"]
        report = sim.crash_everywhere(*events, observe=observe, reset=reset)
    assert report
    assert "after_effect" in {crash.point.name for crash in report.crashes}
    assert not report.in_doubt
    assert db.booked() == ["a", "b"]


@pytest.mark.parametrize("database", ["sqlite3"], indirect=True)
def test_a_renamed_step_finds_its_inbox_rows(database):
    seen = set()
    with Simulation(shop(database, seen)) as sim:
        sim.send({"id": "a", "lane": 1})
        sim.crash("after_effect", "book")
    assert (database.booked(), seen) == (["a"], set())
    with Simulation(shop(database, seen, "enter", was="book")) as sim:
        sim.send({"id": "a", "lane": 1})
        sim.run()
    assert (database.booked(), seen) == (["a"], {LONG})
