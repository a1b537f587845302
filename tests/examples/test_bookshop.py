"""config/bookshop.py, run as it is, and its own tests."""

import asyncio
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

from aiohttp import web
from confluent_kafka import Producer

from semel.core.json import dumps
from tests.support.waiting import until
from tests.support.workers import ROOT

CONFIG = ROOT / "config"
DAY = 86400


def test_its_own_tests_pass_outside_this_project(tmp_path):
    for path in CONFIG.glob("*bookshop.*"):
        shutil.copy(path, tmp_path)
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True)
    assert "6 passed" in done.stdout, done.stdout + done.stderr


def test_its_types_check(tmp_path):
    command = [sys.executable, "-m", "mypy", "--strict", "config/bookshop.py"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_each_effect_happens_once_through_a_kill_and_a_lost_disk(kafka, name, receiver, workers, tmp_path):
    shutil.copy(CONFIG / "bookshop.py", tmp_path)
    env = {"APP_NAME": name, "TOPIC": name, "KAFKA_BROKER": kafka.address, "CRM_URL": receiver.url}
    hang, producer = [True], Producer(kafka.config)

    async def crm(request):
        if request.method == "GET":
            return web.json_response({"name": request.path.rpartition("/")[2], "email": "ada@example.com"})
        if request.method == "PUT" and hang:
            await asyncio.Future()
        return web.json_response([{} for _ in request.json])

    def send(id, status, age, quantity=1):
        value = {"event_id": f"{id}-{status}-{quantity}", "id": id, "customer": id, "status": status}
        value |= {"isbn": "9780141439518", "quantity": quantity, "total": "9.90"}
        for _ in range(3):
            producer.produce(name, dumps(value), partition=id % 2, timestamp=int(1000 * (now - age)))
        producer.flush()

    def got(method):
        return [each.json for each in receiver.requests if each.method == method]

    receiver.respond, now = crm, time.time()
    kafka.create(name, 2)
    send(1, "cart", 3600)
    send(1, "cart", 3500, quantity=2)
    send(2, "cart", 3600)
    send(2, "paid", 3500)
    send(3, "paid", 7 * DAY - 12)
    with closing(sqlite3.connect(tmp_path / "bookshop.db")) as database:
        database.executescript((CONFIG / "bookshop.sql").read_text())
        worker = workers("bookshop:app", env=env, cwd=tmp_path)
        until(lambda: got("PUT") and database.execute("SELECT count(*) FROM sales").fetchone() == (2,))
        worker.kill()
        hang.clear()
        shutil.rmtree(tmp_path / ".semel")
        worker = workers("bookshop:app", env=env, cwd=tmp_path)

        until(lambda: len(got("POST")) >= 2)
        assert time.time() >= now + 12
        until(lambda: sum(each["outcome"] == "completed" for each in kafka.json(f"{name}-audit")) == 4)
        sales = dict(database.execute("SELECT order_id, number FROM sales"))
        assert database.execute("SELECT copies FROM stock").fetchone() == (8,)
    assert sorted(email["text"] for email in got("POST")) == ["1, your cart is waiting.", "3, how was the book?"]
    assert {document["id"]: document["sale"] for call in got("PUT") for document in call} == {1: None, **sales}
