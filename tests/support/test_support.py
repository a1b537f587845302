"""Other tests lean on these behaviours: a fault that was never injected would let them pass unearned."""

import asyncio
import sys

import aiohttp
import psutil
import psycopg
import pytest

from tests.support.waiting import async_until, until


def test_until_returns_the_value_or_says_what_it_waited_for():
    assert until(iter([0, None, "there"]).__next__) == "there"
    with pytest.raises(AssertionError, match="the invoice"):
        until(list, timeout=0.01, what="the invoice")


def test_postgres_is_unreachable_while_stopped_and_keeps_its_data(postgres, database_url):
    with psycopg.connect(database_url) as connection:
        connection.execute("CREATE TABLE kept AS SELECT 'é' AS letter")
    postgres.stop()
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(database_url)
    postgres.start()
    with psycopg.connect(database_url) as connection:
        assert connection.execute("SELECT letter FROM kept").fetchall() == [("é",)]


async def test_receiver_records_a_request_that_it_drops(receiver):
    async def drop(request):
        return request.drop()

    receiver.respond = drop
    async with aiohttp.ClientSession() as session:
        with pytest.raises(aiohttp.ClientConnectionError):
            await session.post(f"{receiver.url}/a%2Fb?c=d", json={"id": 1}, headers={"X-Key": "k"})
    [seen] = receiver.requests
    assert (seen.method, seen.path, seen.json) == ("POST", "/a%2Fb?c=d", {"id": 1})
    assert seen.headers["x-key"] == "k"


async def test_receiver_stops_in_the_middle_of_a_request_and_comes_back(receiver):
    answer, receiver.respond = receiver.respond, lambda request: asyncio.Event().wait()
    async with aiohttp.ClientSession() as session:
        call = asyncio.ensure_future(session.post(receiver.url))
        await async_until(lambda: receiver.requests)
        receiver.stop()
        with pytest.raises(aiohttp.ClientConnectionError):
            await call
        with pytest.raises(aiohttp.ClientConnectorError):
            await session.post(receiver.url)
        receiver.respond = answer
        receiver.start()
        assert (await session.post(receiver.url)).status == 200


def test_signals_reach_the_worker_itself(workers):
    script = "import os, signal; print(os.environ['WORD'], os.getpid()); signal.pause()"
    worker = workers(command=[sys.executable, "-c", script], env={"WORD": "ready"})
    until(lambda: worker.log == f"ready {worker.pid}\n")
    worker.freeze()
    until(lambda: psutil.Process(worker.pid).status() == psutil.STATUS_STOPPED)
    worker.thaw()
    worker.terminate()
    assert worker.wait() == -15
