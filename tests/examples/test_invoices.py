"""config/invoices.toml, run as it is."""

import asyncio
from collections import Counter

import psycopg
from aiohttp import web

from tests.support.waiting import until
from tests.support.workers import LONG_SESSION, ROOT


def test_overlapping_polls_and_a_kill_after_the_booking_book_each_row_once(
    kafka, name, database_url, receiver, workers
):
    bookings = {}

    async def respond(request):
        key = request.headers["Idempotency-Key"]
        if key not in bookings:
            bookings[key] = request.json["id"]
            await asyncio.Future()  # booked, but the row stays open while the polls go on
        return web.json_response({"id": f"b{bookings[key]}"})

    def polled_three_times():
        repeats = Counter(r["key"][0] for r in kafka.json(f"{name}-audit") if r["outcome"] == "duplicate")
        return len(repeats) == 5 and min(repeats.values()) >= 2

    receiver.respond = respond
    env = {"APP_NAME": name, "KAFKA_BROKER": kafka.address, "PARTITIONS": 2, "SESSION_TIMEOUT": LONG_SESSION}
    env |= {"DATABASE_URL": database_url, "ACCOUNTS_URL": receiver.url, "EVERY": "300ms"}
    with psycopg.connect(database_url, autocommit=True) as database:
        database.execute((ROOT / "config/invoices.sql").read_text())
        database.execute("INSERT INTO invoices SELECT n, 'Ada', 100 * n FROM generate_series(1, 5) n")
        first = workers(ROOT / "config/invoices.toml", env=env)
        until(lambda: len(bookings) == 5 and polled_three_times())
        first.kill()

        workers(ROOT / "config/invoices.toml", env=env)
        until(lambda: not database.execute("SELECT FROM invoices WHERE status = 'open'").rowcount)
        rows = database.execute("SELECT id, status, booking FROM invoices ORDER BY id").fetchall()
    assert rows == [(n, "done", f"b{n}") for n in range(1, 6)]
    assert sorted(bookings.values()) == [1, 2, 3, 4, 5]
    assert len(receiver.requests) == 10
