"""What an ORM session never flushed is not lost in silence."""

import gc
from contextlib import suppress

import pytest
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Session, sessionmaker

from semel import Reject, Skip
from tests.transactional.drivers import book, event, on, on_engines
from tests.transactional.test_guards import Booking

OLD = "INSERT INTO bookings VALUES ('old', 1)"
UNFLUSHED = r"changes to Booking that were never flushed.*session\.begin\(\)"


def new(id="new"):
    return Booking(id=id, n=1)


def closed(connection):
    with Session(connection) as session:
        session.add(new())


def abandoned(connection):
    sessionmaker()(bind=connection).add(new())
    gc.collect(0)


def half_flushed(connection):
    with Session(connection) as session:
        session.add(new())
        session.flush()
        session.add(new("later"))


def modified(connection):
    with Session(connection) as session:
        session.get(Booking, "old").n = 2


def deleted(connection):
    with Session(connection) as session:
        session.delete(session.get(Booking, "old"))


def bound_by_class(connection):
    with Session(binds={Booking: connection}) as session:
        session.add(new())


def in_a_kept_savepoint(connection):
    with connection.begin_nested(), Session(connection) as session:
        session.get(Booking, "old").n = 2


def expunged(connection):
    with Session(connection) as session:
        session.add(booking := new())
        session.expunge(booking)
        session.add(new())
        session.expunge_all()


def unchanged(connection):
    with Session(connection) as session:
        session.get(Booking, "old").n = 1


def undone_by_the_session(connection):
    with Session(connection) as session, suppress(KeyError), session.begin_nested():
        session.add(new())
        raise KeyError


def undone_by_the_connection(connection):
    with suppress(KeyError), connection.begin_nested(), Session(connection) as session:
        session.add(new())
        raise KeyError


def of_another_database(connection):
    with Session(sqlalchemy.create_engine("sqlite://")) as session:
        session.add(new())
        assert "_close_impl" not in vars(session)


async def step_of(db, ways):
    async def work(event, connection):
        await book(event, connection)
        way = ways[event.key[0]]
        await connection.run_sync(way) if db.is_async else way(connection)

    db(OLD)
    return await db.open(work)


def named(*ways):
    return {way.__name__: way for way in ways}


@on_engines
async def test_changes_that_were_never_flushed_fail_the_event(db):
    ways = named(closed, abandoned, half_flushed, modified, deleted, bound_by_class, in_a_kept_savepoint)
    step = await step_of(db, ways)
    for name in ways:
        with pytest.raises(Reject, match=UNFLUSHED):
            await step.run(event(name))
    assert db("SELECT * FROM bookings") == [("old", 1)] and db("SELECT * FROM semel_inbox") == []


@on_engines
async def test_changes_that_were_dropped_on_purpose_do_not(db):
    ways = named(expunged, unchanged, undone_by_the_session, undone_by_the_connection, of_another_database)
    step = await step_of(db, ways)
    for name in ways:
        await step.run(event(name))
    assert db.booked() == sorted(["old", *ways])


@on(lambda name: name in ("engine-aiosqlite", "engine-psycopg-async", "engine-asyncpg"))
async def test_an_async_session_is_held_to_the_same(db):
    async def work(event, connection):
        [way] = event.key
        if way == "abandoned":
            AsyncSession(connection).add(new(way))
            return
        async with AsyncSession(connection) as session:
            if way == "begun":
                async with session.begin():
                    session.add(new(way))
                return
            session.add(new(way))
            if way == "skipped":
                raise Skip

    step = await db.open(work)
    for way in ("closed", "abandoned"):
        with pytest.raises(Reject, match=UNFLUSHED):
            await step.run(event(way))
    with pytest.raises(Skip):
        await step.run(event("skipped"))
    await step.run(event("begun"))
    assert db.booked() == ["begun"]
